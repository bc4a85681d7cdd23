import { BoundedQueue } from '../../core/bounded-queue.js';
import { messageOf } from '../../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../../core/lifecycle.js';
import type { JobEvent, SilenceCause } from '../../plugin/fleet.js';
import { pack } from '../../protocol/codec.js';
import { INTERRUPTED_FIELD, readProgress } from '../../protocol/extensions.js';
import { StoreError } from '../../store/store-error.js';
import type { Store } from '../../store/tables/store.js';
import type { Dict, Value } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import type { Presence } from '../presence/presence.js';
import type { Probes } from './probes.js';
import { readReturn } from './return-load.js';

/** While this many events are unread, a further result is remembered by its minion's ID and read back from the store. */
const RESULTS_IN_MEMORY = 8;
/** A result that is no more than a text of this length, such as a ping's, takes hardly more memory than its ID would. */
const SHORT_TEXT = 200;
/** While this many bytes of progress are unread, further progress is dropped. */
const PROGRESS_BYTES = 1024 * 1024;
const SHORTEST_PAUSE_MS = 1000;

interface TrackerParts {
  readonly accepted: AcceptedMinions;
  readonly store: Pick<Store, 'jobs' | 'waiting'>;
  readonly presence: Presence;
  readonly probes: Probes;
  /** Another master may store this job's results. */
  readonly clustered: boolean;
}

interface TrackedJob {
  readonly jid: string;
  readonly minions: readonly string[];
  /** The minions that the job is known to have been sent to. The set grows as late ones catch up. */
  readonly reached: ReadonlySet<string>;
  readonly mayWait: boolean;
  /** The minions for which the job should wait, but cannot. */
  readonly cannotWait: ReadonlySet<string>;
  readonly timeoutMs: number;
  readonly gatherMs: number;
}

type UnreadEvent = { readonly event: JobEvent; readonly bytes?: number } | { readonly storedFor: string };

/** Follows one job until each minion has returned or its silence is explained. */
export class Tracker {
  readonly #pending: Set<string>;
  readonly #settled = new Set<string>();
  readonly #seenRunning = new Set<string>();
  /** The queue holds one entry for each minion and bounded progress, so it needs no capacity of its own. */
  readonly #queue = new BoundedQueue<UnreadEvent>(Number.POSITIVE_INFINITY);
  #progressBytes = 0;
  #stopped = false;
  #wake: (() => void) | undefined;

  constructor(
    private readonly parts: TrackerParts,
    private readonly job: TrackedJob,
  ) {
    this.#pending = new Set(job.minions);
  }

  /** `stored` says that the result can be read back, and so need not be held for a slow reader. */
  returned(id: string, load: Dict, stored: boolean): void {
    if (load.get(INTERRUPTED_FIELD) === true) this.silent(id, 'died');
    else if (stored && this.#queue.size >= RESULTS_IN_MEMORY && !isShort(load)) this.#settle(id, { storedFor: id });
    else this.#settle(id, { event: this.#returnEvent(id, load) });
  }

  silent(id: string, cause: SilenceCause): void {
    this.#settle(id, { event: { type: 'silent', id, cause, lastSeen: this.parts.presence.lastSeen(id) } });
  }

  /** Looks for a result that another master may have stored, and returns whether there is one. */
  async collect(id: string): Promise<boolean> {
    const result = await this.parts.store.jobs.getReturn(this.job.jid, id);
    if (result) this.returned(id, result.load, true);
    return result !== undefined;
  }

  /** The steps are as the minion sent them. */
  progressed(id: string, steps: readonly Value[]): void {
    for (const step of steps) {
      if (!this.#pending.has(id) || this.#progressBytes >= PROGRESS_BYTES) return;
      const progress = readProgress(step);
      if (!progress) continue;
      const bytes = pack(step).length;
      this.#progressBytes += bytes;
      this.#queue.offer({ event: { type: 'progress', id, progress }, bytes });
    }
  }

  async *events(signal: AbortSignal): AsyncGenerator<JobEvent> {
    const release = onAbort(signal, () => this.#stop());
    this.#watch().then(
      () => this.#queue.close(),
      (error) => this.#queue.close(error),
    );
    try {
      for await (const unread of this.#queue) {
        signal.throwIfAborted();
        if ('storedFor' in unread) yield await this.#readBack(unread.storedFor);
        else {
          this.#progressBytes -= unread.bytes ?? 0;
          yield unread.event;
        }
      }
      signal.throwIfAborted();
    } finally {
      release();
      this.#stop();
    }
  }

  #returnEvent(id: string, load: Dict): JobEvent {
    const clones = this.parts.presence.clones.machinesOf(id);
    return { type: 'return', ...readReturn(id, load), ...(clones && { clones }) };
  }

  async #readBack(id: string): Promise<JobEvent> {
    const result = await this.parts.store.jobs.getReturn(this.job.jid, id);
    if (result) return this.#returnEvent(id, result.load);
    throw new StoreError(`Job ${this.job.jid} left the store before it was read. Raise job_cache_max_size.`);
  }

