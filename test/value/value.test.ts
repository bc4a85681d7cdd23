import { expect, test } from 'vitest';
import { compare, equal } from '../../src/value/compare.js';
import { floatRepr, repr } from '../../src/value/repr.js';
import { Dict, deepCopy, dict, Float, integer, Tuple, truthy, type Value } from '../../src/value/value.js';

test('1, 1.0 and True are one key, and the first spelling stays', () => {
  const mapping = new Dict().set(1, 'int').set('1', 'text').set(new Float(1), 'float').set(true, 'bool');
  expect(repr(mapping)).toBe("{1: 'bool', '1': 'text'}");
  mapping.delete(new Float(1));
  expect(repr(mapping.set(true, 'again'))).toBe("{'1': 'text', True: 'again'}");
});

test('keys keep their order, and names that JavaScript objects treat specially are ordinary', () => {
  const mapping = new Dict(['b', '10', '2', '__proto__'].map((key) => [key, null]));
  expect([...mapping.keys()]).toEqual(['b', '10', '2', '__proto__']);
  expect(mapping.has('constructor')).toBe(false);
});

test('tuples and bytes are keys by content, and lists are refused', () => {
  const mapping = new Dict().set(new Tuple([1, 'a']), 'tuple').set(Uint8Array.of(1), 'bytes');
  expect([mapping.get(new Tuple([true, 'a'])), mapping.get(Buffer.of(1))]).toEqual(['tuple', 'bytes']);
  expect(() => mapping.set([], 1)).toThrow("unhashable type: 'list'");
});

test.each<[Value, string]>([
  [new Tuple([1]), '(1,)'],
  ["it's", `"it's"`],
  [`'"\n\u00a0é\u{1f600}\u200b`, `'\\'"\\n\\xa0é\u{1f600}\\u200b'`],
  [Uint8Array.of(97, 0, 255), "b'a\\x00\\xff'"],
  [integer(2n ** 64n), '18446744073709551616'],
  [dict({ a: [null, false, new Float(2)] }), "{'a': [None, False, 2.0]}"],
])('repr %# is what Python prints', (value, printed) => {
  expect(repr(value)).toBe(printed);
});

test('floats print as in Python', () => {
  expect([1e16, 1e15, 1e-5, 0.0001, -0, 1.5e300].map(floatRepr)).toEqual([
    '1e+16',
    '1000000000000000.0',
    '1e-05',
    '0.0001',
    '-0.0',
    '1.5e+300',
  ]);
});

test('a list that holds itself prints', () => {
  const list: Value[] = [1];
  list.push(list);
  expect(repr(list)).toBe('[1, [...]]');
});

test('equality, order and truth follow Python', () => {
  expect([
    equal(1, new Float(1)),
    equal([1], new Tuple([1])),
    equal('1', 1),
    equal(dict({ a: 1, b: 2 }), dict({ b: 2, a: 1 })),
  ]).toEqual([true, false, false, true]);
  expect(compare('\uffff', '\u{10000}')).toBeLessThan(0);
  expect(() => compare('a', 1)).toThrow("'<' not supported between instances of 'str' and 'int'");
  expect([[], new Dict(), new Float(0), '0'].map(truthy)).toEqual([false, false, false, true]);
});

test('a deep copy shares nothing', () => {
  const original = dict({ list: [1] });
  (deepCopy(original).get('list') as Value[]).push(2);
  expect(repr(original)).toBe("{'list': [1]}");
});
