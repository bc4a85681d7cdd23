import { AsyncLocalStorage } from 'node:async_hooks';
import type { Context } from '../../../plugin/context.js';
import type { Interpreter } from './interpreter.js';

/** A process with Salt's loader takes about 50 MB. */
const MOST_PROCESSES = 8;

/** A request that is waiting for us to answer its callback. */
interface Frame {
  readonly interpreter: Interpreter;
  readonly depth: number;
}

/** One job's Python processes. There is one, unless states run in parallel or it has crashed. */
export class Interpreters {
  #all: Interpreter[] = [];
  readonly #frames = new AsyncLocalStorage<readonly Frame[]>();
  readonly #waiting: (() => void)[] = [];
  #generation = 0;

  /** Whoever asks to hear of each new process also ends them. */
  constructor(private readonly onStart?: (interpreter: Interpreter) => void) {}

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

  /**
   * Gives `work` the interpreter whose callback this is part of, else an idle one, else a new one. It must make its
   * request without waiting. At the limit it waits for its turn, unless another request is waiting for it.
   */
  async use<T>(
    ctx: Context,
    executable: string,
    start: () => Interpreter,
    work: (one: Interpreter) => Promise<T>,
  ): Promise<T> {
    const { frames } = this;
    const caller = frames.findLast(
      ({ interpreter, depth }) => interpreter.executable === executable && interpreter.depth === depth,
    );
    if (caller) return work(caller.interpreter);
    for (;;) {
      ctx.signal.throwIfAborted();
      const alive = this.#all.filter((one) => one.executable === executable && !one.ended.aborted);
      const idle = alive.find(({ depth }) => depth === 0);
      if (idle || frames.length > 0 || alive.length < MOST_PROCESSES) {
        return work(idle ?? this.#add(start(), ctx)).finally(() => {
          for (const wake of this.#waiting.splice(0)) wake();
        });
      }
      await new Promise<void>((wake) => this.#waiting.push(wake));
    }
  }

  /** Runs a callback so that the Python calls that it leads to go back to the same process. */
  within<T>(interpreter: Interpreter, outer: readonly Frame[], answer: () => Promise<T>): Promise<T> {
    return this.#frames.run([...outer, { interpreter, depth: interpreter.depth }], answer);
  }

  /** The requests that are waiting for the code that asks. */
  get frames(): readonly Frame[] {
    return this.#frames.getStore() ?? [];
  }

  #add(interpreter: Interpreter, { memo }: Context): Interpreter {
    if (this.onStart) this.onStart(interpreter);
    else if (this.#all.length === 0) memo.onRelease(() => this.#close());
    this.#all = [...this.#all.filter(({ ended }) => !ended.aborted), interpreter];
    return interpreter;
  }

  async #close(): Promise<void> {
    this.#frames.disable();
    await Promise.all(this.#all.splice(0).map((interpreter) => interpreter.close()));
  }
}
