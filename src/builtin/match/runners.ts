import { storedData } from '../../client/fleet-calls.js';
import { wordsOf } from '../../languages/target/nodegroups.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { dict } from '../../value/value.js';

export const runners: FunctionTable = {
  compound_matches: defineFunction({
    summary: "Give a minion's ID under `res` if its stored data matches a compound target, and otherwise False.",
    params: { expr: p.str('The target, in which pillar is matched exactly'), minion_id: p.str('The minion') },
    examples: ["salt-run match.compound_matches 'G@role:web' web1"],
    run: async ({ expr, minion_id }, ctx) => {
      const expression = [`L@${minion_id}`, 'and', '(', ...wordsOf(expr), ')'];
      const matched = await storedData(ctx, 'grains', { expression, type: 'compound_pillar_exact' });
      return dict({ res: matched.has(minion_id) && minion_id });
    },
  }),
};
