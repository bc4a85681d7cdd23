import { Dict, OrderedDict, Tuple, type Value } from './value.js';

/** A Dict whose values are made from those of another when they are first read. The other must never change. */
export class LazyDict extends Dict {
  /** While there is a source, the entries of this Dict are only those that have been read. */
  #source: Dict | undefined;

  constructor(
    source: Dict,
    private readonly make: (stored: Value) => Value,
  ) {
    super();
    this.#source = source;
  }

  override get size(): number {
    return this.#source?.size ?? super.size;
  }

  override get(key: Value): Value | undefined {
    const known = super.get(key);
    const stored = known === undefined ? this.#source?.get(key) : undefined;
    if (stored === undefined) return known;
    const made = this.make(stored);
    if (made !== stored) super.set(key, made);
    return made;
  }

  override has(key: Value): boolean {
    return this.#source?.has(key) ?? super.has(key);
  }

  override set(key: Value, value: Value): this {
    this.#fill();
    return super.set(key, value);
  }

  override delete(key: Value): boolean {
    this.#fill();
    return super.delete(key);
  }

  override clear(): void {
    this.#source = undefined;
    super.clear();
  }

  override keys(): IterableIterator<Value> {
    return this.#source?.keys() ?? super.keys();
  }

  override values(): IterableIterator<Value> {
    this.#fill();
    return super.values();
  }

  override [Symbol.iterator](): IterableIterator<[Value, Value]> {
    this.#fill();
    return super[Symbol.iterator]();
  }

  #fill(): void {
    if (!this.#source) return;
    const entries = Array.from(this.#source.keys(), (key) => [key, this.get(key) ?? null] as const);
    this.clear();
    for (const [key, value] of entries) super.set(key, value);
  }
}

/** Acts as `deepCopy` does, but copies only the parts that are read. The original must never change. */
export function lazyCopy(value: Dict): Dict;
export function lazyCopy(value: Value): Value;
export function lazyCopy(value: Value): Value {
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map((item) => lazyCopy(item));
  if (value instanceof Tuple) return new Tuple(value.items.map((item) => lazyCopy(item)));
  // A tree's JavaScript can write to bytes.
  if (value instanceof Uint8Array) return Buffer.from(value);
  if (value instanceof OrderedDict) return new OrderedDict(new LazyDict(value, lazyCopy));
  return value instanceof Dict ? new LazyDict(value, lazyCopy) : value;
}
