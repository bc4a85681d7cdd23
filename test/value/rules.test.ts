import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { SourceError } from '../../src/core/source-error.js';
import { loadYaml } from '../../src/languages/yaml/load.js';
import { equal } from '../../src/value/compare.js';
import { fnmatch } from '../../src/value/glob.js';
import { dumpJson, parseJson } from '../../src/value/json.js';
import { traverse } from '../../src/value/lookup.js';
import { merge, updateInPlace } from '../../src/value/merge.js';
import { compileRegex, escapeRegex, RegexFlag } from '../../src/value/regex.js';
import { repr } from '../../src/value/repr.js';
import { ValueSet } from '../../src/value/set.js';
import { deepCopy, dict, Float } from '../../src/value/value.js';
import { expectRecorded } from './recorded.js';

const data = (text) => deepCopy(loadYaml(text, 'data'));

describe('globs', () => {
  test('agree with Python', () => expectRecorded('glob', fnmatch));

  test('many stars do not multiply the work', () => {
    expect(fnmatch('a'.repeat(5000), `${'*a'.repeat(50)}*b`)).toBe(false);
    expect(fnmatch(`${'a'.repeat(5000)}b`, `${'*a'.repeat(50)}*b`)).toBe(true);
  });
});

describe('regular expressions', () => {
  test('agree with Python', () => {
    expectRecorded('regex', (pattern, flags, text, template) => {
      const regex = compileRegex(pattern, flags);
      const found = [regex.match(text), regex.search(text), regex.fullmatch(text)].map((match) => match?.text ?? null);
      return [...found, regex.findall(text), regex.split(text), regex.sub(template, text)];
    });
  });

  test.each([
    ['x*', '-', 'abxd', '-a-b--d-'],
    ['|a', '-', 'a', '---'],
    ['(?m)^', '#', 'a\r\nb\rc\n', '#a\r\n#b\rc\n#'],
    ['(?m)=.*$', '=1', 'a=0\r\nb=0\n', 'a=1\nb=1\n'],
    ['a$', 'b', 'a\n', 'b\n'],
    ['a\\Z', 'b', 'a\n', 'a\n'],
    ['(?P<k>\\w+)=(?P=k)', '\\g<k>\\g<1>0$1', 'é=é', 'éé0$1'],
    ['(a)|b', '[\\1]', 'ab', '[a][]'],
    ['(?x) a \\  b  # comment', '-', 'a b', '-'],
    ['a(?i:b)', '-', 'aB AB', '- AB'],
    ['a++a|(?>b+)b', '-', 'aa bb', 'aa bb'],
    ['', '-', '🙂', '-🙂-'],
  ])('%j replaced by %j in %j', (pattern, template, text, expected) => {
    expect(compileRegex(pattern).sub(template, text)).toBe(expected);
  });

  test('counts, names and offsets', () => {
    const regex = compileRegex('(?P<digit>\\d)(x)?', RegexFlag.ASCII);
    expect(regex.subn((match) => `\\${match.text}`, '٣1 2 3', 2)).toEqual({ text: '٣\\1 \\2 3', count: 2 });
    expect(regex.split('a1b2c', 1)).toEqual(['a', '1', null, 'b2c']);
    const match = regex.search('ab7');
    expect([match.start, match.end, repr(match.groupdict())]).toEqual([2, 3, "{'digit': '7'}"]);
    expect(() => match.group(3)).toThrow('no such group');
  });

  test.each([
    ['(a', 'missing ), unterminated subpattern at position 0'],
    ['*.conf', 'nothing to repeat at position 0'],
    ['C:\\config', 'bad escape \\c at position 2'],
    ['(a)?(?(2)b|c)', 'invalid group reference 2'],
    ['(a)?(?(1)b|c|d)', 'more than two branches'],
    ['\\N{DASH}', 'named characters'],
    ['('.repeat(1000), 'nested groups'],
  ])('refuses %#', (pattern, reason) => {
    expect(() => compileRegex(pattern)).toThrow(reason);
  });

  test('escaped text matches itself', () => {
    const matchesItself = (text) => compileRegex(escapeRegex(text), RegexFlag.VERBOSE).fullmatch(text) !== undefined;
    fc.assert(fc.property(fc.string({ unit: 'binary-ascii' }), matchesItself), { seed: 1 });
  });
});

describe('JSON', () => {
  test('is read as Python reads it', () => expectRecorded('json-parse', (text) => parseJson(text)));

  test('is written as Python writes it', () => {
    expectRecorded('json-dump', (text, indent, sortKeys, ensureAscii) =>
      dumpJson(data(text), { indent, sortKeys, ensureAscii }),
    );
  });

  test('keeps what JSON.parse loses', () => {
    const text = '{"b": 1.0, "80": 12345678901234567890, "__proto__": [NaN, -Infinity, -0.0]}';
    expect(dumpJson(parseJson(`\ufeff${text}\r\n`))).toBe(text);
  });

  test('a fault is located, and depth is limited', () => {
    expect(() => parseJson('{\n "a": 1,\n}', 'x.json')).toThrow(/property name.*\n {2}in x.json, line 3, column 1/);
    expect(() => parseJson('['.repeat(100_000))).toThrow(SourceError);
    const loop = [];
    loop.push(loop);
    expect(() => dumpJson(loop)).toThrow('contains itself');
  });

  test('bytes need a rule', () => {
    expect(() => dumpJson([Buffer.from([255])])).toThrow('Object of type bytes is not JSON serializable');
    expect(dumpJson([Buffer.from([255])], { bytesAs: repr })).toBe(`["b'\\\\xff'"]`);
  });
});

describe('lookup and merge', () => {
  test('paths agree with Salt', () => {
    expectRecorded('lookup', (text, path) => {
      const found = traverse(data(text), path);
      return found === undefined ? 'missing' : found;
    });
  });

  test('a path may be a list, or have another delimiter', () => {
    expect(traverse(data('{"a:b": [{c: 1}]}'), 'a:b|c', '|')).toBe(1);
    expect(traverse(data('{"a:b": [x, y]}'), ['a:b', -1])).toBe('y');
  });

  test('strategies agree with Salt', () => {
    expectRecorded('merge', (a, b, strategy, mergeLists) => merge(data(a), data(b), { strategy, mergeLists }));
  });

  test('only updateInPlace changes its first argument', () => {
    const base = data('{a: {b: 1}}');
    merge(base, data('{a: {c: 2}}'));
    expect(repr(base)).toBe("{'a': {'b': 1}}");
    updateInPlace(base, data('{a: {c: 2}}'));
    expect(repr(base)).toBe("{'a': {'b': 1, 'c': 2}}");
  });
});

test("a set has Python's equality and operations", () => {
  const set = new ValueSet([1, new Float(1), true, '1', 2]);
  expect(repr(set)).toBe("{1, '1', 2}");
  expect(repr(set.symmetricDifference([2, 3]))).toBe("{1, '1', 3}");
  expect(repr(set.intersection([4]))).toBe('set()');
  expect(equal(set, new ValueSet([2, '1', 1]))).toBe(true);
  expect(equal(set, new ValueSet([2, 3, 1]))).toBe(false);
  expect(() => set.add(dict())).toThrow("unhashable type: 'dict'");
});
