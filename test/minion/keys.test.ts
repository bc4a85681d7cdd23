import { expect, test } from 'vitest';
import { runner } from '../master/auth/key-bench.js';
import { keyPair } from '../master/wire.js';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { lifeOfAKey, siteOf } from '../support/key-life.js';

test('a minion joins by token, follows both rotations, and is reported as denied once it is reinstalled', async () => {
  const fleet = Fleet.forTest();
  const master = await fleet.master({ auto_accept: false, log_level_logfile: 'trace', gather_job_timeout: 0.1 });
  writeTree(master.root, { 'pki/master.pem': keyPair('master').privatePem });
  await lifeOfAKey(fleet, await master.start(), master);
  const [batch, down, denied] = await Promise.all([
    master.run('salt', '-t0', '-b1', 'web1', 'test.ping'),
    master.run('salt-run', 'manage.down', 'timeout=0.1'),
    runner(await siteOf(master), 'manage.denied'),
  ]);
  expect(batch.stdout).toMatch(/\[Key denied\].*It was not sent the job/s);
  expect(down).toMatchObject({ stdout: '- web1\n', stderr: expect.stringContaining("Minion 'web1' is being denied") });
  expect(denied).toEqual({ web1: expect.stringContaining('salt-key -d web1') });
});
