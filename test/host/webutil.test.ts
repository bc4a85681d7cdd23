import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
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
