import { aggregatedEntries } from './aggregate.js';
import { DistinctValues } from './set.js';
import { Dict, deepCopy, type Value } from './value.js';

export interface UpdateOptions {
  /** Whether a list gains the new items instead of being replaced. */
  readonly mergeLists?: boolean;
}

export interface MergeOptions extends UpdateOptions {
  /** Salt's `smart`, `recurse`, `overwrite`, `aggregate`, `list` or `none`. Anything else recurses, as in Salt. */
  readonly strategy?: string;
}

/** Merges `update` into `dest` at every depth and returns `dest`, which afterwards shares values with `update`. */
export function updateInPlace(dest: Dict, update: Dict, options: UpdateOptions = {}): Dict {
  for (const [key, value] of update) {
    const present = dest.get(key);
    if (present instanceof Dict && value instanceof Dict) updateInPlace(present, value, options);
    else if (options.mergeLists && Array.isArray(present) && Array.isArray(value)) {
      const known = new DistinctValues(present);
      dest.set(key, [...present.map((item) => deepCopy(item)), ...value.filter((item) => !known.has(item))]);
    } else dest.set(key, value);
  }
  return dest;
}

/** A new mapping in which `b` wins over `a`. Neither is changed, and the result may share values with either. */
export function merge(a: Dict, b: Dict, { strategy, mergeLists }: MergeOptions = {}): Dict {
  switch (strategy) {
    case 'list':
      return new Dict(Array.from(a, ([key, value]) => [key, pairedWith(value, b.get(key))]));
    case 'aggregate':
      return deepCopy(a).update(aggregatedEntries(a, b));
    case 'overwrite':
      return deepCopy(a).update(b);
    default:
      return updateInPlace(deepCopy(a), b, { mergeLists: mergeLists && strategy !== 'none' });
  }
}

function pairedWith(value: Value, other: Value | undefined): Value {
  return other === undefined ? value : [value, other];
}
