import { BoundedCache } from '../../../core/bounded-cache.js';
import { ThrottledError } from '../../../core/errors.js';
import { KeyedQueue } from '../../../core/keyed-queue.js';

const KEYS_REMEMBERED = 100_000;

/** Allows each key a burst of failures, and then one for each interval that passes. */
export class Throttle {
  /** When each key's failures will all have been forgiven. */
  readonly #clearAt = new BoundedCache<string, number>(KEYS_REMEMBERED);
  readonly #keyedQueue = new KeyedQueue();

  constructor(
    private readonly burst: number,
    private readonly intervalMs: number,
  ) {}

  /** An attempt fails by returning undefined. A key's attempts take turns, so sending many at once gains nothing. */
  attempt<T>(key: string, work: () => Promise<T | undefined>): Promise<T | undefined> {
    return this.#keyedQueue.run(key, async () => {
      const now = performance.now();
      const owedMs = Math.max(0, (this.#clearAt.get(key) ?? 0) - now);
      const waitMs = owedMs - (this.burst - 1) * this.intervalMs;
      if (waitMs > 0) throw new ThrottledError(`Too many failed logins. Try again in ${Math.ceil(waitMs / 1000)} s.`);
      const result = await work();
      if (result === undefined) this.#clearAt.set(key, now + owedMs + this.intervalMs);
      return result;
    });
  }
}
