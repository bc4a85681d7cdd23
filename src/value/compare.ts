import { ValueError } from '../core/errors.js';
import { Dict, numberOf, Opaque, Tuple, typeName, type Value } from './value.js';

/** Python's `==`. */
export function equal(a: Value, b: Value): boolean {
  if (a instanceof Opaque) return a.equals(b);
  if (b instanceof Opaque) return b.equals(a);
  if (typeof a === 'string' || a === null) return a === b;
  if (Array.isArray(a)) return Array.isArray(b) && equalItems(a, b);
  if (a instanceof Tuple) return b instanceof Tuple && equalItems(a.items, b.items);
  if (a instanceof Dict) return b instanceof Dict && equalEntries(a, b);
  if (a instanceof Uint8Array) return b instanceof Uint8Array && Buffer.compare(a, b) === 0;
  return compareNumbers(a, b) === 0;
}

function equalItems(a: readonly Value[], b: readonly Value[]): boolean {
  return a === b || (a.length === b.length && a.every((item, at) => equal(item, b[at] ?? null)));
}

function equalEntries(a: Dict, b: Dict): boolean {
  if (a === b) return true;
  if (a.size !== b.size) return false;
  for (const [key, value] of a) {
    const other = b.get(key);
    if (other === undefined || !equal(value, other)) return false;
  }
  return true;
}

/** Python's `in` for a list. */
export function includes(items: readonly Value[], wanted: Value): boolean {
  if (typeof wanted === 'object' || typeof wanted === 'boolean') return items.some((item) => equal(item, wanted));
  // Templates ask this in loops. Text or an integer can equal another of its type only by being the same.
  for (const item of items) if (typeof item === typeof wanted ? item === wanted : equal(item, wanted)) return true;
  return false;
}

/** Python's ordering: negative, zero or positive, or NaN when either is NaN. Types with no order are an error. */
export function compare(a: Value, b: Value): number {
  const order = tryCompare(a, b);
  if (order !== undefined) return order;
  throw new ValueError(`'<' not supported between instances of '${typeName(a)}' and '${typeName(b)}'`);
}

function tryCompare(a: Value, b: Value): number | undefined {
  if (typeof a === 'string' && typeof b === 'string') return compareText(a, b);
  if (a instanceof Opaque) return a.compare(b);
  if (b instanceof Opaque) {
    const reversed = b.compare(a);
    return reversed === undefined ? undefined : -reversed;
  }
  if (Array.isArray(a) && Array.isArray(b)) return compareItems(a, b);
  if (a instanceof Tuple && b instanceof Tuple) return compareItems(a.items, b.items);
  if (a instanceof Uint8Array && b instanceof Uint8Array) return Buffer.compare(a, b);
  return compareNumbers(a, b);
}

function compareNumbers(a: Value, b: Value): number | undefined {
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x === undefined || y === undefined) return undefined;
  if (x < y) return -1;
  if (x > y) return 1;
  return x <= y ? 0 : Number.NaN;
}

function compareItems(a: readonly Value[], b: readonly Value[]): number {
  for (const [at, item] of a.entries()) {
    const other = b[at];
    if (other === undefined) break;
    if (!equal(item, other)) return compare(item, other);
  }
  return a.length - b.length;
}

/** Orders by code point, as Python does; JavaScript's `<` orders by UTF-16 unit. */
export function compareText(a: string, b: string): number {
  const shared = Math.min(a.length, b.length);
  for (let at = 0; at < shared; at++) {
    if (a.charCodeAt(at) !== b.charCodeAt(at)) return (a.codePointAt(at) ?? 0) - (b.codePointAt(at) ?? 0);
  }
  return a.length - b.length;
}
