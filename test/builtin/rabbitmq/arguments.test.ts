import { expect, test } from 'vitest';
import { stateRunner } from '../../support/state-runner.js';

test.each([
  [
    'rabbitmq_user.present',
    { password: 's3cret ' },
    "'password' must be one line that neither starts nor ends with a space",
  ],
  ['rabbitmq_user.present', { perms: [{ '/': ['.*'] }] }, "'perms' must give three patterns for /"],
  ['rabbitmq_policy.present', { pattern: '.', definition: '{' }, "'definition'"],
])('%s refuses %j before it runs anything', async (fun, args, words) => {
  const { apply } = await stateRunner();
  const { result, comment } = await apply(fun, { name: 'app', ...args }, true);
  expect([result, comment]).toEqual([false, expect.stringContaining(words)]);
  expect(comment).not.toContain('s3cret');
});
