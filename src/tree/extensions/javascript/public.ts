// What `import … from 'saltpan'` gives. Trees depend on all of it, so nothing here may be removed or change its meaning.
// The values are those that the built-in modules use. The types show only what a tree's own module is given.
import { defineFunction as defineAnyFunction } from '../../../plugin/function.js';
import { p as allParams } from '../../../plugin/params.js';
import * as states from '../../../plugin/state.js';
import type { Dict, Value } from '../../../value/value.js';
import type { Data } from './data.js';

// biome-ignore lint/performance/noBarrelFile: this is the package's entry point
export { ArgumentError, CommandError } from '../../../core/errors.js';
export { Dict, Float, Tuple, type Value } from '../../../value/value.js';
export { type Data, type PlainData, plain } from './data.js';

type Awaitable<T> = T | Promise<T>;
type Mapping = Dict | { readonly [key: string]: Data };

export interface Context {
  readonly grains: Dict;
  readonly pillar: Dict;
  readonly log: Readonly<Record<'debug' | 'info' | 'warn' | 'error', (message: string) => void>>;
  /** Aborts when the job is stopped. */
  readonly signal: AbortSignal;
  /** Calls an execution function or, from a runner, another runner. */
  call(name: string, args?: readonly Data[], kwargs?: Mapping): Promise<Value>;
}

/** A parameter whose argument reaches the handler as a T. It is required until it is given a default. */
export interface Param<T> {
  default(fallback: Value): Param<T>;
  /** Also accepts None, which is then the default. */
  optional(): Param<T | null>;
}

type Params = Readonly<Record<string, Param<unknown>>>;
type Args<P extends Params> = { readonly [K in keyof P]: P[K] extends Param<infer T> ? T : never };

interface Declaration<P extends Params> {
  readonly summary: string;
  /** The parameters, in positional order. */
  readonly params: P;
  readonly examples?: readonly string[];
}

export interface Report {
  readonly result: boolean | null;
  readonly comment: string;
  readonly changes: Mapping;
}

/** A plan is made by `settled`, `pending` or `impossible`. */
export interface Plan {
  readonly predicted: Report;
  readonly apply: () => Awaitable<Report>;
}

export interface StateSite {
  readonly id: string;
  readonly sls: string;
  readonly saltenv: string;
  /** Adds to the `warnings` of the state's result. */
  warn(message: string): void;
}

/** A function or state, to be exported under its name. */
export interface Definition {
  readonly summary: string;
}

/** Looks at the machine and changes nothing. */
type Planner<P extends Params> = (args: Args<P>, ctx: Context, site: StateSite) => Awaitable<Plan>;

type DefineFunction = <P extends Params>(
  definition: Declaration<P> & { readonly run: (args: Args<P>, ctx: Context) => Awaitable<Data> },
) => Definition;

type DefineState = <P extends Params>(
  definition: Declaration<P> & {
    readonly plan: Planner<P>;
    /** The plan for when a state that this one watches has changed. */
    readonly planWatch?: Planner<P>;
  },
) => Definition;

interface ParamBuilders {
  any(doc: string): Param<Value>;
  str(doc: string): Param<string>;
  int(doc: string): Param<number>;
  number(doc: string): Param<number>;
  bool(doc: string): Param<boolean>;
  dict(doc: string): Param<Dict>;
  list(doc: string): Param<readonly Value[]>;
  strings(doc: string): Param<string[]>;
  oneOf<const T extends string>(doc: string, choices: readonly T[]): Param<T>;
  /** Python's `*args`. */
  rest(doc: string): Param<readonly Value[]>;
  /** Python's `**kwargs`. */
  extra(doc: string): Param<Dict>;
}

// The loader gives handlers the narrower context and converts what they return, which is what makes the casts true.
export const defineFunction: DefineFunction = defineAnyFunction as unknown as DefineFunction;
export const defineState: DefineState = states.defineState as unknown as DefineState;

const { any, str, int, number, bool, dict, list, strings, oneOf, rest, extra } = allParams;
export const p: ParamBuilders = Object.freeze({ any, str, int, number, bool, dict, list, strings, oneOf, rest, extra });

type Reporter = (comment: string, changes?: Mapping) => Report;
type Pending = (comment: string, changes: Mapping, apply: () => Awaitable<Report>) => Plan;

export const succeeded: Reporter = states.succeeded as Reporter;
export const failed: Reporter = states.failed as Reporter;
/** The plan of a state that has nothing to do. */
export const settled: (comment: string) => Plan = states.settled;
/** The state cannot be reached, and a dry run says so too. */
export const impossible: (comment: string) => Plan = states.impossible;
/** The plan of a state that has work to do. A dry run reports the comment and changes, and a real run calls `apply`. */
export const pending: Pending = states.pending as Pending;
