import { spawn, spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, renameSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';

const refusal = (daemon) => ({
  status: 1,
  stderr: expect.stringContaining(`already running as process ${daemon.process.pid}`),
});

test('a second minion is refused whatever is deleted and however the cachedir is spelled, until the first is killed', async () => {
  const fleet = Fleet.forTest();
  const { master, minions } = await fleet.running(['web1']);
  const [first, cache] = [minions[0], join(minions[0].root, 'cache')];
  expect(statSync(cache).mode).toBe(statSync(first.root).mode);
  const second = fleet.minion(master, 'web2', { cachedir: join(fleet.dir, 'web2/alias') });
  symlinkSync(cache, join(fleet.dir, 'web2/alias'));
  await master.run('salt', 'web1', 'saltutil.clear_cache');
  spawnSync('sh', ['-c', 'rm -rf "$0"/cache/* "$0"/pid', first.root]);
  expect(await first.run('salt-minion')).toMatchObject(refusal(first));

  // A rename takes the whole folder away at once, while the daemon is writing its journal anew.
  renameSync(cache, join(fleet.dir, 'removed'));
  await until(() => existsSync(join(cache, '.salt-minion.lock/1')));
  expect(await second.run('salt-minion')).toMatchObject(refusal(first));

  await master.run('salt', '--async', 'web1', 'cmd.run', `touch ${fleet.dir}/began; sleep 100`);
  await until(() => existsSync(join(fleet.dir, 'began')));
  await first.kill('SIGKILL');
  await second.start();
  await master.untilAnswering('web2');
});

test('a second master is refused on the same store, also through a link to its file', async () => {
  const fleet = Fleet.forTest();
  const first = await (await fleet.master()).start();
  const second = await fleet.master({}, { name: 'second' });
  mkdirSync(join(second.root, 'cache'));
  symlinkSync(join(first.root, 'cache/saltpan.db'), join(second.root, 'cache/saltpan.db'));
  expect(await second.run('salt-master')).toMatchObject(refusal(first));
});

test.runIf(process.geteuid() === 0)(
  "another user's process with a stale pid file's ID does not stop a start",
  async () => {
    const master = await Fleet.forTest().master();
    const impostor = spawn('sleep', ['60'], { argv0: 'salt-master', uid: 65534, cwd: '/' });
    onTestFinished(() => void impostor.kill());
    writeFileSync(join(master.root, 'pid'), String(impostor.pid));
    await master.start();
    expect(await master.json('salt-run', 'jobs.list_jobs')).toEqual({});
  },
);
