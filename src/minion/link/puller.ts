import { EventEmitter, once } from 'node:events';
import { Backoff } from '../../core/backoff.js';
import { BoundedQueue } from '../../core/bounded-queue.js';
import { SaltError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import {
  KEPT_FIELD,
  NOT_HEARD,
  PULL_COMMAND,
  type PullReply,
  readPullReply,
  writePull,
} from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import type { Channel } from './channel.js';
import { type Arrival, MasterClock, Stopwatch } from './master-clock.js';

/** An idle minion pulls this often, so that what it knows of the master's clock stays good to under a second. */
const REFRESH_MS = 3_600_000;

/** Masters that stand in for each other share one of these, as only the first needs to be told. */
export interface JournalGap {
  unreported: boolean;
}

interface PullSetup {
  readonly channel: Channel;
  readonly log: Logger;
  readonly topic: string | undefined;
  readonly gap: JournalGap;
  readonly starting: () => boolean;
  readonly unfinished: () => string[];
  /** Says whether the journal has already forgotten a job that finished no longer ago than this. */
  readonly hasForgottenWithin: (ms: number) => boolean;
  /** Takes a job, and returns false if no result will ever be sent for it. */
  readonly offer: (load: Dict) => boolean;
}

/** Asks our own master for the jobs that did not arrive by publish, or not in time, while one subscription lasts. */
export class Puller {
  /** Any number of reasons to pull need only one more pull. */
  readonly #wanted = new BoundedQueue<true>(1);
  readonly #clock = new MasterClock();
  readonly #answers = new EventEmitter();
  #passed: string[] = [];

  constructor(private readonly setup: PullSetup) {}

  wake(): void {
    if (this.setup.channel.extended) this.#wanted.offer(true);
  }

  arrivalNow(): Arrival {
    return { latest: this.#clock.latest, since: new Stopwatch() };
  }

  /** Asks the master in case of doubt. When this returns false, a job that is still wanted has been pulled. */
  async isInTime(load: Dict, signal: AbortSignal): Promise<boolean> {
    while (this.setup.channel.extended && this.#clock.mayBeLate(load)) {
      if (this.#clock.wasLate(load)) return false;
      this.wake();
      await once(this.#answers, 'answer', { signal });
    }
    return true;
  }

  async run(signal: AbortSignal): Promise<void> {
    const { gap, starting, hasForgottenWithin } = this.setup;
    const backoff = new Backoff(20, 3000);
    const refresh = setInterval(() => this.wake(), REFRESH_MS).unref();
    onAbort(signal, () => {
      clearInterval(refresh);
      this.#wanted.close();
    });
    this.wake();
    for await (const _ of this.#wanted) {
      signal.throwIfAborted();
      const asked = new Stopwatch();
      const { heard, jobs, clock } = await this.#pull(signal);
      if (heard) {
        backoff.reset();
        this.#clock.note(clock, asked);
        if (gap.unreported && !starting()) this.wake();
        gap.unreported = false;
        // The reply may hold a job that has finished since, and that the journal would now take for a new one.
        if (hasForgottenWithin(asked.elapsedMs)) this.wake();
        else this.#take(jobs);
        this.#answers.emit('answer');
      } else {
        await backoff.wait(signal);
        this.wake();
      }
    }
  }

  /** A reply can be held up like a publish, so a job in it that may be late is asked for again. */
  #take(jobs: readonly Dict[]): void {
    const timely = jobs.filter((load) => !this.#clock.mayBeLate(load));
    const unanswered = timely.filter((load) => !this.setup.offer(load) && load.get(KEPT_FIELD) === true);
    this.#passed = unanswered.map((load) => str(load.get('jid') ?? null));
    if (this.#passed.length > 0 || timely.length < jobs.length) this.wake();
  }

  async #pull(signal: AbortSignal): Promise<PullReply> {
    const { channel, log, topic, gap, starting, unfinished } = this.setup;
    try {
      const pull = writePull({
        topic,
        starting: starting() || gap.unreported,
        unfinished: unfinished(),
        passed: this.#passed,
        gap: gap.unreported || undefined,
      });
      return readPullReply(await channel.attempt(PULL_COMMAND, pull, signal));
    } catch (error) {
      if (!(error instanceof SaltError) || signal.aborted) throw error;
      log.debug(`Could not ask ${channel.master.name} for missed jobs: ${error.message}`);
      return NOT_HEARD;
    }
  }
}
