import { setTimeout as sleep } from 'node:timers/promises';
import { Backoff } from '../core/backoff.js';
import { isExplained, messageOf, SaltError } from '../core/errors.js';
import { LONGEST_TIMER_MS, onAbort, runTogether } from '../core/lifecycle.js';
import { LinkError } from '../protocol/transport.js';
import type { Host } from '../runtime/local.js';
import { SignInError } from './link/sign-in.js';
import type { MasterSession } from './session.js';

const FIRST_RETRY_MS = 250;
/** With this pause a minion is back within the default timeout of a command given just after its master starts. */
const LONGEST_RETRY_MS = 3000;
/** A link that lasted this long was a good one, so the pauses start from the shortest again. */
const STEADY_MS = 2000;
const FAILBACK_MS = 60_000;

/**
 * Keeps one of the sessions serving, moving on to the next whenever it is lost or refused.
 * Returns when the host's signal aborts, and throws once every master has rejected this minion.
 */
export async function stayConnected(host: Host, sessions: readonly MasterSession[]): Promise<void> {
  const { opts, signal } = host;
  const candidates = new Set(sessions.map((session) => new Candidate(host, session)));
  const unreachable = new Backoff(FIRST_RETRY_MS, LONGEST_RETRY_MS);
  const refused = new Backoff(
    Math.max(FIRST_RETRY_MS, opts.get('acceptance_wait_time') * 1000),
    opts.get('acceptance_wait_time_max') * 1000,
  );
  for (;;) {
    let pause = refused;
    for (const candidate of candidates) {
      const [first] = candidates;
      const preferred = first !== candidate && opts.get('master_failback') ? first?.session : undefined;
      const { cause, servedMs } = await candidate.serve(preferred, () => {
        for (const other of sessions) if (other !== candidate.session) other.forgetStart();
      });
      if (signal.aborted) return;
      if (cause instanceof Failback) {
        pause = unreachable;
        unreachable.reset();
        break;
      }
      if (servedMs > STEADY_MS) for (const backoff of [unreachable, refused]) backoff.reset();
      if (cause instanceof LinkError) pause = unreachable;
      if (!(cause instanceof SignInError) || cause.refusal !== 'rejected' || opts.get('rejected_retry')) continue;
      candidates.delete(candidate);
      if (candidates.size === 0) throw new SaltError(cause.message, { cause });
    }
    await pause.wait(signal);
  }
}

/** A master is left because the first one in the list is back. */
class Failback extends SaltError {
  override name = 'Failback';
}

/** Throws a Failback once that master accepts a sign-in. */
async function watchForReturn({ opts }: Host, { channel }: MasterSession, signal: AbortSignal): Promise<void> {
  const intervalMs = Math.min(opts.get('master_failback_interval') * 1000 || FAILBACK_MS, LONGEST_TIMER_MS);
  for (;;) {
    await sleep(intervalMs, undefined, { signal });
    // A sign-in that hangs must not delay the move to another master when this one is lost.
    const accepted = await new Promise((resolve) => {
      const release = onAbort(signal, () => resolve(false));
      channel
        .signIn()
        .then(resolve, () => resolve(false))
        .finally(release);
    });
    if (accepted) throw new Failback(`The master at ${channel.master.name} is back, so this minion returns to it.`);
  }
}

/** One master, and what the log has already said about it. */
class Candidate {
  #lastComplaint: string | undefined;

  constructor(
    private readonly host: Host,
    readonly session: MasterSession,
  ) {}

  /** Serves until this master is lost, or `preferred` is back. */
  async serve(
    preferred: MasterSession | undefined,
    onServing: () => void,
  ): Promise<{ cause: unknown; servedMs: number }> {
    const { log, signal } = this.host;
    let since: number | undefined;
    const began = (): void => {
      since = performance.now();
      const connected = `Connected to the master at ${this.session.channel.master.name}.`;
      // Whoever was shown the failure is also shown its end.
      if (this.#lastComplaint === undefined) log.info(connected);
      else log.warn(connected);
      this.#lastComplaint = undefined;
      onServing();
    };
    const cause = await runTogether(signal, [
      (linked) => this.session.serve(linked, began),
      async (linked) => preferred && watchForReturn(this.host, preferred, linked),
    ]).catch((error: unknown) => error);
    if (cause instanceof Failback) log.warn(cause.message);
    else if (!signal.aborted) this.#complain(cause, since !== undefined);
    return { cause, servedMs: since === undefined ? 0 : performance.now() - since };
  }

  #complain(cause: unknown, wasServing: boolean): void {
    const { log } = this.host;
    const { name } = this.session.channel.master;
    const situation = wasServing ? `Lost the master at ${name}` : `Cannot join the master at ${name}`;
    const complaint = `${situation}: ${messageOf(cause)}`;
    if (complaint === this.#lastComplaint) log.debug(complaint);
    else if (cause instanceof LinkError) log.warn(`${complaint}. Trying again.`);
    else if (isExplained(cause)) log.error(complaint);
    else log.error(situation, cause);
    this.#lastComplaint = complaint;
  }
}
