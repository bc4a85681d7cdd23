import { execFileSync, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Lock } from '../../src/core/lock.js';
import { Fleet, until } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';

function fullDisk() {
  const disk = tempFolder();
  execFileSync('mount', ['-t', 'tmpfs', '-o', 'size=64k', 'small', disk]);
  onTestFinished(() => void execFileSync('umount', ['-l', disk]));
  spawnSync('dd', ['if=/dev/zero', `of=${disk}/filler`]);
  return disk;
}

test('tickets are drawn, passed on and released on a full disk', () => {
  const folder = join(fullDisk(), 'lock');
  const lock = new Lock(folder);
  const [first, second] = [lock.draw({ name: 'a/b' }), lock.draw({ name: 'c' })];
  const passed = lock.transfer(first, process.ppid);
  expect(lock.tickets()).toEqual([passed, second]);
  lock.release(passed);
  lock.release(second);
  expect(readdirSync(folder)).toEqual([]);
});

test('a minion that starts on a full disk keeps a second one out', async () => {
  const [fleet, disk] = [Fleet.forTest(), fullDisk()];
  const master = await (await fleet.master()).start();
  const minion = await fleet
    .minion(master, 'web1', { root_dir: '/', cachedir: disk, pidfile: join(disk, 'pid') })
    .start();
  await until(() => existsSync(join(disk, '.salt-minion.lock/1')));
  expect(await minion.run('salt-minion')).toMatchObject({
    status: 1,
    stderr: expect.stringContaining('already running'),
  });
  await master.untilAnswering('web1');
});

test('a minion in another container keeps a second one out, until it is killed', async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  const minion = fleet.minion(master, 'web1');
  const command = [join(minion.tools, 'salt-minion'), '-c', minion.configDir];
  const container = spawn('unshare', ['--pid', '--mount-proc', '--kill-child', ...command]);
  onTestFinished(() => void container.kill('SIGKILL'));
  await master.untilAnswering('web1');
  minion.configure({ pidfile: join(minion.root, 'other-pid') });
  expect((await minion.run('salt-minion')).stderr).toContain('already running as process 1 of another container');
  container.kill('SIGKILL');
  await once(container, 'exit');
  await minion.start();
  await master.untilAnswering('web1');
});
