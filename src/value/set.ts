import { repr } from './repr.js';
import { Dict, Opaque, type Value } from './value.js';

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
