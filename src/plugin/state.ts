import type { Awaitable } from '../core/awaitable.js';
import { Dict } from '../value/value.js';
import { bind } from './bind.js';
import type { Context } from './context.js';
import type { Declaration } from './function.js';
import type { Args, Params } from './params.js';

/** A state's result, in Salt's terms. A null result is a change that a dry run predicts. */
export interface Report {
  readonly result: boolean | null;
  readonly comment: string;
  readonly changes: Dict;
  /** Further keys for the state's entry in the run's result. */
  readonly extra?: Dict;
  /** The state reacts to the states that it watches even though it made changes of its own. */
  readonly stillReacts?: boolean;
}

/** What a state found and what it would do. The engine reports `predicted` in a dry run, and otherwise calls `apply`. */
export interface Plan {
  readonly predicted: Report;
  /** A state gives this instead of `predicted` where a prediction takes work that a real run must not do. */
  readonly predict?: () => Awaitable<Report>;
  /** The only place where a state may change the machine. If it fails part-way, it reports what did change. */
  readonly apply: () => Awaitable<Report>;
}

/** Where a state stands in the run. */
export interface StateSite {
  readonly id: string;
  readonly sls: string;
  readonly saltenv: string;
  /** The state's whole low chunk, with its requisites and global arguments. */
  readonly chunk: Dict;
  /** The state's own arguments, known or not. They are present only where a tree's own provider serves it. */
  readonly written?: Dict;
  /** Every low chunk of this run, in order. */
  readonly chunks: readonly Dict[];
  /** The results so far, by each state's key. */
  readonly results?: Dict;
  /** Adds to the `warnings` of this state's result. */
  readonly warn: (message: string) => void;
}

/** Inspects the machine without changing it. A thrown SaltError becomes the state's failure. */
type Planner<A> = (args: A, ctx: Context, site: StateSite) => Awaitable<Plan>;

/**
 * A planner for when something that the state watches or listens to has changed, which is Salt's `mod_watch`.
 * `triggers` names the changed states of its `watch` list.
 */
type WatchPlanner<A> = (args: A, ctx: Context, site: StateSite, triggers: readonly string[]) => Awaitable<Plan>;

/**
 * Salt's `mod_aggregate`. It gets two states' arguments as they were written, and gives those of one call that does the
 * work of both, or undefined if none can. The result comes back as `first` with each further state.
 */
type Aggregator = (first: Dict, other: Dict) => Dict | undefined;

export interface StateDefinition<P extends Params> extends Declaration<P> {
  /** Unknown keywords get a warning, not a failure. Salt accepts any here, so real trees pass obsolete ones. */
  readonly toleratesUnknown?: boolean;
  readonly plan: Planner<Args<P>>;
  readonly planWatch?: WatchPlanner<Args<P>>;
  readonly aggregate?: Aggregator;
}

/**
 * A state as the engine calls it. It gets the keywords that the engine does not use, and any that it declares itself.
 */
export interface StateSpec extends Declaration {
  readonly toleratesUnknown?: boolean;
  readonly plan: Planner<Dict>;
  readonly planWatch?: WatchPlanner<Dict>;
  readonly aggregate?: Aggregator;
  /**
   * A Python module's `mod_aggregate`. It gets this state's low chunk and then those that it may take on, and gives
   * the first as it is to run, with the positions of those that it took.
   */
  readonly aggregateLow?: (
    chunks: readonly Dict[],
    ctx: Context,
    site: StateSite,
  ) => Promise<{ readonly low: Dict; readonly taken: readonly number[] }>;
}

/** A state module's functions by name. */
export type StateTable = Readonly<Record<string, StateSpec>>;

export function defineState<P extends Params>(definition: StateDefinition<P>): StateSpec {
  const { plan, planWatch, toleratesUnknown, ...declaration } = definition;
  const bound = (kwargs: Dict, { warn }: StateSite): Args<P> =>
    bind(definition.params, { args: [], kwargs }, { warn, toleratesUnknown });
  return {
    ...declaration,
    toleratesUnknown,
    plan: (kwargs, ctx, site) => plan(bound(kwargs, site), ctx, site),
    planWatch: planWatch && ((kwargs, ctx, site, triggers) => planWatch(bound(kwargs, site), ctx, site, triggers)),
  };
}

export function succeeded(comment: string, changes: Dict = new Dict()): Report {
  return { result: true, comment, changes };
}

export function failed(comment: string, changes: Dict = new Dict()): Report {
  return { result: false, comment, changes };
}

/** The plan of a state that has nothing to do. Salt words some of these differently in a dry run. */
export function settled(comment: string, dryRunComment: string = comment): Plan {
  return { predicted: succeeded(dryRunComment), apply: () => succeeded(comment) };
}

/** The state cannot be reached, and a dry run says so too, perhaps in other words. */
export function impossible(comment: string, dryRunComment: string = comment): Plan {
  return { predicted: failed(dryRunComment), apply: () => failed(comment) };
}

/** The plan of a state that has work to do. The comment and changes are the dry run's. */
export function pending(comment: string, changes: Dict, apply: () => Awaitable<Report>): Plan {
  return { predicted: { result: null, comment, changes }, apply };
}
