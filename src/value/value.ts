import { ValueError } from '../core/errors.js';
import { asBuffer } from '../core/text.js';

/**
 * Users' data, with Python's meaning. A `number` is always a safe integer, and a `bigint` is
 * always an integer outside that range: build one with `integer()`. A float is always a `Float`.
 */
export type Value = null | boolean | number | bigint | string | Float | Uint8Array | Value[] | Tuple | Dict | Opaque;

export class Float {
  constructor(readonly n: number) {}
}

export class Tuple {
  constructor(readonly items: readonly Value[]) {}
}

/** Any other Python object: a date, a set, or something that lives only inside a template. */
export abstract class Opaque {
  abstract readonly typeName: string;

  abstract repr(): string;

  str(): string {
    return this.repr();
  }

  truthy(): boolean {
    return true;
  }

  /** The data that stands for this object in YAML, JSON, a function's argument or a message. */
  plain(): Value {
    return this.str();
  }

  equals(other: Value): boolean {
    return this === other;
  }

  /** The result is negative, zero or positive, or undefined when the two have no order. */
  compare(_other: Value): number | undefined {
    return undefined;
  }
}

/** An ordered mapping with Python's key equality: `1`, `1.0` and `True` are one key, and `'1'` is another. */
export class Dict implements Iterable<[Value, Value]> {
  readonly #entries = new Map<Value, Value>();
  /** The stored key that each hash stands for. Keys that are text need no entry. */
  #storedKeys: Map<string, Value> | undefined;

  constructor(entries?: Iterable<readonly [Value, Value]>) {
    if (entries) for (const [key, value] of entries) this.set(key, value);
  }

  get size(): number {
    return this.#entries.size;
  }

  get(key: Value): Value | undefined {
    const stored = this.#stored(key);
    return stored === undefined ? undefined : this.#entries.get(stored);
  }

  has(key: Value): boolean {
    return this.get(key) !== undefined;
  }

  set(key: Value, value: Value): this {
    let stored = this.#stored(key);
    if (stored === undefined) {
      stored = key;
      this.#storedKeys ??= new Map();
      this.#storedKeys.set(hashKey(key), key);
    }
    this.#entries.set(stored, value);
    return this;
  }

  delete(key: Value): boolean {
    const stored = this.#stored(key);
    if (stored === undefined) return false;
    if (typeof stored !== 'string') this.#storedKeys?.delete(hashKey(key));
    return this.#entries.delete(stored);
  }

  clear(): void {
    this.#entries.clear();
    this.#storedKeys = undefined;
  }

  /** Sets each of the other's entries here, as Python's `dict.update` does. */
  update(other: Iterable<readonly [Value, Value]>): this {
    for (const [key, value] of other) this.set(key, value);
    return this;
  }

  keys(): IterableIterator<Value> {
    return this.#entries.keys();
  }

  values(): IterableIterator<Value> {
    return this.#entries.values();
  }

  [Symbol.iterator](): IterableIterator<[Value, Value]> {
    return this.#entries.entries();
  }

  #stored(key: Value): Value | undefined {
    if (typeof key === 'string') return key;
    const text = textOf(key);
    if (text !== undefined) return text;
    const hash = hashKey(key);
    return this.#storedKeys?.get(hash);
  }
}

/** What the YAML renderer builds. It differs only in that Salt writes it as YAML without sorting its keys. */
export class OrderedDict extends Dict {}

/** A mapping that yamlex's `!aggregate` has marked. */
export class AggregatedDict extends OrderedDict {}

/** The text that an object such as a template's markup is equal to. */
function textOf(key: Value): string | undefined {
  if (!(key instanceof Opaque)) return undefined;
  const text = key.str();
  return key.equals(text) ? text : undefined;
}

/** Text that is the same for exactly those keys that Python treats as equal. */
function hashKey(key: Value): string {
  if (typeof key === 'string') return JSON.stringify(key);
  if (key === null) return 'None';
  if (typeof key === 'boolean') return key ? '1' : '0';
  if (typeof key !== 'object') return String(key);
  if (key instanceof Float) return String(Number.isInteger(key.n) ? BigInt(key.n) : key.n);
  if (key instanceof Uint8Array) return `b${asBuffer(key).toString('hex')}`;
  if (key instanceof Tuple) return `(${key.items.map(hashKey).join()})`;
  if (key instanceof Opaque) return JSON.stringify(textOf(key)) ?? `<${JSON.stringify(key.repr())}>`;
  throw new ValueError(`unhashable type: '${typeName(key)}'`);
}

/** A Dict with text keys that the program itself names. Undefined fields are left out. */
export function dict(fields: Readonly<Record<string, Value | undefined>> = {}): Dict {
  const result = new Dict();
  for (const key of Object.keys(fields)) {
    const value = fields[key];
    if (value !== undefined) result.set(key, value);
  }
  return result;
}

/** An integer in its one valid form. */
export function integer(n: bigint): number | bigint {
  return n >= Number.MIN_SAFE_INTEGER && n <= Number.MAX_SAFE_INTEGER ? Number(n) : n;
}

/** The items of a list or tuple. */
export function sequenceOf(value: Value | undefined): readonly Value[] | undefined {
  if (Array.isArray(value)) return value;
  return value instanceof Tuple ? value.items : undefined;
}

/** The number that an int, float or bool stands for. */
export function numberOf(value: Value | undefined): number | bigint | undefined {
  if (typeof value === 'number' || typeof value === 'bigint') return value;
  if (typeof value === 'boolean') return Number(value);
  return value instanceof Float ? value.n : undefined;
}

/** Python's `bool()`. An absent value is false. */
export function truthy(value: Value | undefined): boolean {
  if (typeof value !== 'object' || value === null) return Boolean(value);
  if (value instanceof Dict) return value.size > 0;
  if (value instanceof Float) return value.n !== 0;
  if (value instanceof Tuple) return value.items.length > 0;
  if (value instanceof Opaque) return value.truthy();
  return value.length > 0;
}

/** The name of the value's Python type. */
export function typeName(value: Value): string {
  if (value === null) return 'NoneType';
  if (typeof value === 'string') return 'str';
  if (typeof value === 'boolean') return 'bool';
  if (typeof value !== 'object') return 'int';
  if (Array.isArray(value)) return 'list';
  if (value instanceof Dict) return 'dict';
  if (value instanceof Float) return 'float';
  if (value instanceof Tuple) return 'tuple';
  return value instanceof Opaque ? value.typeName : 'bytes';
}

/** A copy that shares no list or dict with the original. */
export function deepCopy(value: Dict): Dict;
export function deepCopy(value: Value): Value;
export function deepCopy(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => deepCopy(item));
  if (value instanceof Tuple) return new Tuple(value.items.map((item) => deepCopy(item)));
  if (!(value instanceof Dict)) return value;
  const copy = value instanceof OrderedDict ? emptyLike(value) : new Dict();
  for (const [key, item] of value) copy.set(key, deepCopy(item));
  return copy;
}

function emptyLike(value: OrderedDict): OrderedDict {
  return value instanceof AggregatedDict ? new AggregatedDict() : new OrderedDict();
}
