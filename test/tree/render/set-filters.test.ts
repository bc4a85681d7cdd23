import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

async function render(source: string) {
  const { ctx } = await masterless();
  return (await ctx.render({ source, file: 'test', saltenv: 'base', pipe: 'jinja' })).data;
}

test.each([
  ["[1, 1.0, true, '1', 'a', 'a' | e, none, none] | unique", "[1, '1', 'a', None]"],
  ["[{'a': 1, 'b': [2]}, {'b': [2.0], 'a': true}, [1], (1,), [1.0]] | unique", "[{'a': 1, 'b': [2]}, [1], (1,)]"],
  ["[[1], [2], 3] | intersect({'x': [2.0], 'y': 3}.values())", '[[2], 3]'],
  ["['ab', 'c'] | difference('abd')", "['c']"],
  ["[1 in [true], 'a' in ['a' | e], 2 in [2.0], '2' in [2]]", '[True, True, True, False]'],
])('%s follows Python in what is equal', async (expression, expected) => {
  expect(await render(`{{ ${expression} }}`)).toBe(expected);
});

test('the set filters take tens of thousands of lists', async () => {
  const lists = '{% set a = range(20000) | batch(1) | list %}{% set b = range(15000, 30000) | batch(1) | list %}';
  const results = [
    '(a + b) | unique',
    'a | union(b)',
    'a | intersect(b)',
    'a | difference(b)',
    'a | symmetric_difference(b)',
  ];
  expect(await render(lists + results.map((result) => `{{ ${result} | length }}`).join(' '))).toBe(
    '30000 30000 5000 15000 25000',
  );
});
