/** Runs the tasks for one key one after another, in the order given. Tasks for different keys overlap. */
export class KeyedQueue {
  readonly #last = new Map<string, Promise<void>>();

  run<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = this.#last.get(key)?.then(task) ?? task();
    const finish = (): void => {
      if (this.#last.get(key) === settled) this.#last.delete(key);
    };
    const settled = result.then(finish, finish);
    this.#last.set(key, settled);
    return result;
  }
}
