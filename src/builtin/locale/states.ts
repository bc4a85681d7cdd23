import { explained, perform } from '../../plugin/perform.js';
import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { dict, truthy } from '../../value/value.js';
import { localeParam } from './locales.js';

export const states: StateTable = {
  system: defineState({
    summary: "Make sure of the system's default `LANG`.",
    params: { name: localeParam },
    plan: async ({ name }, ctx) => {
      if ((await ctx.call('locale.get_locale')) === name) return settled(`System locale ${name} already set`);
      return pending(`System locale ${name} needs to be set`, dict(), async () => {
        await explained('Failed to set system locale: ', perform(ctx, 'locale.set_locale', [name]));
        return succeeded(`Set system locale ${name}`, dict({ locale: name }));
      });
    },
  }),
  present: defineState({
    summary: 'Make sure that a locale has been generated.',
    params: { name: localeParam },
    plan: async ({ name }, ctx) => {
      if (truthy(await ctx.call('locale.avail', [name]))) return settled(`Locale ${name} is already present`);
      return pending(`Locale ${name} needs to be generated`, dict(), async () => {
        await explained(`Failed to generate locale ${name}: `, perform(ctx, 'locale.gen_locale', [name]));
        return succeeded(`Generated locale ${name}`, dict({ locale: name }));
      });
    },
  }),
};
