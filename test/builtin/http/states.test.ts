import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { expect, onTestFinished, test } from 'vitest';
import { stateRunner } from '../../support/state-runner.js';

test('the http states judge an answer, wait for one, and send nothing in a dry run', async () => {
  let requests = 0;
  const server = createServer((_, response) => response.writeHead(++requests > 3 ? 200 : 503).end('version 1.2'));
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  const name = `http://127.0.0.1:${(server.address() as AddressInfo).port}/`;
  const { apply } = await stateRunner();
  expect([(await apply('http.query', { name, status: 200 }, true)).result, requests]).toEqual([null, 0]);
  expect((await apply('http.query', { name, status: 200 })).comment).toMatch(/^Status 200 was not found.\nHTTP 503/);
  const waited = await apply('http.wait_for_successful_query', { name, status: 200, request_interval: 0 });
  expect([waited.comment, requests]).toEqual(['Status 200 was found.', 4]);
  for (const [args, result, comment] of [
    [
      { match: 1.2, status: '^2', status_type: 'pcre' },
      true,
      'Match text "1.2" was found. Status pattern "^2" was found.',
    ],
    [{ match: '\\s2', match_type: 'pcre' }, false, 'Match pattern "\\s2" was not found.'],
    [
      { match: '1', status: [201, 204], status_type: 'list' },
      false,
      'Match text "1" was found. Statuses [201, 204] were not found.',
    ],
  ] as const) {
    expect(await apply('http.query', { name, ...args })).toMatchObject({ result, comment });
  }
});
