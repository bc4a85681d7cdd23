// Parsers with one fault each, which the input `bad` sets off. The fuzz run's test starts this as its subprocess.
import assert from 'node:assert/strict';
import { serve } from '../../bench/fuzz/subprocess.js';
import { SaltError } from '../../src/core/errors.js';
import { placeAt, SourceError } from '../../src/core/source-error.js';

const place = placeAt('input', 'bad', 0);
const raise = (error: Error) => {
  throw error;
};
const faults = {
  none: () => raise(new SourceError('It is bad.', place)),
  crash: () => JSON.parse('null').length,
  wrapped: () => raise(new SourceError('It is bad.', place, { cause: new RangeError('Invalid count') })),
  unplaced: () => raise(new SaltError('It is bad.')),
  misplaced: () => raise(new SourceError('It is bad.', { ...place, column: 40 })),
  property: () => assert.equal(1, 2),
  hang: () => {
    for (;;);
  },
  memory: () => {
    for (const kept = []; ; ) kept.push(new Array(100_000).fill(0));
  },
};

serve(
  Object.fromEntries(
    Object.entries(faults).map(([name, fault]) => [
      name,
      { grammar: { start: '' }, run: (input: string) => input.includes('bad') && fault() },
    ]),
  ),
);
