import { defineFunction, type FunctionTable } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { compareParams } from './compare/params.js';

export const functions: FunctionTable = {
  compare: defineFunction({
    summary: "Render this minion's highstate under Salt and under Saltpan, and list what differs. Nothing is applied.",
    params: { ...compareParams, python: p.str("Salt's Python, if it is not found; only for salt-call").optional() },
    examples: ['salt-call migrate.compare', 'salt-call migrate.compare values=True --no-return-event'],
    run: async (request, ctx) => (await import('./compare-here.js')).compareHere(request, ctx),
  }),
};
