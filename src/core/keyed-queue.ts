/** Runs the tasks for one key one after another, in the order given. Tasks for different keys overlap. */
export class Turns {
  readonly #last = new Map<string, Promise<void>>();

  take<T>(key: string, task: () => Promise<T>): Promise<T> {
    const result = this.#last.get(key)?.then(task) ?? task();
    const finish = (): void => {
      if (this.#last.get(key) === turn) this.#last.delete(key);
    };
    const turn = result.then(finish, finish);
    this.#last.set(key, turn);
    return result;
  }
}
