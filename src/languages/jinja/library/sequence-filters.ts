import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ArgumentError, ValueError } from '../../../core/errors.js';
import { equal } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { reverseText } from '../../../value/strings.js';
import { joinText, toText } from '../../../value/text-limit.js';
import { type Dict, type Tuple, truthy, type Value } from '../../../value/value.js';
import { itemOf, missingMember, NamedTuple } from '../python/access.js';
import { expectDict, expectInteger, reject } from '../python/expect.js';
import { add } from '../python/operators.js';
import { DictView, iterate, lengthOf, listOf, sortedBy } from '../python/sequences.js';
import { checkItemCount } from '../runtime/limits.js';
import { type Native, type NativeTable, native, pure } from '../runtime/native.js';
import { escapeHtml, LazyItems, Markup, textLike, textOf, Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';
import { mapInTurn } from '../runtime/waiting.js';

const length = pure('obj', lengthOf);

/** Jinja's filters for lists and mappings. Salt replaces its `min`, `max` and `unique`. */
export const SEQUENCE_FILTERS: NativeTable<TemplateRun> = {
  batch: pure(
    'value linecount fill_with?',
    (items, size, fill = null) => new LazyItems(batches(items, expectInteger(size), fill)),
  ),
  count: length,
  dictsort: pure(
    'value case_sensitive? by? reverse?',
    (mapping, caseSensitive = false, by = 'key', reverse = false) => {
      if (by !== 'key' && by !== 'value') throw new ValueError('You can only sort by either "key" or "value"');
      const fold = caseFolder(caseSensitive);
      const pairs = listOf(new DictView(expectDict(mapping), 'items'));
      return sortedBy(pairs, (pair) => fold(itemOf(pair, by === 'key' ? 0 : 1) ?? null), truthy(reverse));
    },
  ),
  first: native('seq', (run, items) => {
    const [first] = iterate(items);
    return first === undefined ? run.undefined(() => 'No first item, sequence was empty.') : first;
  }),
  groupby: native(
    'value attribute default? case_sensitive?',
    (run, items, attribute, fallback = null, caseSensitive = false) =>
      groups(listOf(items), getter(run, attribute, fallback), caseFolder(caseSensitive)),
  ),
  items: pure(
    'value',
    (mapping) =>
      new LazyItems(mapping instanceof Undefined ? [] : new DictView(expectDict(mapping), 'items').iterate()),
  ),
  join: native('value d? attribute?', (run, value, separator = '', attribute = null) => {
    const items = listOf(value).map(getter(run, attribute));
    const escapes = run.autoescape && [separator, ...items].some((item) => item instanceof Markup);
    return escapes
      ? new Markup(joinText(items.map(escapeHtml), escapeHtml(separator)))
      : joinText(items.map(toText), str(separator));
  }),
  last: native('seq', (run, items) => {
    const last = listOf(items).at(-1);
    return last === undefined ? run.undefined(() => 'No last item, sequence was empty.') : last;
  }),
  length,
  list: pure('value', listOf),
  map,
  random: native('seq', (run, value) => {
    const items = listOf(value);
    const chosen = items[Math.floor(Math.random() * items.length)];
    return chosen === undefined ? run.undefined(() => 'No random item, sequence was empty.') : chosen;
  }),
  reject: selecting(false, false),
  rejectattr: selecting(false, true),
  reverse: pure('value', (value) => {
    const text = textOf(value);
    if (text !== undefined) return textLike(value, reverseText(text));
    const reversed = listOf(value).reverse();
    return value instanceof LazyItems ? reversed : new LazyItems(reversed, 'list_reverseiterator');
  }),
  select: selecting(true, false),
  selectattr: selecting(true, true),
  slice: pure(
    'value slices fill_with?',
    (items, count, fill = null) => new LazyItems(columns(listOf(items), expectInteger(count), fill)),
  ),
  sort: native(
    'value reverse? case_sensitive? attribute?',
    (run, items, reverse = false, caseSensitive = false, attribute = null) => {
      const getters = (textOf(attribute)?.split(',') ?? [attribute]).map((path) => getter(run, path));
      const fold = caseFolder(caseSensitive);
      return sortedBy(listOf(items), (item) => getters.map((get) => fold(get(item))), truthy(reverse));
    },
  ),
  sum: native('iterable attribute? start?', (run, items, attribute = null, start = 0) =>
    listOf(items).map(getter(run, attribute)).reduce(add, start),
  ),
};

function caseFolder(caseSensitive: Value): (value: Value) => Value {
  return truthy(caseSensitive) ? (value) => value : (value) => textOf(value)?.toLowerCase() ?? value;
}

/** Reads a dotted path, such as `address.0.city`, from an item. */
function getter(run: TemplateRun, attribute: Value, fallback: Value = null): (item: Value) => Value {
  const parts = textOf(attribute)
    ?.split('.')
    .map((part) => (/^\d{1,15}$/.test(part) ? Number(part) : part));
  const path = parts ?? (attribute === null ? [] : [attribute]);
  return (item) =>
    path.reduce<Value>((owner, key) => {
      const found = itemOf(owner, key);
      if (found !== undefined) return found;
      return fallback ?? missingMember(owner, key, run);
    }, item);
}

function* mapped(items: Value, convert: (item: Value) => Value): Generator<Value> {
  if (truthy(items)) for (const item of iterate(items)) yield convert(item);
}

function map(run: TemplateRun, [items = null, name, ...args]: readonly Value[], kwargs?: Dict): Awaitable<Value> {
  if (name === undefined) {
    const byAttribute = pure(
      'attribute default?',
      (attribute, fallback = null) => new LazyItems(mapped(items, getter(run, attribute, fallback))),
    );
    if (!kwargs?.has('attribute')) throw new ArgumentError('requires a filter argument');
    return byAttribute(run, [], kwargs);
  }
  // A filter may have to wait, which an iterator cannot, so this form does its work at once.
  const results = andThen(run.find('filter', str(name)), (filter) =>
    mapInTurn(truthy(items) ? listOf(items) : [], (item) => filter(run, [item, ...args], kwargs)),
  );
  return andThen(results, (ready) => new LazyItems(ready));
}

function selecting(keep: boolean, byAttribute: boolean): Native<TemplateRun> {
  return (run, [items = null, ...rest], kwargs) => {
    const [attribute, name, ...args] = byAttribute ? rest : [null, ...rest];
    if (attribute === undefined) throw new ArgumentError('is missing the name of the attribute');
    const get = getter(run, attribute);
    function* select(test: Native<TemplateRun> | undefined): Generator<Value> {
      for (const item of mapped(items, (each) => each)) {
        const passed = test ? test(run, [get(item), ...args], kwargs) : get(item);
        if (truthy(passed instanceof Promise ? reject('a test that waits cannot select items') : passed) === keep)
          yield item;
      }
    }
    // An iterator cannot wait, so such a test sees all the items at once.
    const selectNow = (test: Native<TemplateRun>): Awaitable<Value[]> => {
      const all = truthy(items) ? listOf(items) : [];
      const verdicts = mapInTurn(all, (item) => test(run, [get(item), ...args], kwargs));
      return andThen(verdicts, (ready) => all.filter((_, at) => truthy(ready[at] ?? null) === keep));
    };
    return andThen(name === undefined ? undefined : run.find('test', str(name)), (test) =>
      test && 'waits' in test ? andThen(selectNow(test), (ready) => new LazyItems(ready)) : new LazyItems(select(test)),
    );
  };
}

function groups(items: readonly Value[], get: (item: Value) => Value, fold: (key: Value) => Value): Tuple[] {
  const found: { grouper: Value; list: Value[] }[] = [];
  for (const item of sortedBy(items, (each) => fold(get(each)))) {
    const latest = found.at(-1);
    if (latest && equal(fold(latest.grouper), fold(get(item)))) latest.list.push(item);
    else found.push({ grouper: get(item), list: [item] });
  }
  return found.map((group) => new NamedTuple(group));
}

function* batches(items: Value, size: number, fill: Value): Generator<Value> {
  let batch: Value[] = [];
  for (const item of iterate(items)) {
    if (batch.length === size) {
      yield batch;
      batch = [];
    }
    batch.push(item);
  }
  if (batch.length === 0) return;
  while (fill !== null && batch.length < size) checkItemCount(batch.push(fill));
  yield batch;
}

function* columns(items: readonly Value[], count: number, fill: Value): Generator<Value> {
  if (count === 0) throw new ValueError('division by zero');
  checkItemCount(count);
  const [size, longer] = [Math.floor(items.length / count), items.length % count];
  for (let at = 0; at < count; at++) {
    const start = at * size + Math.min(at, longer);
    const column = items.slice(start, start + size + Number(at < longer));
    yield fill !== null && at >= longer ? [...column, fill] : column;
  }
}
