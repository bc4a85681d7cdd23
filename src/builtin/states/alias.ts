import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { dict } from '../../value/value.js';
import { aliasParams, MailAliases } from '../system/mail-aliases.js';

export const states: StateTable = {
  present: defineState({
    summary: 'Make sure that a mail alias has this target.',
    params: aliasParams,
    plan: ({ name, target }, ctx, { chunk }) => {
      const shown = str(chunk.get('target') ?? target);
      const aliases = new MailAliases(ctx);
      if (aliases.targets.get(name) === target) return settled(`Alias ${name} already present`);
      return pending(`Alias ${name} -> ${shown} is set to be added`, dict(), async () => {
        await aliases.set(name, target);
        return succeeded(`Set email alias ${name} -> ${shown}`, dict({ alias: name }));
      });
    },
  }),
  absent: defineState({
    summary: 'Make sure that a mail alias does not exist.',
    params: { name: aliasParams.name },
    plan: ({ name }, ctx) => {
      const aliases = new MailAliases(ctx);
      if (!aliases.targets.has(name)) return settled(`Alias ${name} already absent`);
      return pending(`Alias ${name} is set to be removed`, dict(), async () => {
        await aliases.set(name, undefined);
        return succeeded(`Removed alias ${name}`, dict({ alias: name }));
      });
    },
  }),
};
