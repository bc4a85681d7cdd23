import { createContext, Script } from 'node:vm';
import { RefusedError } from './errors.js';

/** Stops synchronous work that runs too long, even inside one regular expression. Each use costs about 0.1 ms. */
export class TimeLimit {
  #runner: { readonly script: Script; readonly globals: { work?: (() => void) | undefined } } | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly refusal: string,
  ) {}

  /** Throws a RefusedError past the limit. The work is abandoned where it stands, without its `finally` blocks. */
  run(work: () => void): void {
    this.#runner ??= { script: new Script('work()'), globals: createContext({}) };
    const { script, globals } = this.#runner;
    globals.work = work;
    try {
      script.runInContext(globals, { timeout: this.limitMs });
    } catch (error) {
      // This error belongs to the other context, so it is no instance of our Error.
      throw Object(error).code === 'ERR_SCRIPT_EXECUTION_TIMEOUT' ? new RefusedError(this.refusal) : error;
    } finally {
      globals.work = undefined;
    }
  }
}
