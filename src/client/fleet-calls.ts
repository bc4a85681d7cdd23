import { CommandError } from '../core/errors.js';
import type { Context } from '../plugin/context.js';
import type { Fleet, JobRequest, JobReturn, Target } from '../plugin/fleet.js';
import { Outcome } from '../plugin/function.js';
import { type Param, p } from '../plugin/params.js';
import { READ_MINION_DATA, type StoredKind } from '../protocol/operator/commands.js';
import { Dict, type Value } from '../value/value.js';
import { describeClones } from './clones.js';
import { describeDenial } from './silence.js';

export const tgt: Param<Value> = p.any('Which minions.');
export const tgt_type: Param<string> = p.str('The kind of target.').default('glob');

export function fleetOf(ctx: Context): Fleet {
  if (!ctx.fleet) throw new CommandError('This function needs a master. Run it there, with salt-run.');
  return ctx.fleet;
}

export interface Gathered {
  /** The results, in order of minion ID. */
  readonly returns: readonly JobReturn[];
  /** Sorted IDs of the accepted minions that gave no result. */
  readonly silent: readonly string[];
}

/** Runs a job to its end. */
export async function gather(ctx: Context, request: JobRequest): Promise<Gathered> {
  const [returns, silent]: [JobReturn[], string[]] = [[], []];
  for await (const event of fleetOf(ctx).run(request, ctx.signal)) {
    if (event.type === 'return') returns.push(event);
    else if (event.type === 'silent' && event.cause !== 'key-not-accepted') silent.push(event.id);
    if (event.type === 'silent' && event.denied) ctx.log.warn(describeDenial(event.id));
  }
  for (const { id, clones } of returns) if (clones) ctx.log.warn(describeClones(id, clones));
  return { returns: returns.sort((a, b) => (a.id < b.id ? -1 : 1)), silent: silent.sort() };
}

/** Calls a function without arguments on every minion. */
export function gatherFromAll(ctx: Context, fun: string): Promise<Gathered> {
  return gather(ctx, { target: { expression: '*', type: 'glob' }, fun, arg: [], timeout: ctx.opts.get('timeout') });
}

/**
 * Returns each minion's result, and False for one that gave none. It fails unless there were minions and all succeeded.
 */
export async function resultsOf(
  ctx: Context,
  request: JobRequest,
  show: (result: JobReturn) => Value = ({ value }) => value,
): Promise<Outcome> {
  const { returns, silent } = await gather(ctx, request);
  const results = new Dict(returns.map((result) => [result.id, show(result)])).update(silent.map((id) => [id, false]));
  return new Outcome(
    results,
    Number(returns.length === 0 || silent.length > 0 || returns.some(({ retcode }) => retcode)),
  );
}

/** Returns what the master has stored for each matching minion, or None where it has nothing. */
export async function storedData(ctx: Context, kind: StoredKind, target: Target): Promise<Dict> {
  return new Dict(await fleetOf(ctx).ask(READ_MINION_DATA, { target, kind }));
}
