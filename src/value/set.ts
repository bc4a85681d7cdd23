import { equal } from './compare.js';
import { DateTime } from './datetime.js';
import { repr } from './repr.js';
import { Dict, numberOf, Opaque, sequenceOf, type Value } from './value.js';

/** Python's `set`. It keeps the order of insertion, where Python's order is arbitrary. */
export class ValueSet extends Opaque implements Iterable<Value> {
  readonly typeName = 'set';
  readonly #members = new Dict();

  /** A list or mapping cannot be a member, and is a ValueError. */
  constructor(members: Iterable<Value> = []) {
    super();
    for (const member of members) this.add(member);
  }

  get size(): number {
    return this.#members.size;
  }

  has(member: Value): boolean {
    return this.#members.has(member);
  }

  add(member: Value): void {
    this.#members.set(member, null);
  }

  delete(member: Value): boolean {
    return this.#members.delete(member);
  }

  clear(): void {
    this.#members.clear();
  }

  [Symbol.iterator](): IterableIterator<Value> {
    return this.#members.keys();
  }

  union(other: Iterable<Value>): ValueSet {
    return new ValueSet([...this, ...other]);
  }

  intersection(other: Iterable<Value>): ValueSet {
    const theirs = new ValueSet(other);
    return new ValueSet([...this].filter((member) => theirs.has(member)));
  }

  difference(other: Iterable<Value>): ValueSet {
    const theirs = new ValueSet(other);
    return new ValueSet([...this].filter((member) => !theirs.has(member)));
  }

  symmetricDifference(other: Iterable<Value>): ValueSet {
    const theirs = new ValueSet(other);
    return this.difference(theirs).union(theirs.difference(this));
  }

  isSubsetOf(other: Iterable<Value>): boolean {
    return this.difference(other).size === 0;
  }

  repr(): string {
    return this.size === 0 ? 'set()' : `{${Array.from(this, repr).join(', ')}}`;
  }

  override truthy(): boolean {
    return this.size > 0;
  }

  override plain(): Value[] {
    return [...this];
  }

  override equals(other: Value): boolean {
    return this.compare(other) === 0;
  }

  /** Sets are ordered by inclusion, so the result is NaN when neither holds the other. */
  override compare(other: Value): number | undefined {
    if (!(other instanceof ValueSet)) return undefined;
    return this.isSubsetOf(other) || other.isSubsetOf(this) ? this.size - other.size : Number.NaN;
  }
}

/** Values of which no two are equal, in the order of insertion. Unlike a set, it takes lists and mappings too. */
export class DistinctValues {
  readonly items: Value[] = [];
  readonly #byHash = new Map<number, Value[]>();

  constructor(values: Iterable<Value> = []) {
    for (const value of values) this.add(value);
  }

  has(value: Value): boolean {
    return this.#byHash.get(hashOf(value))?.some((other) => equal(other, value)) ?? false;
  }

  add(value: Value): void {
    const hash = hashOf(value);
    const alike = this.#byHash.get(hash) ?? [];
    if (alike.some((other) => equal(other, value))) return;
    alike.push(value);
    this.#byHash.set(hash, alike);
    this.items.push(value);
  }
}

/** A number that is the same for values that are equal. */
function hashOf(value: Value, known?: Map<Value, number>): number {
  const items = sequenceOf(value);
  if (!items && !(value instanceof Dict)) return hashText(identifyingText(value));
  const seen = known ?? new Map<Value, number>();
  let hash = seen.get(value);
  if (hash !== undefined) return hash;
  // A hash is recorded before the items are read, since a list may contain itself.
  hash = 1;
  seen.set(value, hash);
  for (const item of items ?? []) hash = mix(hash, hashOf(item, seen));
  if (value instanceof Dict)
    for (const [key, item] of value) hash = (hash + mix(hashOf(key, seen), hashOf(item, seen))) | 0;
  seen.set(value, hash);
  return hash;
}

function identifyingText(value: Value): string {
  if (typeof value === 'string') return value;
  if (value instanceof Uint8Array) return value.join();
  if (!(value instanceof Opaque)) return String(Number(numberOf(value)));
  const text = value.str();
  return value instanceof DateTime || value.equals(text) ? text : '';
}

function hashText(text: string): number {
  let hash = 0;
  for (let at = 0; at < text.length; at++) hash = mix(hash, text.charCodeAt(at));
  return hash;
}

function mix(hash: number, next: number): number {
  const product = Math.imul(Math.imul(hash, 31) + next + 1, 0x9e3779b1);
  return product ^ (product >>> 15);
}
