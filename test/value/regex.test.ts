import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compileRegex, escapeRegex } from '../../src/value/regex.js';
import { Backtracker } from '../../src/value/regex-backtracker.js';
import { translateRegex } from '../../src/value/regex-syntax.js';

const { pattern } = fc.letrec((tie) => ({
  pattern: fc
    .array(fc.array(tie('item'), { maxLength: 3 }), { minLength: 1, maxLength: 2 })
    .map((branches) => branches.map((items) => items.join('')).join('|')),
  item: fc.oneof(
    { weight: 1, arbitrary: fc.constantFrom('^', '$', '\\b', '(?<=a)', '(?<!(b).)', '(?<=(.))') },
    {
      weight: 6,
      arbitrary: fc
        .tuple(tie('atom'), fc.constantFrom('', '', '*', '+', '?', '*?', '+?', '??', '{2}', '{1,2}', '{2,}', '*+'))
        .map((parts) => parts.join('')),
    },
  ),
  atom: fc.oneof(
    { maxDepth: 3 },
    fc.constantFrom('a', 'b', '.', '\\n', '[^a]', '[\\s\\S]', '\\1', '🙂', '(a|(b))'),
    fc.tuple(fc.constantFrom('(', '(?:', '(?=', '(?!', '(?>'), tie('pattern')).map(([open, body]) => `${open}${body})`),
  ),
}));

test("our matcher gives V8's answers", () => {
  const text = fc.string({ unit: fc.constantFrom('a', 'a', 'b', 'A', '\n', '🙂'), maxLength: 7 });
  const agrees = (written, flags, texts) => {
    const { source, jsFlags } = translateRegex(`(a?)(?:${written})`, flags);
    const matchers = [new RegExp(source, `${jsFlags}y`), new Backtracker(source, `${jsFlags}y`)];
    for (const subject of texts) {
      const [theirs, ours] = matchers.map((matcher) => {
        matcher.lastIndex = 0;
        const found = matcher.exec(subject);
        return found && { ...found.groups, end: matcher.lastIndex };
      });
      expect(ours).toEqual(theirs);
    }
  };
  fc.assert(fc.property(pattern, fc.constantFrom(0, 2, 8, 16), fc.array(text, { minLength: 5 }), agrees), {
    numRuns: 300,
    seed: 1,
  });
});

test.each([
  ['(.|\\n)*', '\n'],
  ['(.|\\n)*?', '\n'],
  ['((?!END)[\\s\\S])+', '\n'],
  ['(.|\\r?\\n)*', '\n'],
  ['(?s:(.*))', undefined],
  ['(.*\\n)*', 'a line of text €\n'],
])('%s spans millions of characters', (repeat, last) => {
  const body = 'a line of text €\n'.repeat(250_000);
  const match = compileRegex(`BEGIN\\n${repeat}END`).search(`head\nBEGIN\n${body}END\n`);
  expect([match.start, match.end, match.group(1) === (last ?? body)]).toEqual([5, body.length + 14, true]);
});

test('a pattern may be as long as a file', () => {
  const text = Array.from({ length: 6000 }, (_, n) => `0.0.0.0 ads${n}.example.com\n`).join('');
  expect(compileRegex(escapeRegex(text)).sub('-', `a${text}b`)).toBe('a-b');
});

test('matches are found across the stretches of a long text, and past one batch', () => {
  for (const before of [9998, 9999, 10_000, 10_001, 20_000]) {
    expect(compileRegex('🙂b').search(`${'a'.repeat(before)}🙂b`).start).toBe(before);
  }
  expect(compileRegex('x*').subn('-', '🙂'.repeat(25_000))).toEqual({
    text: `${'-🙂'.repeat(25_000)}-`,
    count: 25_001,
  });
  expect(compileRegex('a').subn('', 'a'.repeat(25_000), 20_000).text).toHaveLength(5000);
});
