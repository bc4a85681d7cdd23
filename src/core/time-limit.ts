import { createContext, Script } from 'node:vm';
import { RefusedError } from './errors.js';

export class TimeLimitError extends RefusedError {}

/** Stops synchronous work that runs too long, even inside one regular expression. Each use costs about 0.1 ms. */
export class TimeLimit {
  /** A context takes a millisecond to make and holds nothing between uses, so a thread makes only one. */
  static #runner: { readonly script: Script; readonly globals: { work?: (() => void) | undefined } } | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly refusal: string,
  ) {}

  /**
   * Throws a TimeLimitError past the limit. The work is abandoned where it stands, without its `finally` blocks.
   * Work that can go on from there is called again, with the same time, whenever `hasAdvanced` says that it should be.
   */
  run(work: () => void, hasAdvanced: () => boolean = () => false): void {
    while (!this.#finishes(work)) if (!hasAdvanced()) throw new TimeLimitError(this.refusal);
  }

  #finishes(work: () => void): boolean {
    TimeLimit.#runner ??= { script: new Script('work()'), globals: createContext({}) };
    const { script, globals } = TimeLimit.#runner;
    globals.work = work;
    try {
      script.runInContext(globals, { timeout: this.limitMs });
      return true;
    } catch (error) {
      // This error belongs to the other context, so it is no instance of our Error.
      if (Object(error).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT') return false;
      throw error;
    } finally {
      globals.work = undefined;
    }
  }
}
