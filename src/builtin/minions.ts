import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { Dict } from '../value/value.js';

export const wheel: FunctionTable = {
  connected: defineFunction({
    summary: 'List the minions that are connected, as the runner `manage.present` does.',
    params: {},
    run: async (_, ctx) => (await ctx.catalog.runners.get('manage.present')).run({ args: [], kwargs: new Dict() }, ctx),
  }),
};
