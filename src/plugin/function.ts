import type { Awaitable } from '../core/awaitable.js';
import type { Value } from '../value/value.js';
import { bind, type Call } from './bind.js';
import type { Context } from './context.js';
import type { Args, Params } from './params.js';

/** A function's result together with its exit status, for functions that can fail and still have something to show. */
export class Outcome {
  constructor(
    readonly value: Value,
    readonly retcode: number = 0,
    /** This outputter shows the value best, where that is not `nested`. */
    readonly outputter: string | undefined = undefined,
  ) {}
}

/** `sys.doc`, completion and the reference pages are made from declarations. */
export interface Declaration<P extends Params = Params> {
  readonly summary: string;
  /** The parameters are in positional order. */
  readonly params: P;
  readonly examples?: readonly string[];
}

/**
 * Where a minion runs a job that calls the function:
 * - `daemon`: The function is small, never holds the CPU, and may be cut short when the daemon stops.
 * - `shared process`: The function mostly waits, so many jobs share one job process, which outlives the daemon.
 *   A call with a `template` argument gets a job process instead, as a template can do anything.
 * - `job process`: The job has a process to itself.
 * - `state run`: The job gets a job process once the state runs before it have ended.
 */
export type Place = 'daemon' | 'shared process' | 'job process' | 'state run';

export interface Placement {
  /** The default is `job process`. After a change, `npm run docs` brings the daemon's index up to date. */
  readonly runsIn?: Place;
  /** The function finds or ends jobs, so a busy minion never refuses it and a tree's own module never replaces it. */
  readonly controlsJobs?: boolean;
}

export interface FunctionDefinition<P extends Params> extends Declaration<P>, Placement {
  readonly run: (args: Args<P>, ctx: Context) => Awaitable<Value | Outcome>;
}

/** An execution function or a runner. */
export interface FunctionSpec extends Declaration, Placement {
  readonly run: (call: Call, ctx: Context) => Awaitable<Value | Outcome>;
}

/** A module's functions by name. */
export type FunctionTable = Readonly<Record<string, FunctionSpec>>;

export function defineFunction<P extends Params>(definition: FunctionDefinition<P>): FunctionSpec {
  return {
    ...definition,
    run: (call, ctx) => definition.run(bind(definition.params, call, { warn: (text) => ctx.log.warn(text) }), ctx),
  };
}

/** Declares where all of a table's functions run, except those that say so themselves. */
export function runningIn(runsIn: Place, table: FunctionTable): FunctionTable {
  return Object.fromEntries(Object.entries(table).map(([name, spec]) => [name, { runsIn, ...spec }]));
}
