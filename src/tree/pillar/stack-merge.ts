import { ValueError } from '../../core/errors.js';
import { repr } from '../../value/repr.js';
import { DistinctValues } from '../../value/set.js';
import { Dict, type Value } from '../../value/value.js';

/** The key that says how a mapping is merged. A list says so in a first item that has this key. */
const MARK = '__';
const STRATEGIES = ['merge-last', 'merge-first', 'remove', 'overwrite'] as const;

/** PillarStack's merge of a later mapping into an earlier one. Neither is changed. */
export function mergeStack(earlier: Dict, later: Dict): Dict {
  const strategy = strategyOf(later);
  if (strategy === 'overwrite') return mappingWithoutMarks(later);
  const merged = new Dict(earlier);
  for (const [key, value] of later) {
    if (key === MARK) continue;
    const present = merged.get(key);
    if (strategy === 'remove') merged.delete(key);
    else if (present === undefined) merged.set(key, withoutMarks(value));
    else
      merged.set(
        key,
        strategy === 'merge-first' ? mergeValues(withoutMarks(value), present) : mergeValues(present, value),
      );
  }
  return merged;
}

function mergeValues(earlier: Value, later: Value): Value {
  if (earlier instanceof Dict && later instanceof Dict) return mergeStack(earlier, later);
  return Array.isArray(earlier) && Array.isArray(later) ? mergeLists(earlier, later) : withoutMarks(later);
}

function mergeLists(earlier: readonly Value[], later: readonly Value[]): Value[] {
  const items = itemsOf(later);
  switch (strategyOf(later[0])) {
    case 'overwrite':
      return items;
    case 'merge-first':
      return [...items, ...earlier];
    case 'merge-last':
      return [...earlier, ...items];
    case 'remove': {
      const removed = new DistinctValues(items);
      return earlier.filter((item) => !removed.has(item));
    }
  }
}

function strategyOf(holder: Value | undefined): (typeof STRATEGIES)[number] {
  const named = holder instanceof Dict ? holder.get(MARK) : undefined;
  const strategy = named === undefined ? 'merge-last' : STRATEGIES.find((known) => known === named);
  if (!strategy)
    throw new ValueError(`Unknown strategy ${repr(named ?? null)}, should be one of ${STRATEGIES.join(', ')}`);
  return strategy;
}

function itemsOf(list: readonly Value[]): Value[] {
  return list.slice(list[0] instanceof Dict && list[0].has(MARK) ? 1 : 0);
}

function withoutMarks(value: Value): Value {
  if (value instanceof Dict) return mappingWithoutMarks(value);
  return Array.isArray(value) ? itemsOf(value) : value;
}

function mappingWithoutMarks(mapping: Dict): Dict {
  return new Dict([...mapping].filter(([key]) => key !== MARK).map(([key, item]) => [key, withoutMarks(item)]));
}
