import { dirname } from 'node:path';
import { runRecorded } from '../../client/recorded.js';
import { CommandError, isExplained, messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { CallResult, Fleet, MasterCall } from '../../plugin/fleet.js';
import { Outcome } from '../../plugin/function.js';
import { parseWireArgs } from '../../plugin/wire-args.js';

/**
 * Runs a runner or wheel function, as a job of its own, for a function, state or template. Within a runner it runs
 * in place. From pillar, or from a minion on the master's host, the master is asked to run it.
 */
export async function callOnMaster(ctx: Context, call: MasterCall): Promise<CallResult> {
  if (!ctx.fleet) return (await masterOnThisHost(ctx)).call(call, ctx.signal);
  const spec = await ctx.catalog[call.client === 'wheel' ? 'wheel' : 'runners'].get(call.fun);
  return runRecorded(ctx, call, async (own) => {
    try {
      const result = await spec.run(parseWireArgs(call.arg), own);
      const { value, retcode, outputter } = result instanceof Outcome ? result : new Outcome(result);
      return { value, retcode, outputter, success: retcode === 0 };
    } catch (error) {
      if (!isExplained(error)) throw error;
      return { value: `ERROR: ${messageOf(error)}`, retcode: 1, success: false, threw: true };
    }
  });
}

export async function masterOnThisHost({ opts, signal }: Context): Promise<Fleet> {
  const { connectToMaster } = await import('../../client/connect.js');
  if (opts.role === 'master') return connectToMaster(opts, { signal });
  const { loadConfig } = await import('../../config/load.js');
  const { applyPlugins } = await import('../../tree/config-plugins.js');
  const file = opts.get('conf_file');
  if (!file) throw new CommandError("This needs the master's config, beside the minion's.");
  const master = await loadConfig('master', dirname(file), undefined, { program: 'client', applyPlugins });
  return connectToMaster(master.opts, { signal });
}
