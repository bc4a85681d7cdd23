import { createContext, Script } from 'node:vm';
import { RefusedError } from './errors.js';

/** A process that was frozen used no time at all, which says nothing of how long its next try needs. */
const MOST_GROWTH = 4;

export class TimeLimitError extends RefusedError {}

/** Stops synchronous work that runs too long, even inside one regular expression. Each use costs about 0.1 ms. */
export class TimeLimit {
  /** A context takes a millisecond to make and holds nothing between uses, so a thread makes only one. */
  static #runner: { readonly script: Script; readonly globals: { work?: (() => void) | undefined } } | undefined;

  constructor(
    private readonly limitMs: number,
    private readonly refusal: string,
  ) {}

  /** Whether the caller is itself work under a limit, and so need not pay for another. */
  static get isInForce(): boolean {
    return TimeLimit.#runner?.globals.work !== undefined;
  }

  /** Throws a TimeLimitError past the limit. The work is abandoned where it stands, without its `finally` blocks. */
  run(work: () => void): void {
    if (!TimeLimit.#finishes(work, this.limitMs)) throw new TimeLimitError(this.refusal);
  }

  /**
   * This is `run` for work that can be called again once it has been abandoned. That is done if it has advanced, or if
   * it had the processor for less than half the limit, as in a process that was frozen or on a very busy machine.
   */
  runRepeatable(work: () => void, hasAdvanced: () => boolean = () => false): void {
    for (let timeoutMs = this.limitMs; ; ) {
      const before = process.cpuUsage();
      if (TimeLimit.#finishes(work, timeoutMs)) return;
      if (hasAdvanced()) continue;
      const { user, system } = process.cpuUsage(before);
      const share = (user + system) / 1000 / this.limitMs;
      if (share >= 0.5) throw new TimeLimitError(this.refusal);
      timeoutMs = Math.ceil(timeoutMs * Math.min(1 / share, MOST_GROWTH));
    }
  }

  static #finishes(work: () => void, timeout: number): boolean {
    TimeLimit.#runner ??= { script: new Script('work()'), globals: createContext({}) };
    const { script, globals } = TimeLimit.#runner;
    globals.work = work;
    try {
      script.runInContext(globals, { timeout });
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
