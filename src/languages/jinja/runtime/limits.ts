import { RefusedError } from '../../../core/errors.js';

/** The most items in one `range()`, which is the limit of Jinja's own sandbox. */
export const MAX_RANGE = 100_000;
const MAX_ITEMS = 5_000_000;
const MAX_INTEGER_BITS = 65_536;
/** How deep macro calls, includes and imports may nest. Python's own stack gives out sooner. */
export const MAX_DEPTH = 400;
/** The most turns of loops and macro calls in one render. */
export const MAX_STEPS = 20_000_000;
/** How deep brackets or tags may nest. */
export const MAX_NESTING = 150;

export function checkItemCount(count: number): void {
  if (count > MAX_ITEMS) throw new RefusedError(`the list would be longer than the limit of ${MAX_ITEMS} items`);
}

export function checkIntegerBits(bits: number): void {
  if (bits > MAX_INTEGER_BITS) {
    throw new RefusedError(`the number would be larger than the limit of ${MAX_INTEGER_BITS} bits`);
  }
}
