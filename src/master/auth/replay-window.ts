/** A session always remembers this many nonces, however old. */
const ALWAYS_KEPT = 32;
/** Requests may overtake each other by this many seconds, on the minion's clock. */
const OVERTAKING_SECONDS = 5;
const MOST_KEPT = 16_384;

/**
 * Refuses a request that a session has seen before, in bounded memory and whatever the minion's clock says:
 * when a nonce is forgotten, every request stamped no later than that one is refused from then on.
 */
export class ReplayWindow {
  /** Each nonce's `ts`, in order of arrival. */
  readonly #seen = new Map<string, number>();
  #floor = Number.NEGATIVE_INFINITY;

  /** Returns true the first time, and false for a replay or a request that is too old to tell. */
  admit(nonce: string, ts: number): boolean {
    if (ts <= this.#floor || this.#seen.has(nonce)) return false;
    this.#seen.set(nonce, ts);
    if (this.#seen.size > ALWAYS_KEPT) this.#forget(ts);
    return true;
  }

  #forget(now: number): void {
    for (const [nonce, ts] of this.#seen) {
      const recent = Math.abs(now - ts) <= OVERTAKING_SECONDS;
      if (this.#seen.size <= (recent ? MOST_KEPT : ALWAYS_KEPT)) return;
      this.#seen.delete(nonce);
      this.#floor = Math.max(this.#floor, ts);
    }
  }
}
