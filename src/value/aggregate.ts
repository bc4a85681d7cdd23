import { DistinctValues } from './set.js';
import { AggregatedDict, Dict, OrderedDict, type Value } from './value.js';

/** A list that yamlex's `!aggregate` has marked. Its copies are marked too. */
class AggregatedList extends Array<Value> {}

/** Marks a value as one that joins another marked value. A single value becomes a list. */
export function aggregated(value: Value): Value {
  if (value instanceof Dict) return new AggregatedDict(value);
  return AggregatedList.from(Array.isArray(value) ? value : value === null ? [] : [value]);
}

/** Salt's `aggregate` merge: the later value wins, except where both are marked. The result may share parts of either. */
export function aggregate(earlier: Value | undefined, later: Value): Value {
  if (earlier instanceof AggregatedList && later instanceof AggregatedList) {
    const known = new DistinctValues(earlier);
    return earlier.concat(later.filter((item) => !known.has(item)));
  }
  if (!(earlier instanceof Dict && later instanceof Dict)) return later;
  const start =
    later instanceof AggregatedDict
      ? new AggregatedDict(earlier instanceof AggregatedDict ? earlier : [])
      : later instanceof OrderedDict
        ? new OrderedDict()
        : new Dict();
  return start.update(aggregatedEntries(earlier, later));
}

/** The entries of `later`, each merged with what `earlier` has under its key. */
export function aggregatedEntries(earlier: Dict, later: Dict): [Value, Value][] {
  return Array.from(later, ([key, value]) => [key, aggregate(earlier.get(key), value)]);
}
