import { gatherFromAll } from '../client/fleet-calls.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { Dict } from '../value/value.js';
import { manuals } from './sys.js';

export const runners: FunctionTable = {
  runner: defineFunction({
    summary: 'Give the documentation of every runner.',
    params: {},
    run: (_, ctx) => manuals(ctx.catalog.runners, []),
  }),
  wheel: defineFunction({
    summary: 'Give the documentation of every wheel function.',
    params: {},
    run: (_, ctx) => manuals(ctx.catalog.wheel, []),
  }),
  execution: defineFunction({
    summary: 'Give the documentation of every function that any minion has.',
    params: {},
    run: async (_, ctx) => {
      const docs = new Dict();
      for (const { value } of (await gatherFromAll(ctx, 'sys.doc')).returns)
        if (value instanceof Dict) docs.update(value);
      return new Outcome(docs, Number(docs.size === 0));
    },
  }),
};
