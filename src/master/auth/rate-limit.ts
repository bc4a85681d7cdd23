import { setTimeout as sleep } from 'node:timers/promises';

/** Keeps work to a rate by making it wait. Up to a second's worth passes at once. */
export class RateLimit {
  #busyUntil = 0;

  /** A rate of zero means no limit. */
  constructor(private readonly perSecond: number) {}

  async wait(): Promise<void> {
    if (this.perSecond <= 0) return;
    const now = performance.now();
    this.#busyUntil = Math.max(this.#busyUntil, now) + 1000 / this.perSecond;
    const delay = this.#busyUntil - now - 1000;
    if (delay >= 1) await sleep(delay, undefined, { ref: false });
  }
}
