import { setTimeout as sleep } from 'node:timers/promises';

/** Keeps work to a rate by making it wait. Up to a second's worth passes at once. */
export class Pacer {
  #paidUntil = 0;

  /** Zero means no limit. */
  constructor(private readonly perSecond: number) {}

  async turn(): Promise<void> {
    if (this.perSecond <= 0) return;
    const now = performance.now();
    this.#paidUntil = Math.max(this.#paidUntil, now) + 1000 / this.perSecond;
    const wait = this.#paidUntil - now - 1000;
    if (wait >= 1) await sleep(wait, undefined, { ref: false });
  }
}
