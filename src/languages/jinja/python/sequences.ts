import { RefusedError, ValueError } from '../../../core/errors.js';
import { asBuffer } from '../../../core/text.js';
import { compare, equal, includes } from '../../../value/compare.js';
import { repr } from '../../../value/repr.js';
import { ValueSet } from '../../../value/set.js';
import { characters } from '../../../value/strings.js';
import { Dict, sequenceOf, Tuple, typeName, type Value } from '../../../value/value.js';
import { checkItemCount, MAX_RANGE } from '../runtime/limits.js';
import { NativeFunction, TemplateObject, textLike, textOf, Undefined } from '../runtime/objects.js';
import { expectInteger, reject, wholeOf } from './expect.js';

export class Range extends TemplateObject {
  readonly typeName = 'range';

  constructor(
    readonly start: number,
    readonly stop: number,
    readonly step: number,
  ) {
    super();
    if (step === 0) throw new ValueError('range() arg 3 must not be zero');
    if (this.length() > MAX_RANGE) throw new RefusedError(`Range too big: the limit is ${MAX_RANGE} items`);
    if (![start, stop, step].every(Number.isSafeInteger))
      throw new RefusedError('a range must lie within 2**53 of zero');
  }

  override length(): number {
    return Math.max(0, Math.ceil((this.stop - this.start) / this.step));
  }

  override iterate(): number[] {
    return Array.from({ length: this.length() }, (_, at) => this.start + at * this.step);
  }

  override item(key: Value): Value | undefined {
    const at = position(key, this.length());
    return at === undefined ? undefined : this.start + at * this.step;
  }

  override attribute(name: string): Value | undefined {
    return name === 'start' || name === 'stop' || name === 'step' ? this[name] : undefined;
  }

  override equals(other: Value): boolean {
    return other instanceof Range && equal(this.iterate(), other.iterate());
  }

  override repr(): string {
    return `range(${this.start}, ${this.stop}${this.step === 1 ? '' : `, ${this.step}`})`;
  }

  override plain(): Value {
    return this.iterate();
  }
}

/** What a dict's `keys()`, `values()` and `items()` give. It follows later changes to the dict. */
export class DictView extends TemplateObject {
  readonly typeName: string;

  constructor(
    readonly owner: Dict,
    readonly part: 'keys' | 'values' | 'items',
  ) {
    super();
    this.typeName = `dict_${part}`;
  }

  override *iterate(): Iterable<Value> {
    const { owner, part } = this;
    const { size } = owner;
    for (const entry of owner) {
      yield part === 'items' ? new Tuple(entry) : entry[part === 'keys' ? 0 : 1];
      if (owner.size !== size) throw new ValueError('dictionary changed size during iteration');
    }
  }

  override length(): number {
    return this.owner.size;
  }

  override equals(other: Value): boolean {
    if (this.part === 'items' && other instanceof DictView)
      return other.part === 'items' && equal(this.owner, other.owner);
    return this.compare(other) === 0;
  }

  override compare(other: Value): number | undefined {
    const theirs = setOf(other);
    return theirs && setOf(this)?.compare(theirs);
  }

  override repr(): string {
    return `${this.typeName}(${repr(this.plain())})`;
  }

  override plain(): Value {
    return [...this.iterate()];
  }
}

/** A set, or a view of a dict that acts as one. */
export function setOf(value: Value): ValueSet | undefined {
  if (value instanceof DictView && value.part !== 'values') return new ValueSet(value.iterate());
  return value instanceof ValueSet ? value : undefined;
}

export function iterableOf(value: Value): Iterable<Value> | undefined {
  if (value instanceof Dict) return new DictView(value, 'keys').iterate();
  if (value instanceof Uint8Array || value instanceof ValueSet) return value;
  return sequenceOf(value) ?? textOf(value) ?? (value instanceof TemplateObject ? value.iterate?.() : undefined);
}

export function iterate(value: Value): Iterable<Value> {
  if (value instanceof NativeFunction) reject("'function' object is not iterable. Call the function, with ( )");
  return iterableOf(value) ?? reject(`'${typeName(value)}' object is not iterable`);
}

/** A new list of the value's items. */
export function listOf(value: Value): Value[] {
  if (Array.isArray(value)) return [...value];
  const items: Value[] = [];
  for (const item of iterate(value)) checkItemCount(items.push(item));
  return items;
}

