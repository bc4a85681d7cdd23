import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

const setup = { states: { 'motd.j2': 'hi {{ who }}\n' }, files: { old: 'x\n' } };
const source = 'salt://motd.j2';

test('get_managed renders a private copy, which manage_file installs and removes', async () => {
  const { call, work } = await masterless(setup);
  const name = join(work, 'motd');
  const [sfn, sum, error] = await call('file.get_managed', [name, 'jinja', source], { context: { who: 'you' } });
  expect([statSync(sfn).mode & 0o777, sum.hash_type, error]).toEqual([0o600, 'sha256', '']);
  const install = () => call('file.manage_file', [name, sfn, null, source, sum, null, null, '640']);
  expect(await install()).toEqual({
    name,
    changes: { diff: 'New file', mode: '0640' },
    comment: `File ${name} updated`,
    result: true,
  });
  expect(existsSync(sfn)).toBe(false);
  await expect(async () => install()).rejects.toThrow('Call file.get_managed again');
  expect(readFileSync(name, 'utf8')).toBe('hi you\n');
  expect(await call('file.get_managed', [name, null, 'salt://no'])).toEqual([
    '',
    {},
    "Source file salt://no not found in saltenv 'base'",
  ]);
});

test('manage_file refuses a source with another checksum', async () => {
  const { call, work } = await masterless(setup);
  const sum = { hash_type: 'md5', hsum: '0'.repeat(32) };
  await expect(call('file.manage_file', [join(work, 'old'), '', null, source, sum])).rejects.toThrow('does not match');
  expect(readFileSync(join(work, 'old'), 'utf8')).toBe('x\n');
});

test.each([false, true])('check_perms and manage_file, with test=%s', async (dryRun) => {
  const { call, work } = await masterless({ ...setup, config: { test: dryRun } });
  const name = join(work, 'old');
  const [result, perms] = await call('file.check_perms', [name, { changes: { a: 1 } }, null, null, '700']);
  expect(result).toEqual({ name, changes: { a: 1, mode: '0700' }, comment: '', result: dryRun ? null : true });
  expect(perms.cmode).toBe('0700');
  await call('file.manage_file', [name], { contents: 'y' });
  expect([(statSync(name).mode & 0o777) === 0o700, readFileSync(name, 'utf8')]).toEqual([
    !dryRun,
    dryRun ? 'x\n' : 'y',
  ]);
});
