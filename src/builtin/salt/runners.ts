import { resultsOf, tgt, tgt_type } from '../../client/fleet-calls.js';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { pillarFaults } from '../../tree/state/setup.js';
import { Dict, dict } from '../../value/value.js';

const fun = p.str('The execution function.');

async function withOwnPillar(ctx: Context): Promise<Context> {
  const [saltenv = null, pillarenv = null] = [ctx.opts.get('saltenv'), ctx.opts.get('pillarenv')];
  const inner = ctx.derive({ pillar: await ctx.node.compilePillar({ grains: ctx.grains, saltenv, pillarenv }) });
  const faults = pillarFaults(inner);
  if (faults.length > 0) throw new CommandError(faults.join('\n'));
  return inner;
}

export const runners: FunctionTable = {
  cmd: defineFunction({
    summary: 'Call an execution function on the master itself.',
    params: {
      fun,
      args: p.rest('Its arguments.'),
      with_pillar: p.bool("Compile the pillar for the master's own ID first.").default(false),
      kwargs: p.extra('Its keyword arguments.'),
    },
    examples: ['salt-run salt.cmd cmd.run uptime'],
    run: async (a, ctx) => (a.with_pillar ? await withOwnPillar(ctx) : ctx).invoke(a.fun, a.args, a.kwargs),
  }),
  execute: defineFunction({
    summary: 'Run a function on minions, and give their results. One that does not answer gives False.',
    params: {
      tgt,
      fun,
      arg: p.list('Its arguments.').default([]),
      timeout: p.number("Seconds to wait; the default is the master's.").optional(),
      tgt_type,
      ret: p.unsupported("Results are kept in the master's store.", ''),
      jid: p.unsupported('The master chooses job IDs.', ''),
      kwarg: p.dict('Its keyword arguments.').optional(),
      full_return: p.bool('Give `ret` and `retcode` for each minion.').default(false),
    },
    examples: ["salt-run salt.execute 'web*' cmd.run arg='[uptime]'"],
    run: (a, ctx) =>
      resultsOf(
        ctx,
        {
          target: { expression: a.tgt, type: a.tgt_type },
          fun: a.fun,
          arg: toWireArgs({ args: a.arg, kwargs: a.kwarg ?? new Dict() }),
          timeout: a.timeout || ctx.opts.get('timeout'),
        },
        ({ value, retcode, outputter }) => (a.full_return ? dict({ ret: value, retcode, out: outputter }) : value),
      ),
  }),
};
