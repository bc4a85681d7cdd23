import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { ArgumentError, ValueError } from '../../../core/errors.js';
import { equal } from '../../../value/compare.js';
import { repr } from '../../../value/repr.js';
import { ValueSet } from '../../../value/set.js';
import { Dict, OrderedDict, Tuple, type Value } from '../../../value/value.js';
import { checkItemCount } from '../runtime/limits.js';
import { type Native, type NativeTable, native } from '../runtime/native.js';
import { mapInTurn } from '../runtime/waiting.js';
import { expectInteger, reject } from './expect.js';
import { DictView, entriesOf, iterate, listOf, position, sortedBy } from './sequences.js';

/** A method that changes its owner and gives None. */
function action<Owner>(signature: string, act: (owner: Owner, ...args: Value[]) => unknown): Native<Owner, Value> {
  return native(signature, (owner, ...args) => {
    act(owner, ...args);
    return null;
  });
}

export const SEQUENCE_METHODS: NativeTable<readonly Value[], Value> = {
  count: native('value', (items, wanted) => items.filter((item) => equal(item, wanted)).length),
  index: native('value start? stop?', (items, wanted, start = 0, stop = items.length) => {
    const [from = 0, to = 0] = [start, stop].map(expectInteger).map((n) => (n < 0 ? n + items.length : n));
    return indexOf(items, wanted, from, to);
  }),
};

function indexOf(items: readonly Value[], wanted: Value, from = 0, to = items.length): number {
  const found = items.findIndex((item, at) => at >= from && at < to && equal(item, wanted));
  return found === -1 ? reject(`${repr(wanted)} is not in list`) : found;
}

export function extend(list: Value[], more: Value): void {
  const items = listOf(more);
  checkItemCount(list.length + items.length);
  for (const item of items) list.push(item);
}

export const LIST_METHODS: NativeTable<Value[], Value> = {
  ...SEQUENCE_METHODS,
  append: action('object', (list, item) => checkItemCount(list.push(item))),
  clear: action('', (list) => list.splice(0)),
  copy: native('', (list) => [...list]),
  extend: action('iterable', extend),
  insert: action('index object', (list, at, item) => list.splice(expectInteger(at), 0, item)),
  pop: native('index?', (list, index = -1) => {
    const at = position(expectInteger(index), list.length);
    if (at === undefined) throw new ValueError(list.length > 0 ? 'pop index out of range' : 'pop from empty list');
    return list.splice(at, 1)[0] ?? null;
  }),
  remove: action('value', (list, item) => list.splice(indexOf(list, item), 1)),
  reverse: action('', (list) => list.reverse()),
};

/** `list.sort` stands apart from the other methods, since its key is a function that may have to wait. */
export function sortList(list: Value[], keyOf: (item: Value) => Awaitable<Value>, reverse: boolean): Awaitable<null> {
  const items = [...list];
  return andThen(mapInTurn(items, keyOf), (keys) => {
    const order = sortedBy([...items.keys()], (at) => keys[Number(at)] ?? null, reverse);
    for (const [to, from] of order.entries()) list[to] = items[Number(from)] ?? null;
    return null;
  });
}

/** Adds what the arguments of Python's `dict()` describe. */
export function fillDict(target: Dict, [source, ...surplus]: readonly Value[], kwargs?: Dict): Dict {
  if (surplus.length > 0) throw new ArgumentError(`expected at most 1 argument, got ${surplus.length + 1}`);
  return target.update(source === undefined ? [] : entriesOf(source)).update(kwargs ?? []);
}

export const fromkeys: Native<unknown, Value> = native(
  'iterable value?',
  (_, keys, value = null) => new Dict(listOf(keys).map((key) => [key, value])),
);

export const DICT_METHODS: NativeTable<Dict, Value> = {
  clear: action('', (owner) => owner.clear()),
  copy: native('', (owner) => (owner instanceof OrderedDict ? new OrderedDict(owner) : new Dict(owner))),
  fromkeys,
  get: native('key default?', (owner, key, fallback = null) => {
    const value = owner.get(key);
    return value === undefined ? fallback : value;
  }),
  items: native('', (owner) => new DictView(owner, 'items')),
  keys: native('', (owner) => new DictView(owner, 'keys')),
  values: native('', (owner) => new DictView(owner, 'values')),
  pop: native('key default?', (owner, key, fallback?: Value) => {
    const value = owner.has(key) ? owner.get(key) : fallback;
    owner.delete(key);
    return value === undefined ? reject(`there is no key ${repr(key)} to pop`) : value;
  }),
  popitem: native('', (owner) => {
    const entry = [...owner].at(-1) ?? reject('popitem(): dictionary is empty');
    owner.delete(entry[0]);
    return new Tuple(entry);
  }),
  setdefault: native('key default?', (owner, key, fallback = null) => {
    if (!owner.has(key)) owner.set(key, fallback);
    return owner.get(key) ?? null;
  }),
  update: (owner, args, kwargs) => {
    fillDict(owner, args, kwargs);
    return null;
  },
};

type SetOperation = 'union' | 'intersection' | 'difference' | 'symmetricDifference';

function combined(owner: ValueSet, operation: SetOperation, others: readonly Value[]): ValueSet {
  return others.reduce<ValueSet>((result, other) => result[operation](iterate(other)), new ValueSet(owner));
}

const combining =
  (operation: SetOperation): Native<ValueSet, Value> =>
  (owner, others) =>
    combined(owner, operation, others);

const updating =
  (operation: SetOperation): Native<ValueSet, Value> =>
  (owner, others) => {
    const result = combined(owner, operation, others);
    owner.clear();
    for (const member of result) owner.add(member);
    return null;
  };

export const SET_METHODS: NativeTable<ValueSet, Value> = {
  add: action('element', (owner, member) => owner.add(member)),
  clear: action('', (owner) => owner.clear()),
  copy: native('', (owner) => new ValueSet(owner)),
  difference: combining('difference'),
  difference_update: updating('difference'),
  discard: action('element', (owner, member) => owner.delete(member)),
  intersection: combining('intersection'),
  intersection_update: updating('intersection'),
  isdisjoint: native('other', (owner, other) => owner.intersection(iterate(other)).size === 0),
  issubset: native('other', (owner, other) => owner.isSubsetOf(iterate(other))),
  issuperset: native('other', (owner, other) => new ValueSet(iterate(other)).isSubsetOf(owner)),
  pop: native('', (owner) => {
    const [member] = owner;
    if (member === undefined) throw new ValueError('pop from an empty set');
    owner.delete(member);
    return member;
  }),
  remove: action('element', (owner, member) => owner.delete(member) || reject(`${repr(member)} is not in the set`)),
  symmetric_difference: combining('symmetricDifference'),
  symmetric_difference_update: updating('symmetricDifference'),
  union: combining('union'),
  update: updating('union'),
};
