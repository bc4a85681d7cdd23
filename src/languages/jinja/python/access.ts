import type { Awaitable } from '../../../core/awaitable.js';
import { didYouMean } from '../../../core/suggest.js';
import { DateTime } from '../../../value/datetime.js';
import { repr } from '../../../value/repr.js';
import { ValueSet } from '../../../value/set.js';
import { strftime } from '../../../value/strftime.js';
import { Dict, Float, integer, Tuple, truthy, typeName, type Value } from '../../../value/value.js';
import { adviceOnKey, advised } from '../runtime/advice.js';
import { entryOf, type Native, type NativeTable, native } from '../runtime/native.js';
import { Markup, NativeFunction, TemplateObject, textOf, type Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';
import { DICT_METHODS, LIST_METHODS, SEQUENCE_METHODS, SET_METHODS, sortList } from './collection-methods.js';
import { expectText, reject } from './expect.js';
import { fractionOf } from './numbers.js';
import { bitLength } from './operators.js';
import { elementOf } from './sequences.js';
import { bytesMethod, markupMethod, STRING_METHODS } from './text-methods.js';

const INTEGER_METHODS: NativeTable<number | bigint, Value> = { bit_length: native('', bitLength) };

const FLOAT_METHODS: NativeTable<number, Value> = {
  is_integer: native('', (n) => Number.isInteger(n)),
  as_integer_ratio: native('', (n) =>
    Number.isFinite(n) ? new Tuple(fractionOf(n).map(integer)) : reject('the float has no ratio'),
  ),
};

const DATETIME_METHODS: NativeTable<DateTime, Value> = {
  isoformat: native('sep?', (time, sep = 'T') => time.isoformat(expectText(sep))),
  strftime: native('format', (time, format) => strftime(time.fields, expectText(format))),
};

/** A tuple whose items also have names. */
export class NamedTuple extends Tuple {
  constructor(readonly fields: Readonly<Record<string, Value>>) {
    super(Object.values(fields));
  }
}

function bound<Owner>(owner: Owner, name: string, method: Native<Owner, Value> | undefined): Value | undefined {
  return method && new NativeFunction(name, (_run, args, kwargs) => method(owner, args, kwargs));
}

function method<Owner>(owner: Owner, name: string, table: NativeTable<Owner, Value>): Value | undefined {
  return bound(owner, name, entryOf(table, name));
}

function sortMethod(list: Value[]): NativeFunction {
  const sort = native('key? reverse?', (run: TemplateRun, key = null, reverse = false) =>
    sortList(list, (item) => (key === null ? item : call(key, run, [item])), truthy(reverse)),
  );
  return new NativeFunction('sort', sort);
}

/** Python's `getattr`, over fixed tables: no property of a JavaScript object can be reached. */
export function ownAttribute(owner: Value, name: string): Value | undefined {
  if (owner instanceof Dict) return method(owner, name, DICT_METHODS);
  if (typeof owner === 'string') return method(owner, name, STRING_METHODS);
  if (Array.isArray(owner)) return name === 'sort' ? sortMethod(owner) : method(owner, name, LIST_METHODS);
  if (owner instanceof Markup) return bound(owner, name, markupMethod(name));
  if (owner instanceof TemplateObject) return owner.attribute?.(name);
  if (owner instanceof NamedTuple && Object.hasOwn(owner.fields, name)) return owner.fields[name];
  if (owner instanceof Tuple) return method(owner.items, name, SEQUENCE_METHODS);
  if (owner instanceof ValueSet) return method(owner, name, SET_METHODS);
  if (owner instanceof Uint8Array) return bound(owner, name, bytesMethod(name));
  if (owner instanceof Float) return method(owner.n, name, FLOAT_METHODS);
  if (owner instanceof DateTime) return entryOf({ ...owner.fields }, name) ?? method(owner, name, DATETIME_METHODS);
  return typeof owner === 'number' || typeof owner === 'bigint' ? method(owner, name, INTEGER_METHODS) : undefined;
}

/** `owner.name`: an attribute, or else an item. */
export function attributeOf(owner: Value, name: string): Value | undefined {
  const attribute = ownAttribute(owner, name);
  return attribute === undefined ? elementOf(owner, name) : attribute;
}

/** `owner[key]`: an item, or else an attribute. */
export function itemOf(owner: Value, key: Value): Value | undefined {
  const item = elementOf(owner, key);
  const name = textOf(key);
  return item === undefined && name !== undefined ? ownAttribute(owner, name) : item;
}

export function missingMember(owner: Value, key: Value, run: TemplateRun): Undefined {
  return run.undefined(() => {
    const subject = owner === null ? 'None' : `${typeName(owner)} object`;
    const name = textOf(key);
    if (name === undefined) return `${subject} has no element ${repr(key)}`;
    return advised(`'${subject}' has no attribute ${repr(name)}`, adviceOnMember(owner, name));
  });
}

function adviceOnMember(owner: Value, name: string): string {
  if (owner instanceof NativeFunction) return ' Call the function, with ( ).';
  if (owner === '' && entryOf(DICT_METHODS, name))
    return " A look-up such as pillar.get gives '' when it finds nothing; pass it the default {}.";
  return didYouMean(name, memberNames(owner)) || (owner instanceof Dict ? adviceOnKey(name) : '');
}

function memberNames(owner: Value): Iterable<string> {
  if (owner instanceof Dict)
    return [...[...owner.keys()].filter((key) => typeof key === 'string'), ...Object.keys(DICT_METHODS)];
  if (Array.isArray(owner)) return [...Object.keys(LIST_METHODS), 'sort'];
  if (textOf(owner) !== undefined) return Object.keys(STRING_METHODS);
  return (owner instanceof TemplateObject && owner.attributeNames?.()) || [];
}

export function call(target: Value, run: TemplateRun, args: readonly Value[], kwargs?: Dict): Awaitable<Value> {
  if (target instanceof TemplateObject && target.call) return target.call(run, args, kwargs);
  return reject(`'${typeName(target)}' object is not callable`);
}
