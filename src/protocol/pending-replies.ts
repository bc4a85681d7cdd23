import { onAbort } from '../core/lifecycle.js';
import type { Value } from '../value/value.js';
import { LinkError } from './transport.js';

interface Waiter {
  readonly resolve: (reply: Value) => void;
  readonly reject: (reason: unknown) => void;
}

/** The requests on one connection that await a reply, by tag. */
export class PendingReplies {
  readonly #waiters = new Map<string, Waiter>();
  #failure: LinkError | undefined;

  /** Calls `send` unless the connection has failed or the signal has aborted, and waits for the reply. */
  async expect(tag: string, timeoutMs: number, signal: AbortSignal | undefined, send: () => void): Promise<Value> {
    if (this.#failure) throw this.#failure;
    signal?.throwIfAborted();
    const giveUp = (reason: unknown): void => this.#waiters.get(tag)?.reject(reason);
    const timer = setTimeout(() => giveUp(new LinkError(`no answer came in ${timeoutMs / 1000} s`)), timeoutMs);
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
