import { fleetOf, resultsOf, tgt, tgt_type } from '../../client/fleet-calls.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { READ_MINE } from '../../protocol/operator/commands.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy } from '../../value/value.js';

export const runners: FunctionTable = {
  get: defineFunction({
    summary: 'Read the mine. Entries that have an `allow_tgt` are left out.',
    params: { tgt, fun: p.any("The entry's name, or several as a list or with commas."), tgt_type },
    examples: ["salt-run mine.get 'web*' network.ip_addrs"],
    run: async ({ fun, tgt: expression, tgt_type: type }, ctx) => {
      const names = sequenceOf(fun)?.map(str) ?? str(fun).split(',');
      const found = new Dict();
      for (const name of names) {
        const entries = await fleetOf(ctx).ask(READ_MINE, { target: { expression, type }, fun: name });
        if (typeof fun === 'string' && names.length === 1) return entries;
        if (truthy(entries)) found.set(name, entries);
      }
      return found;
    },
  }),
  update: defineFunction({
    summary: 'Have the minions update their entries in the mine.',
    params: {
      tgt,
      tgt_type,
      clear: p.bool('Drop their other entries.').default(false),
      mine_functions: p.any('Functions to use in place of the configured ones.').default(null),
    },
    examples: ["salt-run mine.update '*'"],
    run: ({ tgt: expression, tgt_type: type, ...kwargs }, ctx) =>
      resultsOf(ctx, {
        target: { expression, type },
        fun: 'mine.update',
        arg: toWireArgs({ args: [], kwargs: dict(kwargs) }),
        timeout: ctx.opts.get('timeout'),
      }),
  }),
};
