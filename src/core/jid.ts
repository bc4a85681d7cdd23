/** A job ID: the UTC date and time to the microsecond, as 20 digits. It is always text, being too large for a number. */
export function newJid(): string {
  const microseconds = String(Math.floor((performance.now() % 1) * 1000)).padStart(3, '0');
  return new Date().toISOString().replace(/\D/g, '') + microseconds;
}

/** The first job ID of a millisecond. */
export function jidAt(time: number): string {
  return `${new Date(time).toISOString().replace(/\D/g, '')}000`;
}

/** Salt adds a process ID under `unique_jid`. */
export function isJid(text: string): boolean {
  return /^\d{20}(?:_\d{1,10})?$/.test(text);
}

/** How many masters can make job IDs side by side. */
export const JID_SLOTS = 100;

/** Job IDs that only rise, even if the clock steps back, so that their order is the order of the jobs. */
export class JidSource {
  /** The last two digits of each ID in a cluster, which no other master uses. */
  slot: number | undefined;
  #microseconds = 0;

  /**
   * Makes later IDs sort after this one, by a second or two. The IDs just after it may have gone to probes, which are
   * not stored, and a minion would drop a job that had one of those.
   */
  continueAfter(jid: string): void {
    const time = Date.parse(jid.replace(/^(....)(..)(..)(..)(..)(..)(...).*/, '$1-$2-$3T$4:$5:$6.$7Z'));
    const microseconds = time * 1000 + Number(jid.slice(17, 20)) + Math.round((1 + Math.random()) * 1e6);
    if (microseconds > this.#microseconds) this.#microseconds = microseconds;
  }

  next(): string {
    this.#microseconds = Math.max(this.#microseconds + 1, Date.now() * 1000);
    if (this.slot !== undefined) {
      this.#microseconds += (this.slot + JID_SLOTS - (this.#microseconds % JID_SLOTS)) % JID_SLOTS;
    }
    const rest = this.#microseconds % 1000;
    return jidAt((this.#microseconds - rest) / 1000).slice(0, -3) + String(rest).padStart(3, '0');
  }
}
