import { ArgumentError, isExplained, messageOf, UnavailableError } from '../core/errors.js';
import { since } from '../core/logger.js';
import { readArgument } from '../languages/yaml/simple-argument.js';
import type { Call } from '../plugin/bind.js';
import type { Namespace } from '../plugin/catalog.js';
import type { Context } from '../plugin/context.js';
import type { CallOutcome, MasterCall } from '../plugin/fleet.js';
import { type FunctionSpec, Outcome } from '../plugin/function.js';
import { parseWireArgs, splitKeyword, toWireArgs } from '../plugin/wire-args.js';
import { Dict, truthy, type Value } from '../value/value.js';

export interface FunctionCall {
  readonly fun: string;
  /** The arguments are as they travel in a job, with keywords among them. */
  readonly arg: readonly Value[];
}

export interface FunctionResult {
  readonly value: Value;
  readonly retcode: number;
  readonly success: boolean;
  readonly outputter?: string;
  /** This is set when the function threw, and `value` is only the message. */
  readonly failure?: 'unavailable' | 'arguments' | 'error';
}

/** Runs a job's function to its result. Every failure becomes the text and status that Salt would return. */
export async function runFunction(
  ctx: Context,
  fun: string,
  wireArg: readonly Value[],
  namespace: Namespace<FunctionSpec> = ctx.catalog.functions,
): Promise<FunctionResult> {
  let spec: FunctionSpec | undefined;
  const started = performance.now();
  try {
    spec = await namespace.get(fun);
    const result = await spec.run(await callOf(wireArg), ctx);
    const { value, retcode, outputter } = result instanceof Outcome ? result : new Outcome(result);
    const status = retcode || Number(reportsFailure(value));
    return { value, retcode: status, success: status === 0, outputter };
  } catch (error) {
    if (!spec && error instanceof UnavailableError) return failure('unavailable', error.message);
    if (error instanceof ArgumentError)
      return failure('arguments', `Passed invalid arguments to ${fun}: ${error.message}`);
    if (isExplained(error) || ctx.signal.aborted) return failure('error', `ERROR: ${messageOf(error)}`);
    ctx.log.error(`The function ${fun} failed unexpectedly`, error);
    return failure('error', `The minion function caused an exception: ${messageOf(error)}`);
  } finally {
    if (spec) ctx.log.at('profile')?.(`Ran ${fun} in ${since(started)}`);
  }
}

/** Runs a runner or wheel function in this process. */
export async function runMasterCall(ctx: Context, { client, fun, arg }: MasterCall): Promise<CallOutcome> {
  const result = await runFunction(ctx, fun, arg, client === 'wheel' ? ctx.catalog.wheel : ctx.catalog.runners);
  return { ...result, threw: result.failure !== undefined };
}

function failure(kind: FunctionResult['failure'], message: string): FunctionResult {
  return { value: message, retcode: 1, success: false, outputter: 'nested', failure: kind };
}

/** Salt counts a mapping with a false `result` or `success` as a failure. */
function reportsFailure(value: Value): boolean {
  return value instanceof Dict && ['result', 'success'].some((key) => value.has(key) && !truthy(value.get(key)));
}

/** Programs that publish jobs often leave `name=value` as text, and minions have always read it as a keyword. */
async function callOf(wireArg: readonly Value[]): Promise<Call> {
  const items: Value[] = [];
  for (const item of wireArg) {
    const keyword = typeof item === 'string' ? splitKeyword(item) : undefined;
    if (keyword)
      items.push(...toWireArgs({ args: [], kwargs: new Dict([[keyword[0], await readArgument(keyword[1])]]) }));
    else items.push(item);
  }
  return parseWireArgs(items);
}
