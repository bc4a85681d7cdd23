import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { describeChange } from '../../../src/builtin/file/operations/describe-change.js';
import { unifiedDiff } from '../../../src/system/files/diff.js';

function applied(before: string[], diff: string[]) {
  const after: string[] = [];
  let at = 0;
  for (const line of diff.slice(2)) {
    const [, start, length] = /^@@ -(\d+)(?:,(\d+))?/.exec(line) ?? [];
    if (start !== undefined) while (at < Number(start) - (length === '0' ? 0 : 1)) after.push(before[at++]);
    else if (line[0] !== '+') expect(line.slice(1)).toBe(before[at++]);
    if (line[0] === '+' || line[0] === ' ') after.push(line.slice(1));
  }
  return [...after, ...before.slice(at)];
}

test("diffs are those that Python's difflib printed", () => {
  const cases = JSON.parse(readFileSync(new URL('../../fixtures/files/difflib.json', import.meta.url), 'utf8'));
  for (const { before, after, diff } of cases)
    expect(describeChange(Buffer.from(before), Buffer.from(after))).toBe(diff);
});

test('a diff turns the old lines into the new', () => {
  const lines = fc.array(fc.constantFrom('a\n', 'b\n', 'c\n', '\n'), { maxLength: 30, size: 'max' });
  const property = fc.property(lines, lines, (before, after) => {
    expect(applied(before, unifiedDiff(before, after))).toEqual(after);
  });
  fc.assert(property, { seed: 1, numRuns: 200 });
});

test('texts that would take too long to align still get a true diff', () => {
  const before = Array.from({ length: 4000 }, (_, at) => `${at}\n`);
  const after = before.map((line, at) => (at % 2 ? line : `changed ${line}`));
  expect(applied(before, unifiedDiff(before, after))).toEqual(after);
});
