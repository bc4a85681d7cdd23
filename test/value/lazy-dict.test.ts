import fc from 'fast-check';
import { expect, test } from 'vitest';
import { LazyDict, lazyCopy } from '../../src/value/lazy-dict.js';
import { repr } from '../../src/value/repr.js';
import { Dict, deepCopy, dict, OrderedDict, Tuple } from '../../src/value/value.js';

const key = fc.constantFrom('a', 'b', 1, true, null);
const { mapping } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    key,
    tie('mapping'),
    tie('list'),
    tie('list').map((items) => new Tuple(items)),
  ),
  list: fc.array(tie('value'), { maxLength: 2 }),
  mapping: fc
    .tuple(fc.constantFrom(Dict, Dict, OrderedDict), fc.array(fc.tuple(key, tie('value')), { maxLength: 4 }))
    .map(([Kind, entries]) => new Kind(entries)),
}));

const ACTIONS = {
  set: (target, name) => target.set(name, 'new').size,
  delete: (target, name) => target.delete(name),
  clear: (target) => target.clear(),
  look: (target, name) => [target.has(name), target.size, [...target.keys()], target instanceof OrderedDict],
  values: (target) => [...target.values()].map((item) => Array.isArray(item) && item.push(0)),
};

function act(root, [path, action, name]) {
  let target = root;
  for (const step of path) {
    target = target instanceof Dict ? target.get(step) : (target?.items ?? target)?.[0];
  }
  if (Array.isArray(target)) return target.push(name);
  return target instanceof Dict ? ACTIONS[action](target, name) : undefined;
}

test('a lazy copy behaves as a deep one, and leaves the original alone', () => {
  const step = fc.tuple(fc.array(key, { maxLength: 3 }), fc.constantFrom(...Object.keys(ACTIONS)), key);
  fc.assert(
    fc.property(mapping, fc.array(step), (original, steps) => {
      const [before, lazy, deep] = [repr(original), lazyCopy(original), deepCopy(original)];
      for (const one of steps) expect(act(lazy, one)).toEqual(act(deep, one));
      expect([repr(lazy), repr(original)]).toEqual([repr(deep), before]);
    }),
    { numRuns: 1000 },
  );
});

test('only the values that are read are made, and each once', () => {
  const made = [];
  const lazy = new LazyDict(dict({ a: 1, b: 2 }), (stored) => [made.push(stored)]);
  expect([lazy.get('b'), lazy.get('b'), lazy.has('a'), lazy.size, made]).toEqual([[1], [1], true, 2, [2]]);
});

test('bytes are copied too', () => {
  const original = dict({ keys: [Buffer.from('abc')] });
  lazyCopy(original).get('keys')[0].fill(0);
  expect(repr(original)).toBe("{'keys': [b'abc']}");
});
