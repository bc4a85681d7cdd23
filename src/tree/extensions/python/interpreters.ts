import { AsyncLocalStorage } from 'node:async_hooks';
import type { Context } from '../../../plugin/context.js';
import type { Interpreter } from './interpreter.js';

/** A request that is waiting for us to answer its callback. */
interface Frame {
  readonly interpreter: Interpreter;
  readonly depth: number;
}

/** One job's Python processes. There is one, unless states run in parallel or it has crashed. */
export class Interpreters {
  readonly #all: Interpreter[] = [];
  readonly #frames = new AsyncLocalStorage<Frame>();
  #generation = 0;

  static create(): Interpreters {
    return new Interpreters();
  }

  /** Python loads its modules again when this changes. */
  get generation(): number {
    return this.#generation;
  }

  forgetModules(): void {
    this.#generation++;
  }

  /** Returns the interpreter whose callback this is part of, else an idle one, else a new one. Use it without waiting. */
  take({ memo }: Context, start: () => Interpreter): Interpreter {
    const frame = this.#frames.getStore();
    if (frame && frame.interpreter.depth === frame.depth) return frame.interpreter;
    const idle = this.#all.find(({ depth, ended }) => depth === 0 && !ended.aborted);
    if (idle) return idle;
    if (this.#all.length === 0) memo.onRelease(() => this.#close());
    const started = start();
    this.#all.push(started);
    return started;
  }

  /** Runs a callback so that the Python calls that it leads to go back to the same process. */
  within<T>(interpreter: Interpreter, answer: () => Promise<T>): Promise<T> {
    return this.#frames.run({ interpreter, depth: interpreter.depth }, answer);
  }

  async #close(): Promise<void> {
    this.#frames.disable();
    await Promise.all(this.#all.splice(0).map((interpreter) => interpreter.close()));
  }
}
