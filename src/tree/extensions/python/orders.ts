import { CommandError } from '../../../core/errors.js';
import { onAbort } from '../../../core/lifecycle.js';
import type { Context } from '../../../plugin/context.js';
import type { Dict } from '../../../value/value.js';
import { fromWire, toWire, type Wire } from './wire.js';

const MOST_OPEN = 512;

/** Python opens an order for the master, and then reads its replies one at a time. */
export interface OrderCallback {
  readonly op: 'order';
  /** It is present only the first time. */
  readonly order?: Wire;
  readonly id?: number;
  readonly waitMs: number;
  /** Python has finished with these orders since it last asked. */
  readonly closed: readonly number[];
}

interface OpenOrder {
  readonly replies: AsyncIterator<Dict>;
  readonly cancel: AbortController;
  /** A reply that was asked for and did not come in time. */
  awaited?: Promise<IteratorResult<Dict>>;
}

/** The orders that one Python process has open. An engine's outlast the context in which they began. */
export class Orders {
  readonly #open = new Map<number, OpenOrder>();
  #lastId = 0;

  /**
   * Gives neither `reply` nor `done` if the wait ran out, so that Python's other threads get their turn. The context's
   * signal must abort when Python ends.
   */
  async serve({ order, id: given = 0, waitMs, closed }: OrderCallback, ctx: Context): Promise<object> {
    for (const id of closed) void this.#close(id);
    const id = order === undefined ? given : this.#begin(fromWire(order) as Dict, ctx);
    const open = this.#open.get(id);
    if (!open) throw new CommandError('The wait for this job has ended.');
    open.awaited ??= open.replies.next();
    let timer: NodeJS.Timeout | undefined;
    const late = new Promise<undefined>((resolve) => {
      timer = setTimeout(() => resolve(undefined), waitMs);
    });
    const next = await Promise.race([open.awaited, late]).finally(() => clearTimeout(timer));
    if (!next) return { id };
    open.awaited = undefined;
    if (!next.done) return { id, reply: toWire(next.value) };
    await this.#close(id);
    return { id, done: true };
  }

  #begin(order: Dict, ctx: Context): number {
    if (this.#open.size >= MOST_OPEN) throw new CommandError(`Python already waits for ${MOST_OPEN} jobs.`);
    const [id, cancel] = [++this.#lastId, new AbortController()];
    const replies = ctx.derive({ signal: cancel.signal }).orderMaster(order);
    this.#open.set(id, { replies, cancel });
    const release = onAbort(ctx.signal, () => void this.#close(id));
    onAbort(cancel.signal, release);
    return id;
  }

  /** The job goes on. Only the wait for it ends, and a batch starts no further minion. */
  async #close(id: number): Promise<void> {
    const open = this.#open.get(id);
    this.#open.delete(id);
    open?.cancel.abort();
    await open?.replies.return?.().catch(() => {});
  }
}
