import { randomInt } from 'node:crypto';
import { setMaxListeners } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { BoundedQueue } from '../core/bounded-queue.js';
import { ArgumentError } from '../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../core/lifecycle.js';
import type { Fleet, JobEvent, JobRequest, Silence } from '../plugin/fleet.js';
import { MOST_OPEN_JOBS } from '../protocol/operator/commands.js';
import { compareText } from '../value/compare.js';
import { dict } from '../value/value.js';

/** How long the first wave waits for every answer to the ping. Minions that answer later join the end of the queue. */
const FIRST_WAVE_MS = 1000;

type Ending = Extract<JobEvent, { type: 'return' | 'silent' }>;

export interface BatchWindow {
  /** The minions that are to run the job, as far as they have answered. */
  readonly total: number;
  readonly size: number;
}

export interface BatchSettings {
  /** How many minions run the job at once: a count, or a share of those that answer, such as `10%`. Default: all. */
  readonly size?: string;
  /** Seconds for which a minion's slot stays empty after it has finished. */
  readonly wait?: number;
  /** No further minion starts once one has failed or gone silent. The results of running minions are still read. */
  readonly failhard?: boolean;
  /** This halts the batch as `failhard` does. It is called before each wave, when every event so far has been read. */
  readonly halts?: () => boolean;
  /** This is called just before each wave, and halts the batch by returning false. */
  readonly mayStart?: (window: BatchWindow) => Promise<boolean>;
  /** The job runs on only this many minions, chosen at random among those that answer. */
  readonly subset?: number;
}

/**
 * A batch starts with `matched`. Each wave is a job of its own, whose events carry its `jid`. Every minion ends in one
 * `return`, `silent`, `absent` or `skipped`, except those that a subset leaves out.
 */
export type BatchEvent =
  | { readonly type: 'matched'; readonly minions: readonly string[] }
  | (JobEvent & { readonly jid: string | undefined })
  /** The minion did not answer the ping, and was not sent the job. */
  | ({ readonly type: 'absent' } & Silence)
  /** The minion was not sent the job because the batch was halted. */
  | { readonly type: 'skipped'; readonly id: string; readonly because: 'failhard' | 'batch.stop' };

/** Pings the target, and runs the job through a sliding window over the minions that answer. */
export function runBatch(
  fleet: Pick<Fleet, 'run'>,
  request: JobRequest,
  settings: BatchSettings,
  signal: AbortSignal,
): AsyncIterable<BatchEvent> {
  checkBatch(request, settings);
  return new Batch(fleet, request, settings, windowOf(settings.size ?? '100%')).events(signal);
}

/** Throws an ArgumentError that says what is wrong. */
export function checkBatch(request: JobRequest, { size, wait = 0, subset }: BatchSettings): void {
  if (size !== undefined) windowOf(size);
  if (!(wait >= 0 && wait * 1000 <= LONGEST_TIMER_MS)) {
    throw new ArgumentError('The wait between the minions of a batch must be from 0 seconds to 24 days.');
  }
  if (subset !== undefined && !(Number.isInteger(subset) && subset > 0)) {
    throw new ArgumentError(`A subset must be a whole number of minions, 1 or more, not ${subset}.`);
  }
  if (request.deliverWithin !== undefined)
    throw new ArgumentError('A batch or subset cannot wait for offline minions.');
}

export function isFailure(ending: Ending): boolean {
  return ending.type === 'silent' || ending.retcode !== 0;
}

/** Returns a function that gives the size of the window for a number of minions. */
function windowOf(size: string): (minions: number) => number {
  const [, count, before, after] = /^(?:(\d+)|(\d*\.?\d+)%|%(\d*\.?\d+))$/.exec(size.trim()) ?? [];
  const amount = Number(count ?? before ?? after);
  if (!(amount > 0)) throw new ArgumentError(`A batch size is a count or a share, such as 3 or 10%, not '${size}'.`);
  return (minions) => (count === undefined ? Math.max(1, Math.floor((amount * minions) / 100)) : amount);
}

/** Something that happened, to be dealt with in the batch's own loop. */
type Step = () => Iterable<BatchEvent>;

class Batch {
  /** Each source has at most one step in this queue, so a slow reader holds the sources back. */
  readonly #steps = new BoundedQueue<Step>(Number.POSITIVE_INFINITY);
  readonly #stop = new AbortController();
  readonly #answered = new Set<string>();
  readonly #absent: BatchEvent[] = [];
  readonly #running = new Set<string>();
  /** The minions that have answered the ping and wait for a slot. */
  #ready: string[] = [];
  #phase: 'gathering' | 'overdue' | 'complete' = 'gathering';
  #chosen = false;
  #haltedBy: 'failhard' | 'batch.stop' | undefined;
  #pausedSlots = 0;
  #openJobs = 0;
  #failure: { readonly error: unknown } | undefined;

  constructor(
    private readonly fleet: Pick<Fleet, 'run'>,
    private readonly request: JobRequest,
    private readonly settings: BatchSettings,
    private readonly window: (minions: number) => number,
  ) {}

