import { CommandError } from '../../core/errors.js';
import { type Args, p } from '../../plugin/params.js';
import { fnmatch } from '../../value/glob.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, truthy, type Value } from '../../value/value.js';

export const lookupTable = p.dict('The choices, under keys that may be globs');

export const filterParams = {
  merge: p.any('A mapping to merge over the choice').default(null),
  default: p.any('The key to choose when none matches').default('default'),
  base: p.any('The key of a mapping that the choice is merged over').default(null),
};

/** Chooses from a table by a grain's or pillar's value. As in Salt, `merge` changes the table's own entry. */
export function filterBy(table: Dict, selector: Value | undefined, options: Args<typeof filterParams>): Value {
  let choice = firstMatch(table, selector) ?? table.get(options.default) ?? null;
  const base = truthy(options.base) ? table.get(options.base) : undefined;
  if (choice === null) choice = base ?? null;
  else if (base instanceof Dict) {
    if (!(choice instanceof Dict)) {
      throw new CommandError('filter_by default and look-up values must both be dictionaries.');
    }
    choice = updateInPlace(deepCopy(base), choice);
  }
  return mergedOver(choice, options.merge);
}

export function mergedOver(choice: Value, merge: Value, mergeLists = false): Value {
  if (!truthy(merge)) return choice;
  if (!(merge instanceof Dict)) throw new CommandError('filter_by merge argument must be a dictionary.');
  if (choice === null) return merge;
  if (!(choice instanceof Dict)) throw new CommandError('filter_by can only merge over a dictionary.');
  return updateInPlace(choice, deepCopy(merge), { mergeLists });
}

function firstMatch(table: Dict, selector: Value = []): Value {
  for (const wanted of Array.isArray(selector) ? selector : [selector]) {
    const [, choice = null] = [...table].find(([key]) => fnmatch(str(wanted), str(key))) ?? [];
    if (choice !== null) return choice;
  }
  return null;
}
