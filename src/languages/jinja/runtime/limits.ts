import { RefusedError } from '../../../core/errors.js';
import { str } from '../../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../../value/value.js';

/** The most items in one `range()`, which is the limit of Jinja's own sandbox. */
export const MAX_RANGE = 100_000;
/** The most characters in one string, or in a template's output. */
const MAX_TEXT = 64 * 1024 * 1024;
const MAX_ITEMS = 5_000_000;
const MAX_INTEGER_BITS = 65_536;
/** How deep macro calls, includes and imports may nest. Python's own stack gives out sooner. */
export const MAX_DEPTH = 400;
/** The most turns of loops and macro calls in one render. */
export const MAX_STEPS = 20_000_000;
/** How long one filter's regular expression may search. */
export const MAX_SEARCH_SECONDS = 5;
/** How deep brackets or tags may nest. */
export const MAX_NESTING = 150;

export function checkTextLength(length: number): void {
  if (length > MAX_TEXT) throw new RefusedError(`the text would be longer than the limit of ${MAX_TEXT} characters`);
}

export function checkItemCount(count: number): void {
  if (count > MAX_ITEMS) throw new RefusedError(`the list would be longer than the limit of ${MAX_ITEMS} items`);
}

export function checkIntegerBits(bits: number): void {
  if (bits > MAX_INTEGER_BITS) {
    throw new RefusedError(`the number would be larger than the limit of ${MAX_INTEGER_BITS} bits`);
  }
}

/** Python's `text * count`. */
export function repeatText(text: string, count: number): string {
  if (count <= 0 || text === '') return '';
  checkTextLength(text.length * count);
  return text.repeat(count);
}

export function joinText(parts: readonly string[], separator: string): string {
  checkTextLength(parts.reduce((length, part) => length + part.length + separator.length, 0));
  return parts.join(separator);
}

/** Refuses data that is small in memory but vast when written out, because it holds the same lists over and over. */
export function checkExpansion(value: Value): void {
  if (typeof value === 'object') checkTextLength(leastWrittenLength(value, new Map()));
}

function leastWrittenLength(value: Value, known: Map<Value, number>): number {
  const items = value instanceof Dict ? value.values() : sequenceOf(value);
  if (!items) return typeof value === 'string' ? value.length : 1;
  let length = known.get(value);
  if (length !== undefined) return length;
  // The length is recorded before the items are measured, since a list may contain itself.
  known.set(value, 1);
  length = 1;
  for (const item of items) length += 1 + leastWrittenLength(item, known);
  known.set(value, length);
  return length;
}

/** Python's `str()`, within the limit. */
export function toText(value: Value): string {
  checkExpansion(value);
  return str(value);
}
