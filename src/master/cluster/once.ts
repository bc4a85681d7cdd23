import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../core/logger.js';
import type { ScheduledJob } from '../../schedule/entry.js';
import { type Claims, revocationOf, startOf } from '../../store/postgres/claims.js';
import { StoreError } from '../../store/store-error.js';
import { hashOf } from '../../store/tables/records.js';

const RETRY_MS = 1000;
const RETRY_LIMIT_MS = 300_000;

/** Picks the one master that does what all of them are due to do. Each method waits out a short outage. */
export class Once {
  readonly #closing = new AbortController();

  constructor(
    private readonly claims: Claims,
    private readonly log: Logger,
  ) {}

  /** Returns true for only one of the masters that see this minion's key go. */
  claimRevocation(id: string): Promise<boolean> {
    return this.withRetries(() => this.claims.take(revocationOf(id)));
  }

  /** Runs a turn of a job, unless another master has it or the masters together are at its `maxrunning`. */
  async takeTurn(job: ScheduledJob, slot: number | 'start', run: () => Promise<void>): Promise<void> {
    const { claims, log } = this;
    const { interval = 0, splaySeconds, maxRunning } = job;
    const name = hashOf(job.name);
    // Each master counts an interval from its own start.
    const timed = { key: `schedule/${name}/${slot}`, spreadMs: interval + splaySeconds[1] * 1000 };
    const turn = { ...(slot === 'start' ? startOf(name) : timed), job: name, most: maxRunning };
    if (!(await this.withRetries(() => claims.take(turn)))) return;
    try {
      if (await this.withRetries(() => claims.begin(turn))) await run();
      else
        log.info(`The scheduled job '${job.name}' is skipped, as another master is still running it ('maxrunning').`);
    } finally {
      // The run counts against `maxrunning` until this is written, so the write is never given up.
      await this.withRetries(() => claims.finish(turn), Number.POSITIVE_INFINITY).catch(() => {});
    }
  }

  close(): void {
    this.#closing.abort();
  }

  /** Repeats the attempt for as long as it fails because of the store, up to the limit. */
  async withRetries<T>(attempt: () => Promise<T>, limitMs: number = RETRY_LIMIT_MS): Promise<T> {
    const deadline = performance.now() + limitMs;
    for (;;) {
      try {
        return await attempt();
      } catch (error) {
        if (!(error instanceof StoreError) || performance.now() > deadline) throw error;
        await sleep(RETRY_MS, undefined, { signal: this.#closing.signal });
      }
    }
  }
}
