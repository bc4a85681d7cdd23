import { ArgumentError } from '../../../core/errors.js';
import { expectInteger } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { checkItemCount } from '../../../languages/jinja/runtime/limits.js';
import { type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { LazyItems } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { type Dict, Tuple, truthy, type Value } from '../../../value/value.js';
import { unlessUndefined } from './serializers.js';

/** Python's `zip` and the parts of `itertools` that Salt offers as filters. */
export const COMBINATION_FILTERS: NativeTable<TemplateRun> = {
  combinations: choosing(
    'iterable r',
    (chosen, at, spare) => at > (chosen.at(-1) ?? -1) && at <= spare + chosen.length,
  ),
  combinations_with_replacement: choosing('iterable r', (chosen, at) => at >= (chosen.at(-1) ?? 0)),
  permutations: choosing('iterable r?', (chosen, at, spare) => spare >= 0 && !chosen.includes(at)),
  compress: unlessUndefined(
    pure('data selectors', (items, selectors) => {
      const keep = listOf(selectors);
      return new LazyItems(
        listOf(items).filter((_, at) => truthy(keep[at])),
        'compress',
      );
    }),
  ),
  product: unlessUndefined((_, lists, kwargs) => {
    const repeat = expectInteger(onlyKeyword(kwargs, 'repeat', 1));
    checkItemCount(repeat * lists.length);
    const pools = lists.map(listOf);
    return new LazyItems(
      selections(Array.from({ length: repeat }, () => pools).flat(), () => true),
      'product',
    );
  }),
  zip: unlessUndefined((_, lists, kwargs) => {
    const columns = lists.map(listOf);
    const lengths = columns.map(({ length }) => length);
    if (truthy(onlyKeyword(kwargs, 'strict', false)) && new Set(lengths).size > 1)
      throw new ArgumentError('got lists of different lengths');
    return rows(
      columns,
      lengths.reduce((a, b) => Math.min(a, b)),
      null,
    );
  }),
  zip_longest: unlessUndefined((_, lists, kwargs) => {
    const columns = lists.map(listOf);
    return rows(
      columns,
      columns.reduce((most, { length }) => Math.max(most, length), 0),
      onlyKeyword(kwargs, 'fillvalue', null),
    );
  }),
};

function onlyKeyword(kwargs: Dict | undefined, name: string, fallback: Value): Value {
  return pure(`${name}?`, (value = fallback) => value)(undefined, [], kwargs);
}

function rows(columns: readonly Value[][], length: number, fill: Value): LazyItems {
  checkItemCount(length * columns.length);
  const row = (at: number): Tuple =>
    new Tuple(columns.map((column) => (at < column.length ? (column[at] ?? null) : fill)));
  return new LazyItems(
    Array.from({ length }, (_, at) => row(at)),
    'zip',
  );
}

/** `spare` is how many more items there are than are wanted. */
function choosing(
  signature: string,
  allows: (chosen: readonly number[], at: number, spare: number) => boolean,
): Native<TemplateRun> {
  return unlessUndefined(
    pure(signature, (value, size = null) => {
      const items = listOf(value);
      const length = size === null ? items.length : expectInteger(size);
      if (length < 0) throw new ArgumentError('needs a size that is not negative');
      checkItemCount(length);
      const pools = Array.from({ length }, () => items);
      return new LazyItems(
        selections(pools, (chosen, at) => allows(chosen, at, items.length - length)),
        'itertools',
      );
    }),
  );
}

/** Every way to take one item from each pool, in order, whose positions `allows` accepts. */
function* selections(
  pools: readonly (readonly Value[])[],
  allows: (chosen: readonly number[], at: number) => boolean,
): Generator<Value> {
  if (pools.some((pool) => pool.length === 0)) return;
  let produced = 0;
  function* complete(chosen: readonly number[]): Generator<Value> {
    const pool = pools[chosen.length];
    if (pool) {
      for (const at of pool.keys()) if (allows(chosen, at)) yield* complete([...chosen, at]);
      return;
    }
    produced += chosen.length;
    checkItemCount(produced);
    yield new Tuple(chosen.map((at, slot) => pools[slot]?.[at] ?? null));
  }
  yield* complete([]);
}
