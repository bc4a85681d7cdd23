import { perform } from '../../plugin/perform.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { dict, truthy } from '../../value/value.js';
import { aliasParams } from './mail-aliases.js';

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a mail alias has this target.',
    params: aliasParams,
    plan: async ({ name, target }, ctx, { chunk }) => {
      const shown = str(chunk.get('target') ?? target);
      if (truthy(await ctx.call('aliases.has_target', [name, target]))) return settled(`Alias ${name} already present`);
      return pending(`Alias ${name} -> ${shown} is set to be added`, dict(), async () => {
        await perform(ctx, 'aliases.set_target', [name, target]);
        return succeeded(`Set email alias ${name} -> ${shown}`, dict({ alias: name }));
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a mail alias does not exist.',
    params: { name: aliasParams.name },
    plan: async ({ name }, ctx) => {
      if (!truthy(await ctx.call('aliases.get_target', [name]))) return settled(`Alias ${name} already absent`);
      return pending(`Alias ${name} is set to be removed`, dict(), async () => {
        await perform(ctx, 'aliases.rm_alias', [name]);
        return succeeded(`Removed alias ${name}`, dict({ alias: name }));
      });
    },
  }),
};
