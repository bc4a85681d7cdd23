import { ArgumentError } from '../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { delimiter } from '../../plugin/key-path.js';
import { p } from '../../plugin/params.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { sequenceOf } from '../../value/value.js';
import { filterParams, mergedOver } from './filter-by.js';

const tgt = p.any('The target');
const minion_id = p.str("An ID to use in place of this minion's").optional();
const choosing = { tgt_type: p.str('The kind of target').default('compound'), minion_id };
const merging = {
  merge: filterParams.merge,
  merge_lists: p.bool('Add to lists instead of replacing them').default(false),
};

function matcher(
  type: string,
  option: { minion_id: typeof minion_id } | { delimiter: typeof delimiter } | Record<never, never>,
): FunctionSpec {
  return defineFunction({
    summary: `Say whether a ${type} target selects this minion.`,
    params: { tgt, ...option },
    run: ({ tgt: target, ...options }, ctx) => matchesSelf(ctx, target, type, options),
  });
}

export const functions: FunctionTable = {
  compound: { ...matcher('compound', { minion_id }), examples: ["salt '*' match.compound 'web* and G@os:Debian'"] },
  glob: matcher('glob', { minion_id }),
  list: matcher('list', { minion_id }),
  pcre: matcher('pcre', { minion_id }),
  grain: matcher('grain', { delimiter }),
  grain_pcre: matcher('grain_pcre', { delimiter }),
  pillar: matcher('pillar', { delimiter }),
  pillar_pcre: matcher('pillar_pcre', { delimiter }),
  ipcidr: matcher('ipcidr', {}),
  filter_by: defineFunction({
    summary: 'Choose the first entry of a table whose key, as a target, selects this minion.',
    params: {
      lookup: p.dict('The choices, by target'),
      ...choosing,
      ...merging,
      default: filterParams.default,
    },
    run: (a, ctx) => {
      const entry = [...a.lookup].find(([target]) => matchesSelf(ctx, target, a.tgt_type, a));
      return entry ? mergedOver(entry[1], a.merge, a.merge_lists) : (a.lookup.get(a.default) ?? null);
    },
  }),
  search_by: defineFunction({
    summary: 'List the keys of a table whose targets select this minion, or give None.',
    params: { lookup: p.dict('A list of targets under each key'), ...choosing },
    run: (a, ctx) => {
      const keys = [...a.lookup].flatMap(([key, targets]) =>
        (sequenceOf(targets) ?? [targets]).filter((target) => matchesSelf(ctx, target, a.tgt_type, a)).map(() => key),
      );
      return keys.length > 0 ? keys : null;
    },
  }),
  ifelse: defineFunction({
    summary: 'Give the value after the first target that selects this minion, or else the last argument.',
    params: {
      args: p.rest('Pairs of a target (or a truth value) and a value, then a default'),
      ...choosing,
      ...merging,
    },
    run: (a, ctx) => {
      if (a.args.length % 2 === 0) throw new ArgumentError('The ifelse function must have an odd number of arguments!');
      for (let at = 0; at + 1 < a.args.length; at += 2) {
        const [test = null, value = null] = a.args.slice(at);
        if (typeof test === 'boolean' ? test : matchesSelf(ctx, test, a.tgt_type, a))
          return mergedOver(value, a.merge, a.merge_lists);
      }
      return a.args.at(-1) ?? null;
    },
  }),
};
