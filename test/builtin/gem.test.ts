import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { stateRunner } from '../support/state-runner.js';

test("rbenv's gem gets the Ruby and the proxy in its environment, and judges the version", async () => {
  const { work } = await stateRunner();
  const script = `echo "$RBENV_VERSION|$https_proxy|$*" >>${work}/calls
if [ "$3" = install ]; then touch ${work}/there; elif [ -e ${work}/there ]; then echo true; else echo false; exit 1; fi`;
  writeTree(work, { 'bin/rbenv': `#!/bin/sh\n${script}\n` });
  chmodSync(join(work, 'bin/rbenv'), 0o755);
  const { converge } = await stateRunner({ config: { 'rbenv.root': work } });
  await converge('gem.installed', { name: 'rake', ruby: '3.3.0', version: '~> 13', proxy: 'http://me:s3cret@proxy' });
  const calls = readFileSync(join(work, 'calls'), 'utf8');
  expect(calls).toContain('|exec gem list --installed --exact rake --version ~> 13\n');
  expect(calls).toContain('3.3.0|http://me:s3cret@proxy|exec gem install rake --version ~> 13 --no-document\n');
});

test('before Ruby is installed, a dry run predicts the gem and a real run names what is missing', async () => {
  const { apply, work } = await stateRunner();
  const args = { name: 'rake', gem_bin: join(work, 'gem') };
  expect(await apply('gem.installed', args, true)).toMatchObject({ result: null });
  expect(await apply('gem.installed', args)).toMatchObject({
    result: false,
    comment: expect.stringContaining("gem' cannot be found"),
  });
  const secret = await apply('gem.installed', { ...args, source: 'https://me:s3cret@gems.test/' });
  expect(secret).toMatchObject({ result: false, comment: expect.stringMatching(/'source' must .* no password/) });
});
