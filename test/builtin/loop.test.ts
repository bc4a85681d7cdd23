import { expect, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';

test.each([
  ['[x for x in m_ret]', 'condition'],
  ['sorted(m_ret)', 'sorted'],
  ["m_ret['missing'] == 1", 'missing'],
])('loop.until fails at once for the condition %s', async (condition, word) => {
  const { apply } = await stateRunner({ config: { allow_undefined: true } });
  const outcome = await apply('loop.until', { name: 'test.arg', condition, timeout: 600 });
  expect(outcome).toMatchObject({ result: false, comment: expect.stringContaining(word) });
});

test("loop.until's condition does not depend on the tree's delimiters", async () => {
  const { apply } = await stateRunner({ config: { jinja_env: { block_start_string: '<%', block_end_string: '%>' } } });
  expect(await apply('loop.until', { name: 'test.true', condition: 'm_ret is True' })).toMatchObject({ result: true });
});