  async #watch(): Promise<void> {
    const { presence } = this.parts;
    for (let pauseMs = this.job.timeoutMs; await this.#pause(pauseMs); pauseMs = Math.max(pauseMs, SHORTEST_PAUSE_MS)) {
      // A minion that left during the job gets the next round to come back, as a job may restart its own minion.
      for (const id of [...this.#pending]) {
        if (presence.status(id) === 'gone' && !this.job.reached.has(id)) await this.#explain(id, undefined);
      }
      await this.#askWhoIsRunning();
    }
  }

  async #askWhoIsRunning(): Promise<void> {
    if (this.#pending.size === 0) return;
    const { jid, gatherMs } = this.job;
    const unconfirmed = new Set(this.#pending);
    const probe = this.parts.probes.ask(jid, [...unconfirmed], gatherMs, (id) => {
      if (!probe.answers.get(id) || !unconfirmed.delete(id)) return;
      this.#seenRunning.add(id);
      if (unconfirmed.size === 0) this.#wake?.();
    });
    // A minion that says it is not running the job gets the whole round too: its result may be on its way.
    const unfinished = await this.#pause(gatherMs);
    probe.close();
    for (const id of unfinished ? unconfirmed : []) {
      if (this.#pending.has(id)) await this.#explain(id, probe.answers.get(id));
    }
  }

  async #explain(id: string, running: boolean | undefined): Promise<void> {
    // A master can die between storing a result and saying so. And if the store is away, silence proves nothing.
    const abandon = (error: unknown): never => {
      throw new StoreError(`${messageOf(error)} The results will be in: salt-run jobs.lookup_jid ${this.job.jid}`);
    };
    if (this.parts.clustered && (await this.collect(id).catch(abandon))) return;
    const cause = await this.#causeOfSilence(id, running);
    if (cause) this.silent(id, cause);
  }

  /** `running` is the minion's answer to the last probe. Returns undefined to go on waiting. */
  async #causeOfSilence(id: string, running: boolean | undefined): Promise<SilenceCause | undefined> {
    const { accepted, store, presence } = this.parts;
    const { jid, mayWait, cannotWait, reached } = this.job;
    const [status, ran] = [presence.status(id), this.#seenRunning.has(id)];
    if (!accepted.has(id)) return 'key-not-accepted';
    const queue = mayWait ? await store.waiting.list({ id }) : [];
    const entry = queue.find((one) => one.jid === jid);
    const busy = status === 'connected' && queue.some(({ delivered }) => delivered);
    if (entry && !entry.delivered) return busy ? undefined : 'waiting';
    // The job reached the head of the minion's queue during the round.
    if (entry && !ran && running === false) return undefined;
    if (cannotWait.has(id) && !ran && running === undefined) return 'cannot-wait';
    if (status === 'gone') return ran || entry || reached.has(id) ? 'died' : 'not-connected';
    if (ran && running === false) return 'died';
    return ran && status === 'connected' ? 'still-running' : 'no-response';
  }

  #settle(id: string, unread: UnreadEvent): void {
    if (this.#settled.has(id)) return;
    this.#settled.add(id);
    this.#pending.delete(id);
    this.#queue.offer(unread);
    if (this.#pending.size === 0) this.#wake?.();
  }

  #stop(): void {
    this.#stopped = true;
    this.#wake?.();
  }

  /** Waits for that long or until woken, and returns whether there is still a minion to wait for. */
  async #pause(ms: number): Promise<boolean> {
    const unfinished = (): boolean => !this.#stopped && this.#pending.size > 0;
    if (!unfinished()) return false;
    let timer: NodeJS.Timeout | undefined;
    await new Promise<void>((resolve) => {
      this.#wake = resolve;
      timer = setTimeout(resolve, Math.min(ms, LONGEST_TIMER_MS));
    });
    clearTimeout(timer);
    return unfinished();
  }
}

function isShort(load: Dict): boolean {
  return [...load.values()].every((field) =>
    typeof field === 'string' ? field.length <= SHORT_TEXT : field === null || typeof field !== 'object',
  );
}
