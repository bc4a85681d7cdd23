/** A priority queue that gives up its least item first. */
export class Heap<T> {
  readonly #items: T[] = [];

  constructor(private readonly compare: (a: T, b: T) => number) {}

  push(item: T): void {
    let at = this.#items.length;
    for (let parent = (at - 1) >> 1; at > 0 && this.compare(item, this.#at(parent)) < 0; parent = (at - 1) >> 1) {
      this.#items[at] = this.#at(parent);
      at = parent;
    }
    this.#items[at] = item;
  }

  pop(): T | undefined {
    const [least] = this.#items;
    const item = this.#items.pop();
    const size = this.#items.length;
    if (item === undefined || size === 0) return least;
    let at = 0;
    for (let child = 1; child < size; child = 2 * at + 1) {
      if (child + 1 < size && this.compare(this.#at(child + 1), this.#at(child)) < 0) child++;
      if (this.compare(item, this.#at(child)) <= 0) break;
      this.#items[at] = this.#at(child);
      at = child;
    }
    this.#items[at] = item;
    return least;
  }

  #at(index: number): T {
    return this.#items[index] as T;
  }
}