function sizeOf(value: Value): number | undefined {
  if (value instanceof Dict || value instanceof ValueSet) return value.size;
  return indexable(value)?.length ?? (value instanceof TemplateObject ? value.length?.() : undefined);
}

export function lengthOf(value: Value): number {
  return sizeOf(value) ?? reject(`object of type '${typeName(value)}' has no len()`);
}

function indexable(value: Value): ArrayLike<Value> | undefined {
  const text = textOf(value);
  if (text !== undefined) return characters(text);
  return value instanceof Uint8Array ? value : sequenceOf(value);
}

/** Where an index, which counts from the end if it is negative, falls in a sequence. */
export function position(index: Value, length: number): number | undefined {
  const n = Number(wholeOf(index));
  const at = n < 0 ? n + length : n;
  return at >= 0 && at < length ? at : undefined;
}

/** Python's `owner[key]`, or undefined where that raises. */
export function elementOf(owner: Value, key: Value): Value | undefined {
  if (owner instanceof Dict) return Array.isArray(key) || key instanceof Dict ? undefined : owner.get(key);
  const items = indexable(owner);
  if (!items) return owner instanceof TemplateObject ? owner.item?.(key) : undefined;
  if (key instanceof Undefined && key.strict) key.fail();
  const item = items[position(key, items.length) ?? -1];
  return typeof item === 'string' ? textLike(owner, item) : item;
}

/** Python's `owner[start:stop:step]`. */
export function sliceOf(owner: Value, [first = null, last = null, stride = null]: readonly Value[]): Value {
  const items = owner instanceof Range ? owner.iterate() : indexable(owner);
  if (!items) return reject(`'${typeName(owner)}' object cannot be sliced`, owner);
  const step = stride === null ? 1 : expectInteger(stride);
  if (step === 0) throw new ValueError('slice step cannot be zero');
  const [low, high] = step > 0 ? [0, items.length] : [-1, items.length - 1];
  const clamp = (n: number): number => Math.min(high, Math.max(low, n < 0 ? n + items.length : n));
  const start = first === null ? (step > 0 ? low : high) : clamp(expectInteger(first));
  const stop = last === null ? (step > 0 ? high : low) : clamp(expectInteger(last));
  if (owner instanceof Range)
    return new Range(owner.start + start * owner.step, owner.start + stop * owner.step, owner.step * step);
  if (typeof items === 'string' && step === 1) return textLike(owner, items.slice(start, stop));
  const picked: Value[] = [];
  for (let at = start; step > 0 ? at < stop : at > stop; at += step) picked.push(items[at] ?? null);
  if (owner instanceof Tuple) return new Tuple(picked);
  if (owner instanceof Uint8Array) return Uint8Array.from(picked, Number);
  return Array.isArray(owner) ? picked : textLike(owner, picked.join(''));
}

/** Python's `item in container`. */
export function contains(container: Value, item: Value): boolean {
  if (Array.isArray(container)) return includes(container, item);
  if (container instanceof Dict || container instanceof ValueSet) return container.has(item);
  if (container instanceof DictView && container.part === 'keys') return container.owner.has(item);
  if (container instanceof Uint8Array && item instanceof Uint8Array)
    return asBuffer(container).includes(asBuffer(item));
  const text = textOf(container);
  if (text !== undefined) {
    return text.includes(
      textOf(item) ?? reject(`'in <string>' requires string as left operand, not ${typeName(item)}`, item),
    );
  }
  for (const member of iterableOf(container) ?? reject(`argument of type '${typeName(container)}' is not iterable`)) {
    if (equal(member, item)) return true;
  }
  return false;
}

/** Python's `sorted`, which is stable in both directions. */
export function sortedBy(items: readonly Value[], keyOf: (item: Value) => Value, reverse = false): Value[] {
  return items
    .map((item) => ({ item, key: keyOf(item) }))
    .sort((a, b) => (reverse ? compare(b.key, a.key) : compare(a.key, b.key)))
    .map(({ item }) => item);
}

/** The entries that Python's `dict(value)` reads: a mapping's, or a sequence of pairs. */
export function entriesOf(value: Value): [Value, Value][] {
  if (value instanceof Dict) return [...value];
  return listOf(value).map((pair, at) => {
    const [key = null, item = null, ...rest] = listOf(pair);
    if (rest.length === 0 && sizeOf(pair) !== 1 && sizeOf(pair) !== 0) return [key, item];
    throw new ValueError(`dictionary update sequence element #${at} is not a pair`);
  });
}