  async *events(signal: AbortSignal): AsyncGenerator<BatchEvent> {
    const release = onAbort(signal, () => this.#steps.close(signal.reason));
    setMaxListeners(0, this.#stop.signal);
    try {
      signal.throwIfAborted();
      this.#ping();
      for await (const step of this.#steps) {
        yield* step();
        signal.throwIfAborted();
        // What has already arrived is taken first: it may halt the batch, or free more slots for one wave.
        if (this.#steps.size > 0) continue;
        if (this.#failure) throw this.#failure.error;
        yield* this.#advance(signal);
        if (this.#finished) return;
      }
    } finally {
      release();
      this.#stop.abort();
    }
  }

  get #finished(): boolean {
    const pinged = this.#phase === 'complete' || (this.#chosen && this.settings.subset !== undefined);
    return pinged && this.#openJobs === 0 && this.#ready.length === 0;
  }

  #ping(): void {
    const { target, timeout, extra } = this.request;
    const pingExtra = dict({ gather_job_timeout: extra?.get('gather_job_timeout') });
    this.#follow(
      { target, fun: 'test.ping', arg: [], timeout, extra: pingExtra },
      (event) => this.#onPingEvent(event),
      () => {
        this.#phase = 'complete';
        return [];
      },
    );
  }

  *#onPingEvent(event: JobEvent): Generator<BatchEvent> {
    const sampling = this.settings.subset !== undefined;
    if (event.type === 'published') {
      this.#after(FIRST_WAVE_MS, () => {
        if (this.#phase === 'gathering') this.#phase = 'overdue';
      });
      yield { type: 'matched', minions: event.minions };
    } else if (event.type === 'silent') {
      if (sampling) this.#absent.push({ ...event, type: 'absent' });
      else yield { ...event, type: 'absent' };
    } else if (event.type === 'return' && !this.#answered.has(event.id) && !(sampling && this.#chosen)) {
      this.#answered.add(event.id);
      this.#ready.push(event.id);
    }
  }

  async *#advance(signal: AbortSignal): AsyncGenerator<BatchEvent> {
    const { subset, halts, mayStart } = this.settings;
    if (!this.#chosen) {
      const enough = this.#ready.length >= (subset ?? 1);
      if (this.#phase === 'gathering' || (this.#phase === 'overdue' && !enough)) return;
      this.#chosen = true;
      this.#ready = (subset === undefined ? this.#ready : sample(this.#ready, subset)).sort(compareText);
      // Absent minions matter to a subset only if it falls short without them.
      if (!enough) yield* this.#absent;
    }
    if (halts?.()) this.#haltedBy ??= 'failhard';
    const total = Math.min(this.#answered.size, subset ?? Number.POSITIVE_INFINITY);
    const size = this.window(total);
    const room = this.#openJobs < MOST_OPEN_JOBS ? size - this.#running.size - this.#pausedSlots : 0;
    if (!this.#haltedBy && room > 0 && this.#ready.length > 0) {
      const allowed = (await mayStart?.({ total, size })) ?? true;
      signal.throwIfAborted();
      if (allowed) this.#launch(this.#ready.splice(0, room));
      else this.#haltedBy = 'batch.stop';
    }
    if (this.#haltedBy) for (const id of this.#ready.splice(0)) yield { type: 'skipped', id, because: this.#haltedBy };
  }

  #launch(wave: readonly string[]): void {
    let jid: string | undefined;
    for (const id of wave) this.#running.add(id);
    this.#openJobs++;
    this.#follow(
      { ...this.request, target: { type: 'list', expression: [...wave] } },
      (event) => {
        if (event.type === 'published') jid = event.jid;
        else if (event.type !== 'progress') this.#settle(event);
        return [{ ...event, jid }];
      },
      () => {
        this.#openJobs--;
        // The master says nothing of a minion whose key has been deleted since the ping.
        const lost = wave
          .filter((id) => !this.request.detach && this.#running.has(id))
          .map((id) => ({ type: 'silent', id, cause: 'key-not-accepted', jid }) as const);
        for (const ending of lost) this.#settle(ending);
        return lost;
      },
    );
  }

  #settle(ending: Ending): void {
    const { failhard, wait } = this.settings;
    if (!this.#running.delete(ending.id)) return;
    if (failhard && isFailure(ending)) this.#haltedBy ??= 'failhard';
    if (!wait) return;
    this.#pausedSlots++;
    this.#after(wait * 1000, () => this.#pausedSlots--);
  }

  #follow(request: JobRequest, take: (event: JobEvent) => Iterable<BatchEvent>, end: Step): void {
    const pump = async (): Promise<void> => {
      for await (const event of this.fleet.run(request, this.#stop.signal)) {
        let release = (): void => {};
        await new Promise<void>((taken) => {
          release = onAbort(this.#stop.signal, taken);
          this.#steps.offer(() => {
            taken();
            return take(event);
          });
        });
        release();
      }
      this.#steps.offer(end);
    };
    pump().catch((error: unknown) => {
      this.#failure ??= { error };
      this.#steps.close(error);
    });
  }

  #after(ms: number, change: () => void): void {
    const step: Step = () => {
      change();
      return [];
    };
    sleep(ms, undefined, { signal: this.#stop.signal }).then(
      () => this.#steps.offer(step),
      () => {},
    );
  }
}

function sample(ids: readonly string[], count: number): string[] {
  const rest = [...ids];
  return Array.from({ length: Math.min(count, ids.length) }).flatMap(() => rest.splice(randomInt(rest.length), 1));
}
