import { LONGEST_TIMER_MS, onAbort } from '../core/lifecycle.js';
import type { Value } from '../value/value.js';
import { type LinkError, SilenceError } from './transport.js';

/** A request that is overdue looks for progress this many times within its timeout. */
const LOOKS = 4;

export interface Progress {
  /** Returns when a long message was last seen to move, by `performance.now()`. */
  movedAt(): Promise<number>;
}

interface Waiter {
  readonly resolve: (reply: Value) => void;
  readonly reject: (reason: unknown) => void;
}

/** The requests on one connection that await a reply, by tag. */
export class PendingReplies {
  readonly #waiters = new Map<string, Waiter>();
  #failure: LinkError | undefined;

  constructor(private readonly progress?: Progress) {}

  /**
   * Calls `send` unless the connection has failed or the signal has aborted, and waits for the reply. The timeout starts
   * again whenever there is progress.
   */
  async expect(tag: string, timeoutMs: number, signal: AbortSignal | undefined, send: () => void): Promise<Value> {
    if (this.#failure) throw this.#failure;
    signal?.throwIfAborted();
    const giveUp = (reason: unknown): void => this.#waiters.get(tag)?.reject(reason);
    const start = performance.now();
    const look = async (): Promise<void> => {
      const since = Math.max(start, (await this.progress?.movedAt()) ?? 0);
      // Looks are counted instead of time, or a pause of this process would count as the peer's silence.
      quietLooks = since === quietSince ? quietLooks + 1 : 0;
      quietSince = since;
      if (quietLooks >= LOOKS) giveUp(new SilenceError(`no answer came in ${Math.round(timeoutMs) / 1000} s`));
      else if (this.#waiters.has(tag)) timer.refresh();
    };
    let [quietSince, quietLooks] = [start, 0];
    const timer = setTimeout(look, Math.min(timeoutMs / LOOKS, LONGEST_TIMER_MS));
    const release = onAbort(signal, () => giveUp(signal?.reason));
    try {
      return await new Promise<Value>((resolve, reject) => {
        this.#waiters.set(tag, { resolve, reject });
        send();
      });
    } finally {
      clearTimeout(timer);
      release();
      this.#waiters.delete(tag);
    }
  }

  /** A reply that nobody awaits any more is dropped. */
  deliver(tag: string, reply: Value): void {
    this.#waiters.get(tag)?.resolve(reply);
  }

  /** Fails every request, later ones too. */
  fail(failure: LinkError): void {
    this.#failure ??= failure;
    for (const waiter of this.#waiters.values()) waiter.reject(failure);
  }
}
