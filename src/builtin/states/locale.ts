import { defineState, pending, type StateTable, settled, succeeded } from '../../plugin/state.js';
import { dict } from '../../value/value.js';
import { generateLocale, isAvailable, localeParam, setSystemLocale, systemLocale } from '../system/locales.js';

export const states: StateTable = {
  system: defineState({
    summary: "Make sure of the system's default `LANG`.",
    params: { name: localeParam },
    plan: ({ name }, ctx) => {
      if (systemLocale(ctx) === name) return settled(`System locale ${name} already set`);
      return pending(`System locale ${name} needs to be set`, dict(), async () => {
        await setSystemLocale(ctx, name);
        return succeeded(`Set system locale ${name}`, dict({ locale: name }));
      });
    },
  }),
  present: defineState({
    summary: 'Make sure that a locale has been generated.',
    params: { name: localeParam },
    plan: async ({ name }, ctx) => {
      if (await isAvailable(ctx, name)) return settled(`Locale ${name} is already present`);
      return pending(`Locale ${name} needs to be generated`, dict(), async () => {
        await generateLocale(ctx, name);
        return succeeded(`Generated locale ${name}`, dict({ locale: name }));
      });
    },
  }),
};
