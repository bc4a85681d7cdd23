/** A session always remembers this many nonces, however old. */
const ALWAYS_KEPT = 32;
/**
 * Requests may overtake each other by this many seconds, on the minion's clock. Under load one of a minion's
 * connections can be far behind another, and a minion waits a minute for its answer.
 */
const OVERTAKING_SECONDS = 120;
const MOST_KEPT = 16_384;

/**
 * Refuses a request that a session has seen before, in bounded memory and whatever the minion's clock says:
 * when a nonce is forgotten, every request stamped no later than that one is refused from then on.
 */
export class ReplayWindow {
  /** Each nonce's digest and `ts`, in order of arrival. As plain numbers they take 16 bytes. */
  readonly #digests: number[] = [];
  readonly #stamps: number[] = [];
  #floor = Number.NEGATIVE_INFINITY;

  /** Returns true the first time, and false for a replay or a request that is too old to tell. */
  admit(nonce: string, ts: number): boolean {
    const digest = digestOf(nonce);
    if (ts <= this.#floor || this.#digests.includes(digest)) return false;
    this.#digests.push(digest);
    this.#stamps.push(ts);
    this.#forgetBefore(ts - OVERTAKING_SECONDS);
    return true;
  }

  #forgetBefore(time: number): void {
    while (this.#stamps.length > ALWAYS_KEPT) {
      const [oldest = time] = this.#stamps;
      if (oldest >= time && this.#stamps.length <= MOST_KEPT) return;
      this.#digests.shift();
      this.#stamps.shift();
      this.#floor = Math.max(this.#floor, oldest);
    }
  }
}

/** Returns 52 bits. Two nonces that shared them would cost their sender a sign-in, and let no replay through. */
function digestOf(nonce: string): number {
  let [low, high] = [0x811c9dc5, 0x811c9dc5];
  for (let at = 0; at < nonce.length; at++) {
    low = Math.imul(low ^ nonce.charCodeAt(at), 0x01000193);
    high = Math.imul(high ^ nonce.charCodeAt(at), 0x9e3779b1);
  }
  return (high >>> 12) * 2 ** 32 + (low >>> 0);
}
