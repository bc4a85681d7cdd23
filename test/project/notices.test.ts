import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';

test('the package carries the licence of each library that it inlines', () => {
  const notices = readFileSync(new URL('../../dist/NOTICES.txt', import.meta.url), 'utf8').split(/^==== /m);
  const of = (name) => notices.find((notice) => notice.startsWith(`${name} `));
  for (const name of ['js-yaml', 'fastify', '@fastify/error', 'pg', 'pg-types']) expect(of(name)).toMatch(/Copyright/);
  expect(of('vitest')).toBeUndefined();
});
