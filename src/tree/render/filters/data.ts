import { ArgumentError, ValueError } from '../../../core/errors.js';
import { call, ownAttribute } from '../../../languages/jinja/python/access.js';
import { extend } from '../../../languages/jinja/python/collection-methods.js';
import { expectDict, expectInteger, expectReal, expectText, reject } from '../../../languages/jinja/python/expect.js';
import { add, divide } from '../../../languages/jinja/python/operators.js';
import {
  contains,
  DictView,
  entriesOf,
  iterableOf,
  iterate,
  lengthOf,
  listOf,
  Range,
  setOf,
  sortedBy,
} from '../../../languages/jinja/python/sequences.js';
import { checkItemCount } from '../../../languages/jinja/runtime/limits.js';
import { type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { textOf } from '../../../languages/jinja/runtime/objects.js';
import type { TemplateRun } from '../../../languages/jinja/runtime/run.js';
import { compare, equal, includes } from '../../../value/compare.js';
import { traverse } from '../../../value/lookup.js';
import { str } from '../../../value/repr.js';
import { DistinctValues, ValueSet } from '../../../value/set.js';
import { split } from '../../../value/strings.js';
import { Dict, dict, Float, OrderedDict, sequenceOf, truthy, typeName, type Value } from '../../../value/value.js';
import { toNumber } from './text.js';

const encodeDict = pure('data', (data) => encoded(expectDict(data)));
const encodeList = pure('data', (data) => encoded(listOf(data)));

/** Salt's filters for lists and mappings. */
export const DATA_FILTERS: NativeTable<TemplateRun> = {
  avg: pure('lst', (items) =>
    iterableOf(items) ? divide(listOf(items).reduce(add, 0), lengthOf(items)) : new Float(expectReal(items)),
  ),
  compare_dicts: pure('old new', (before, after) => compareDicts(expectDict(before), expectDict(after))),
  compare_lists: pure('old new', (before, after) => {
    const changes = dict({ new: lacking(after, before), old: lacking(before, after) });
    return new Dict([...changes].filter(([, items]) => truthy(items)));
  }),
  difference: setFilter('difference', lacking),
  exactly_n_true: pure(
    'iterable amount?',
    (items, amount = 1) => listOf(items).filter(truthy).length === expectInteger(amount),
  ),
  exactly_one_true: pure('iterable', (items) => listOf(items).filter(truthy).length === 1),
  flatten: pure('data levels? preserve_nulls?', (items, levels = null, keepNulls = false) =>
    flatten(items, levels === null ? Infinity : expectInteger(levels), truthy(keepNulls), []),
  ),
  from_entries: pure('entries', (entries) => new Dict(listOf(entries).flatMap(namedEntry))),
  intersect: setFilter('intersection', (a, b) => selectIn(a, b, true)),
  is_iter: pure('thing', isCollection),
  is_list: pure('value', (value) => Array.isArray(value)),
  json_decode_dict: encodeDict,
  json_decode_list: encodeList,
  json_encode_dict: encodeDict,
  json_encode_list: encodeList,
  max: extreme('max', 1),
  method_call: (run, [owner = null, name = null, ...args], kwargs) => {
    const method = ownAttribute(owner, expectText(name));
    return method === undefined ? null : call(method, run, args, kwargs);
  },
  min: extreme('min', -1),
  mysql_to_dict: pure('data key', (lines, key) => tableRows(listOf(lines).map(expectText), key)),
  sequence: pure('data', (value) =>
    sequenceOf(value) || value instanceof Dict || value instanceof ValueSet ? value : [value],
  ),
  sorted_ignorecase: pure('to_sort', (items) => sortedBy(listOf(items), (item) => expectText(item).toLowerCase())),
  substring_in_list: pure('string_to_search_for list_to_search', (text, items) =>
    listOf(items).some((item) => contains(item, text)),
  ),
  symmetric_difference: setFilter('symmetricDifference', (a, b) => [...lacking(a, b), ...lacking(b, a)]),
  to_entries: pure('data', (data) => {
    if (!(data instanceof Dict || Array.isArray(data))) return reject('Input data must be a dict or list', data);
    return Array.from<readonly [Value, Value], Value>(data instanceof Dict ? data : data.entries(), ([key, value]) =>
      dict({ key, value }),
    );
  }),
  traverse: pure('data key default? delimiter?', (data, key, fallback = null, delimiter = ':') => {
    const found = truthy(data) ? traverse(data, textOf(key) ?? key, expectText(delimiter)) : undefined;
    return found === undefined ? fallback : found;
  }),
  union: setFilter('union', (a, b) => listOf(add(a, b))),
  unique: pure('values', (items) => (isHashable(items) ? new ValueSet(iterate(items)) : distinct(listOf(items)))),
  set_dict_key_value: atKey((_, value) => value),
  append_dict_key_value: atKey((present, value) => changeList(present, 'append', [value])),
  extend_dict_key_value: atKey((present, value) => changeList(present, 'extend', value)),
  update_dict_key_value: atKey((present, value, emptyDict) => {
    const target = present ?? emptyDict();
    if (target instanceof Dict) return target.update(entriesOf(value));
    throw new ValueError(`The last key contains a ${typeName(target)}, which cannot update.`);
  }),
};

/** Salt gives a set for whatever Python could use as a key: text, tuples and generators. */
function isHashable(value: Value): boolean {
  return !(
    Array.isArray(value) ||
    value instanceof Dict ||
    value instanceof ValueSet ||
    (value instanceof DictView && setOf(value))
  );
}

function isCollection(value: Value): boolean {
  return textOf(value) === undefined && iterableOf(value) !== undefined;
}

function distinct(items: readonly Value[]): Value[] {
  return new DistinctValues(items).items;
}

/** The items that are in the other collection, or with `wanted` false those that are not. */
function selectIn(items: Value, other: Value, wanted: boolean): Value[] {
  const isScanned = sequenceOf(other) || other instanceof Range || (other instanceof DictView && other.part !== 'keys');
  const members = isScanned ? new DistinctValues(iterate(other)) : undefined;
  return listOf(items).filter((item) => (members?.has(item) ?? contains(other, item)) === wanted);
}

function lacking(items: Value, other: Value): Value[] {
  return selectIn(items, other, false);
}

function setFilter(
  operation: 'union' | 'intersection' | 'difference' | 'symmetricDifference',
  onLists: (a: Value, b: Value) => Value[],
): Native<unknown> {
  return pure('lst1 lst2', (a, b) =>
    isHashable(a) && isHashable(b) ? new ValueSet(iterate(a))[operation](iterate(b)) : distinct(onLists(a, b)),
  );
}

function extreme(name: string, sign: number): Native<unknown> {
  return pure('obj', (value) => {
    const items = listOf(value);
    if (items.length === 0) throw new ValueError(`${name}() arg is an empty sequence`);
    return items.reduce((best, item) => (sign * compare(item, best) > 0 ? item : best));
  });
}

function compareDicts(before: Dict, after: Dict): Dict {
  const changes = new Dict();
  for (const [key, value] of after) {
    const old = before.get(key);
    if (old === undefined || !equal(old, value))
      changes.set(key, dict({ old: old === undefined ? '' : old, new: value }));
  }
  for (const [key, old] of before) if (!after.has(key)) changes.set(key, dict({ new: '', old }));
  return changes;
}

function flatten(items: Value, levels: number, keepNulls: boolean, flat: Value[]): Value[] {
  for (const item of iterate(items)) {
    if (!keepNulls && includes([null, 'None', 'null'], item)) continue;
    if (levels >= 1 && isCollection(item)) flatten(item, levels - 1, keepNulls, flat);
    else checkItemCount(flat.push(item));
  }
  return flat;
}

function namedEntry(entry: Value): [Value, Value][] {
  const fields = new Dict(entriesOf(entry).map(([name, value]) => [str(name).toLowerCase(), value]));
  const key = [fields.get('key'), fields.get('name')].find(truthy);
  return key === undefined ? [] : [[key, fields.get('value') ?? null]];
}

/** Encodes all the text within a value as bytes. */
function encoded(value: Value): Value {
  if (value instanceof Dict) return new Dict(Array.from(value, ([key, item]) => [encoded(key), encoded(item)]));
  const text = textOf(value);
  return text === undefined ? (sequenceOf(value)?.map(encoded) ?? value) : Buffer.from(text);
}

/** Reads the table that the `mysql` command prints. */
function tableRows(lines: readonly string[], key: Value): Dict {
  const [headers = [], ...rows] = lines
    .filter((line) => line.includes('|') && !line.startsWith('+'))
    .map((line) =>
      line
        .split('|')
        .slice(1, -1)
        .map((cell) => cell.trim()),
    );
  if (rows.length > 0 && !includes(headers, key)) throw new ArgumentError(`found no column '${str(key)}'`);
  const records = rows.map((cells) => new Dict(headers.map((header, at) => [header, toNumber(cells[at] ?? '')])));
  return new Dict(records.map((record) => [record.get(key) ?? null, record]));
}

/** Changes the entry at a delimited path, making mappings along the way, and gives the whole mapping. */
function atKey(change: (present: Value, value: Value, emptyDict: () => Dict) => Value): Native<unknown> {
  return pure('in_dict keys value delimiter? ordered_dict?', (root, keys, value, delimiter = ':', ordered = false) => {
    const path = split(expectText(keys), expectText(delimiter));
    const last = path.pop() ?? '';
    const emptyDict = (): Dict => (truthy(ordered) ? new OrderedDict() : new Dict());
    let owner = expectDict(root);
    for (const key of path) {
      const present = owner.get(key);
      const inner = present instanceof Dict ? present : emptyDict();
      owner.set(key, inner);
      owner = inner;
    }
    owner.set(last, change(owner.get(last) ?? null, value, emptyDict));
    return root;
  });
}

function changeList(present: Value, verb: string, items: Value): Value {
  const list = present ?? [];
  if (!Array.isArray(list)) throw new ValueError(`The last key contains a ${typeName(list)}, which cannot ${verb}.`);
  extend(list, items);
  return list;
}
