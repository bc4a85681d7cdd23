import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError, messageOf, OutageError } from '../../core/errors.js';
import { onAbort, untilAborted } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { pack, unpack } from '../../protocol/codec.js';
import type { Dict } from '../../value/value.js';

const MIB = 1024 * 1024;
const MOST_WAITING_BYTES = 64 * MIB;
/** What an entry costs besides its bytes, so that small ones are bounded too. */
const ENTRY_BYTES = 256;
const BATCH_BYTES = MIB;
export const WRITE_SECONDS = 30;
const TOO_SLOW = `it took over ${WRITE_SECONDS} seconds`;
const RETRY_MS = 2000;
const DRAIN_MS = 2000;

export type Write = (items: readonly Dict[], signal: AbortSignal) => Promise<void>;

/** Gives up on a write that hangs, such as one to a dead mount. */
export async function withinTime(parent: AbortSignal, write: (signal: AbortSignal) => Promise<void>): Promise<void> {
  const limit = new AbortController();
  const timer = setTimeout(() => limit.abort(new CommandError(TOO_SLOW)), WRITE_SECONDS * 1000);
  const signal = AbortSignal.any([parent, limit.signal]);
  try {
    await Promise.race([write(signal), untilAborted(signal).then(() => signal.throwIfAborted())]);
  } finally {
    clearTimeout(timer);
    limit.abort();
  }
}

/** What waits in a daemon for one returner, in order. When the queue is full, new entries are dropped and counted. */
export class ReturnerQueue {
  #waiting: { readonly packed: Buffer; readonly write: Write }[] = [];
  #bytes = 0;
  #dropped = 0;
  /** The entries left out since a write last succeeded. Only the first is sure to have a line in the log. */
  #refused = 0;
  #draining: Promise<void> | undefined;
  #lastFailure: string | undefined;
  readonly #stop = new AbortController();

  /** Each write waits for `prepare`, which has no time limit, and takes at most `mostAtOnce` entries. */
  constructor(
    private readonly name: string,
    private readonly log: Logger,
    private readonly prepare?: (signal: AbortSignal) => Promise<void>,
    private readonly mostAtOnce: () => number = () => Number.POSITIVE_INFINITY,
  ) {}

  /** Neighbours that were given the same `write` are written together. */
  add(item: Dict, write: Write): void {
    const packed = pack(item);
    if (this.#bytes > 0 && this.#bytes + packed.length > MOST_WAITING_BYTES) {
      if (this.#dropped++ === 0)
        this.#report(`is ${MOST_WAITING_BYTES / MIB} MiB behind, so it misses what comes now.`);
      return;
    }
    this.#bytes += packed.length + ENTRY_BYTES;
    this.#waiting.push({ packed, write });
    this.#draining ??= this.#drain();
  }

  async close(): Promise<void> {
    await Promise.race([this.#draining, sleep(DRAIN_MS, undefined, { ref: false })]);
    const missed = this.#waiting.length + this.#dropped + (this.#refused > 1 ? this.#refused : 0);
    this.#stop.abort();
    if (missed > 0) this.#report(`did not get ${missed} entries before the daemon stopped.`);
  }

  async #drain(): Promise<void> {
    // The request that gave the entry is answered first.
    await sleep(0);
    for (let [first] = this.#waiting; first && !this.#stop.signal.aborted; [first] = this.#waiting) {
      let bytes = 0;
      const most = this.mostAtOnce();
      const end = this.#waiting.findIndex(({ packed, write }, at) => {
        const isFull = at >= most || bytes >= BATCH_BYTES || write !== first?.write;
        if (!isFull) bytes += packed.length + ENTRY_BYTES;
        return isFull;
      });
      const batch = this.#waiting.slice(0, end === -1 ? undefined : end);
      await this.#write(
        batch.map(({ packed }) => packed),
        first.write,
      );
      this.#waiting = this.#waiting.slice(batch.length);
      this.#bytes -= bytes;
    }
    if (this.#dropped > 0 && !this.#stop.signal.aborted)
      this.#report(`has caught up, and missed ${this.#dropped} entries.`);
    [this.#dropped, this.#draining] = [0, undefined];
  }

  async #write(batch: readonly Buffer[], write: Write): Promise<void> {
    const { signal } = this.#stop;
    while (!signal.aborted) {
      try {
        await this.prepare?.(signal);
        await this.#attempt(
          batch.map((packed) => unpack(packed, { keepBinary: true }) as Dict),
          write,
        );
        if (this.#refused > 1) this.#report(`works again, and missed ${this.#refused} entries.`);
        else if (this.#lastFailure) this.log.info(`The returner '${this.name}' works again.`);
        [this.#lastFailure, this.#refused] = [undefined, 0];
        return;
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof OutageError) {
          this.#fail(`is not reached, and is tried until it is: ${error.message}`);
          await sleep(RETRY_MS, undefined, { ref: false });
          continue;
        }
        if (batch.length === 1) {
          this.#refused++;
          return this.#fail(`failed: ${messageOf(error)}`);
        }
        // One entry that is refused must not take the others with it.
        for (const packed of batch) await this.#write([packed], write);
        return;
      }
    }
  }

  /**
   * A write that takes too long is told to stop, and its own end says what became of the entries. One to a dead mount
   * keeps one of the few threads that all work on files shares, so no second one starts beside it.
   */
  async #attempt(items: readonly Dict[], write: Write): Promise<void> {
    const limit = new AbortController();
    const release = onAbort(this.#stop.signal, () => limit.abort());
    const timer = setTimeout(() => {
      this.#fail(`failed: ${TOO_SLOW}`);
      limit.abort(new CommandError(TOO_SLOW));
    }, WRITE_SECONDS * 1000).unref();
    try {
      await write(items, limit.signal);
    } finally {
      clearTimeout(timer);
      release();
    }
  }

  /** The same failure is logged once, until a write succeeds. */
  #fail(failure: string): void {
    if (failure !== this.#lastFailure) this.#report(failure);
    this.#lastFailure = failure;
  }

  #report(text: string): void {
    this.log.error(`The returner '${this.name}' ${text}`);
  }
}
