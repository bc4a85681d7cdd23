import { pack } from '../../protocol/codec.js';
import { NOT_RUN, REACTOR_USER } from '../../protocol/extensions.js';
import type { Job } from './job.js';

/** Past this many jobs that are running or whose result is not acknowledged, new ones are refused. */
export const MAX_UNFINISHED = 1000;
/** Reactions wait before the limit is reached, so that a burst of them leaves room for an operator's jobs. */
const REACTIONS_WAIT_AT = 900;
const MOST_WAITING = 10_000;
const MOST_WAITING_BYTES = 64 * 1024 * 1024;
/** At most this many refusals wait for the master to take them. */
const MOST_REFUSED = 10_000;

export const OVER_THE_LIMIT: string = `${NOT_RUN}the minion has ${MAX_UNFINISHED} jobs running or not yet delivered.`;

/** A job starts now, or when the promise resolves, or not at all. */
type Admission = 'now' | Promise<void> | 'full';

/** Counts the jobs that owe their master a result, and keeps a burst of reactions waiting in order. */
export class JobLimit {
  readonly #started = new Set<string>();
  readonly #refused = new Set<string>();
  readonly #waiting = new Map<string, { readonly bytes: number; readonly start: () => void }>();
  #waitingBytes = 0;

  admit({ jid, load }: Job): Admission {
    if (load.get('user') === REACTOR_USER && this.#started.size >= REACTIONS_WAIT_AT) {
      if (this.#waiting.size >= MOST_WAITING || this.#waitingBytes >= MOST_WAITING_BYTES) return 'full';
      const bytes = pack(load).length;
      this.#waitingBytes += bytes;
      return new Promise((start) => this.#waiting.set(jid, { bytes, start }));
    }
    return this.#started.size < MAX_UNFINISHED ? this.force(jid) : 'full';
  }

  /** Counts a job that starts whatever the limit. */
  force(jid: string): 'now' {
    this.#started.add(jid);
    return 'now';
  }

  /** Returns false if there is no room even for the refusal. */
  refuse(jid: string): boolean {
    if (this.#refused.size >= MOST_REFUSED) return false;
    this.#refused.add(jid);
    return true;
  }

  release(jid: string): void {
    this.#started.delete(jid);
    this.#refused.delete(jid);
    this.#stopWaiting(jid);
    for (const [next, { start }] of this.#waiting) {
      if (this.#started.size >= REACTIONS_WAIT_AT) break;
      this.#stopWaiting(next);
      this.force(next);
      start();
    }
  }

  #stopWaiting(jid: string): void {
    this.#waitingBytes -= this.#waiting.get(jid)?.bytes ?? 0;
    this.#waiting.delete(jid);
  }
}
