interface Waiter {
  readonly admit: () => void;
  next?: Waiter;
}

/** Lets a fixed number of tasks run at once. The rest wait in order; whoever adds them bounds how many. */
export class Semaphore {
  #running = 0;
  #waiting = 0;
  #first: Waiter | undefined;
  #last: Waiter | undefined;

  constructor(private readonly width: number) {}

  get running(): number {
    return this.#running;
  }

  get waiting(): number {
    return this.#waiting;
  }

  /** Returns whether a task would start at once. */
  get open(): boolean {
    return this.#running < this.width;
  }

  async run<T>(task: () => T | Promise<T>): Promise<T> {
    if (this.open) this.#running++;
    else await new Promise<void>((admit) => this.#enqueue({ admit }));
    try {
      return await task();
    } finally {
      this.#release();
    }
  }

  #enqueue(waiter: Waiter): void {
    if (this.#last) this.#last.next = waiter;
    else this.#first = waiter;
    this.#last = waiter;
    this.#waiting++;
  }

  #release(): void {
    const waiter = this.#first;
    if (!waiter) {
      this.#running--;
      return;
    }
    this.#first = waiter.next;
    if (!this.#first) this.#last = undefined;
    this.#waiting--;
    waiter.admit();
  }
}
