import type { Awaitable } from '../core/awaitable.js';
import type { Value } from '../value/value.js';
import { bind, type Call } from './bind.js';
import type { Context } from './context.js';
import type { Args, Params } from './params.js';

/** A function's result together with its exit status, for those that can fail and still have something to show. */
export class Outcome {
  constructor(
    readonly value: Value,
    readonly retcode: number = 0,
    /** The outputter that shows this value best, where that is not `nested`. */
    readonly outputter: string | undefined = undefined,
  ) {}
}

/** What `sys.doc`, completion and the reference pages are made from. */
export interface Declaration<P extends Params = Params> {
  readonly summary: string;
  /** In positional order. */
  readonly params: P;
  readonly examples?: readonly string[];
}

export interface FunctionDefinition<P extends Params> extends Declaration<P> {
  readonly run: (args: Args<P>, ctx: Context) => Awaitable<Value | Outcome>;
}

/** An execution function or a runner. */
export interface FunctionSpec extends Declaration {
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
