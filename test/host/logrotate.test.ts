import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const WEB = `/srv/web/*.log "/srv/a b.log"{
\t# Keep two weeks.
\trotate=14
\tmissingok
\tpostrotate
\t\tf() { :; }
\tendscript
}
`;

async function setUp() {
  const { work, ...minion } = await stateRunner();
  const conf_file = join(work, 'main');
  writeTree(work, { main: `# Defaults\nweekly\ninclude ${work}/d\n`, 'd/web': WEB, 'd/web.dpkg-old': WEB });
  const read = (name: string) => readFileSync(join(work, name), 'utf8');
  return { ...minion, work, read, args: { name: 'x', conf_file } };
}

test('a change touches only its own lines, and logrotate follows it', async () => {
  installPackages('logrotate');
  const { converge, work, read, args } = await setUp();
  await converge('logrotate.set', { ...args, key: 'daily', value: true });
  await converge('logrotate.set', { ...args, key: '/srv/web/*.log', value: 'rotate', setting: 0 });
  await converge('logrotate.set', { ...args, key: '"/srv/a b.log"', value: 'postrotate', setting: 'true\nfalse\n' });
  expect(read('main')).toBe(`# Defaults\nweekly\ndaily\ninclude ${work}/d\n`);
  expect(read('d/web')).toBe(WEB.replace('=14', ' 0').replace('\t\tf() { :; }', '\t    true\n\t    false'));
  expect(read('d/web.dpkg-old')).toBe(WEB);
  expect(sh(`logrotate --debug --state ${work}/state ${args.conf_file} 2>&1`)).toContain(
    'after 1 days (no old logs will be kept)',
  );
});

test.each([
  [{ key: 'rotate', value: '1\ninclude /x' }, 'must be one line'],
  [{ key: '/srv/web/*.log', value: 'daily' }, 'is a block'],
  [{ key: 'weekly', value: 'rotate', setting: 1 }, 'is a directive'],
  [{ key: '/a {\n/b', value: 'rotate', setting: 1 }, 'absolute path of one log'],
  [{ key: '/a', value: 'prerotate', setting: ['endscript'] }, 'cannot hold endscript'],
  [{ key: 'rotate', value: 1, conf_file: '/no/such/file' }, '/no/such/file does not exist'],
])('%j is refused', async (given, reason) => {
  const { apply, args } = await setUp();
  expect(await apply('logrotate.set', { ...args, ...given })).toMatchObject({
    result: false,
    changes: {},
    comment: expect.stringContaining(reason),
  });
});
