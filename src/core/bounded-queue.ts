/** Hands items from any number of producers to one consumer. When it is full, `offer` refuses. */
export class BoundedQueue<T> implements AsyncIterable<T> {
  #items: T[] = [];
  #head = 0;
  #closed: { readonly failure?: unknown } | undefined;
  #wake: (() => void) | undefined;

  constructor(private readonly capacity: number) {}

  get size(): number {
    return this.#items.length - this.#head;
  }

  /** Adds an item, or gives false when the queue is full or closed. The producer decides what that means. */
  offer(item: T): boolean {
    if (this.#closed || this.size >= this.capacity) return false;
    this.#items.push(item);
    this.#wake?.();
    return true;
  }

  /** The consumer still gets what is queued. Then its loop ends, or throws `failure` if one is given. */
  close(failure?: unknown): void {
    this.#closed ??= { failure };
    this.#wake?.();
  }

  async *[Symbol.asyncIterator](): AsyncGenerator<T> {
    while (this.size > 0 || !this.#closed) {
      if (this.size > 0) yield this.#take();
      else {
        await new Promise<void>((resolve) => {
          this.#wake = resolve;
        });
      }
    }
    if (this.#closed.failure !== undefined) throw this.#closed.failure;
  }

  #take(): T {
    const item = this.#items[this.#head++] as T;
    if (this.#head * 2 >= this.#items.length) [this.#items, this.#head] = [this.#items.slice(this.#head), 0];
    return item;
  }
}
