import type { Memo } from '../../../plugin/context.js';
import type { Interpreter } from './interpreter.js';
import { Interpreters } from './interpreters.js';

/** Salt's loaders and a plugin's libraries never give back all that they take, so no process serves for ever. */
const MOST_TURNS = 1000;

/**
 * Python processes that serve one minion after another, so that each is spared Python's start and its imports. As in
 * Salt's master, only the state of the libraries lasts from one to the next.
 */
export class WarmPython {
  /** Each process, with the turns that it has served. */
  readonly #turns = new Map<Interpreter, number>();
  readonly #interpreters = new Interpreters((interpreter) => this.#turns.set(interpreter, 0));

  /** Lends the processes to one job until its memo is released. */
  lendTo(memo: Memo): void {
    memo.share(Interpreters.create, this.#interpreters);
    memo.onRelease(async () => {
      for (const [interpreter, turns] of this.#turns) {
        interpreter.forget();
        this.#turns.set(interpreter, turns + 1);
        // A library that was interrupted may still hold this minion's data, as pyobjects' registry does.
        const isUnclean = interpreter.hasRaised || interpreter.depth > 0;
        if (interpreter.ended.aborted || isUnclean || turns >= MOST_TURNS) await this.#end(interpreter);
      }
    });
  }

  async close(): Promise<void> {
    await Promise.all(Array.from(this.#turns.keys(), (interpreter) => this.#end(interpreter)));
  }

  async #end(interpreter: Interpreter): Promise<void> {
    await interpreter.kill();
    this.#turns.delete(interpreter);
  }
}
