import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { stateRunner } from '../support/state-runner.js';
import { installPackages } from '../support/throwaway-host.js';

test('a name is matched exactly, and a password or option that would do harm is refused', async () => {
  installPackages('apache2-utils');
  const { apply, converge, work } = await stateRunner({ files: { users: 'abc:x\n' } });
  const args = { name: 'a.c', password: '-n s3cret', htpasswd_file: join(work, 'users'), update: true };
  await converge('webutil.user_exists', { ...args, options: 'BC 4' });
  expect(readFileSync(args.htpasswd_file, 'utf8')).toMatch(/^abc:x\na\.c:\$2y\$04\$\S+\n$/);
  for (const [name, value] of Object.entries({ password: 's3cret\nmore', options: 'c' })) {
    const { result, comment } = await apply('webutil.user_exists', { ...args, [name]: value });
    expect([result, comment.includes(`'${name}' must`), comment.includes('s3cret')]).toEqual([false, true, false]);
  }
});

test('a relative path names the same file for us and for htpasswd', async () => {
  installPackages('apache2-utils');
  const { converge, work } = await stateRunner({ files: { users: 'abc:x\n' } });
  const before = process.cwd();
  process.chdir(work);
  onTestFinished(() => process.chdir(before));
  await converge('webutil.user_exists', { name: 'ann', password: 's3cret', htpasswd_file: 'users', update: true });
  await converge('webutil.user_absent', { name: 'abc', htpasswd_file: 'users' });
  expect(readFileSync(join(work, 'users'), 'utf8')).toMatch(/^ann:\S+\n$/);
});
