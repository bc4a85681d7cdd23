import { readFileSync } from 'node:fs';
import { expect } from 'vitest';
import { SaltError } from '../../src/core/errors.js';
import { repr } from '../../src/value/repr.js';

/** Checks `answer` against what Salt gave for each input in a file that fixtures/data/record.py wrote. */
export function expectRecorded(kind, answer) {
  const text = readFileSync(new URL(`../fixtures/data/${kind}.jsonl`, import.meta.url), 'utf8');
  const cases = text
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  expect(cases.length).toBeGreaterThan(100);
  for (const recorded of cases) {
    const args = recorded.slice(0, -1);
    expect(
      reprOrNull(() => answer(...args)),
      JSON.stringify(args),
    ).toBe(recorded.at(-1));
  }
}

function reprOrNull(answer) {
  try {
    return repr(answer());
  } catch (error) {
    if (error instanceof SaltError) return null;
    throw error;
  }
}
