import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Fleet, JobRequest, JobReturn } from '../../plugin/fleet.js';

export function fleetOf(ctx: Context): Fleet {
  if (!ctx.fleet) throw new CommandError('This function needs a master. Run it there, with salt-run.');
  return ctx.fleet;
}

export interface Gathered {
  /** In order of ID. */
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
  }
  return { returns: returns.sort((a, b) => (a.id < b.id ? -1 : 1)), silent: silent.sort() };
}

/** Calls a function without arguments on every minion. */
export function gatherFromAll(ctx: Context, fun: string): Promise<Gathered> {
  return gather(ctx, { target: { expression: '*', type: 'glob' }, fun, arg: [], timeout: ctx.opts.number('timeout') });
}
