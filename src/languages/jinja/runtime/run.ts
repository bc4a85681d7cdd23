import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { RefusedError, ValueError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import type { Value } from '../../../value/value.js';
import { MAX_DEPTH, MAX_STEPS } from './limits.js';
import type { Native } from './native.js';
import { Undefined } from './objects.js';
import { Output } from './output.js';
import type { Scope, Template } from './scope.js';
import type { Callers, Site } from './site.js';

const STEPS_BETWEEN_PAUSES = 1024;

export interface Library {
  /** The result is a promise when the code has yet to be loaded. */
  find(name: string): Awaitable<Native<TemplateRun>> | undefined;
  has(name: string): boolean;
  names(): Iterable<string>;
}

export type TimedPart = 'import' | 'include' | 'extends' | 'profile';

/** All that a render needs from the program around it. */
export interface JinjaEnvironment {
  readonly filter: Library;
  readonly test: Library;
  /** Whether any use of an undefined value is an error. */
  readonly strict: boolean;
  /** The variables that a template starts with, as of now. */
  globals(): ReadonlyMap<string, Value>;
  /** A name gives the same template throughout a render. */
  load(name: string, from: Site): Awaitable<Template | undefined>;
  /** A sentence on where a template that was not found was looked for. */
  explainMissing(name: string): Awaitable<string>;
  /** The text that `{{ value }}` writes. */
  print(value: Value): string;
  /** Gives what is to be printed in place of a value. */
  readonly screen?: (value: Value) => Value;
  /** Starts timing a template that another runs, or a `profile` block. It gives nothing if nobody wants the time. */
  time?(kind: TimedPart, site: Site): { end(): void } | undefined;
  /** Lets the rest of the process have a turn. The promise rejects if the render is to stop. */
  pause(): Promise<void>;
}

/**
 * One render in progress. A render does one thing at a time and any error ends it, so its position is plain state
 * that is read once, when an error arrives. No node needs a handler of its own.
 */
export class TemplateRun {
  out = new Output();
  callers: Callers | undefined;
  /** Whether the filter that is being applied stands within `{% autoescape true %}`. */
  autoescape = false;
  /** Where the latest call was made. */
  callingScope: Scope | undefined;
  /** The templates that have been imported without context. */
  readonly modules = new Map<Template, Value>();
  #captured: Output | undefined;
  #steps = 0;

  constructor(
    readonly environment: JinjaEnvironment,
    public at: Site,
  ) {}

  undefined(explain: () => string): Undefined {
    return new Undefined(explain, this.at, this.environment.strict);
  }

  find(kind: 'filter' | 'test', name: string): Awaitable<Native<TemplateRun>> {
    const library = this.environment[kind];
    const found = library.find(name);
    if (found) return found;
    throw new ValueError(`No ${kind} named '${name}'.${didYouMean(name, library.names())}`);
  }

  /** Counts one turn of a loop or one call. Now and then it gives a pause to wait for, in which signals get through. */
  step(): Promise<void> | undefined {
    if (++this.#steps > MAX_STEPS) {
      throw new RefusedError(`the template passed the limit of ${MAX_STEPS} loop turns and calls`);
    }
    return this.#steps % STEPS_BETWEEN_PAUSES === 0 ? this.environment.pause() : undefined;
  }

  /** Runs a macro or another template, called from the current site. */
  enter<T>(work: () => Awaitable<T>): Awaitable<T> {
    const { at: site, callers: outer } = this;
    const depth = (outer?.depth ?? 0) + 1;
    if (depth > MAX_DEPTH) {
      throw new RefusedError(`maximum recursion depth exceeded: more than ${MAX_DEPTH} nested calls and imports`);
    }
    const pause = this.step();
    this.callers = { site, outer, depth };
    return andThen(pause ? pause.then(work) : work(), (result) => {
      this.callers = outer;
      this.at = site;
      return result;
    });
  }

  timed<T>(kind: TimedPart, site: Site, work: () => Awaitable<T>): Awaitable<T> {
    const timer = this.environment.time?.(kind, site);
    if (!timer) return work();
    return andThen(work(), (result) => {
      timer.end();
      return result;
    });
  }

  /** Collects what `work` writes. */
  capture(work: () => Awaitable<unknown>): Awaitable<Output> {
    const outer = this.out;
    const captured = new Output();
    this.out = captured;
    return andThen(work(), () => {
      this.out = outer;
      this.#captured = captured;
      return captured;
    });
  }

  /** The origins of this text, if it is what a macro, block or import has just produced. */
  traceOf(text: string): Output | undefined {
    return this.#captured?.text === text ? this.#captured : undefined;
  }

  write(text: string, site: Site): void {
    this.at = site;
    this.out.write(text, site, this.callers, this.traceOf(text) ?? 'computed');
  }
}
