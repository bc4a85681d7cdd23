import { RefusedError } from '../core/errors.js';
import { str } from './repr.js';
import { Dict, sequenceOf, type Value } from './value.js';

/** The most characters in one string, or in a template's output. */
const MAX_TEXT = 64 * 1024 * 1024;

export function checkTextLength(length: number): void {
  if (length > MAX_TEXT) throw new RefusedError(`the text would be longer than the limit of ${MAX_TEXT} characters`);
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
