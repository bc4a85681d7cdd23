import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { isAlive } from '../../src/core/live-process.js';
import { Fleet } from '../support/fleet.js';

test('minion.restart starts a background daemon again, and minion.kill still answers', async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  const minion = fleet.minion(master, 'web1');
  const pid = () => Number(readFileSync(String(minion.config.pidfile), 'utf8'));
  const ask = async (...words: string[]) => (await master.json('salt', '-t', '60', 'web1', ...words)).web1;
  await minion.run('salt-minion', '-d');
  await master.untilAnswering('web1');

  const first = pid();
  const restarted = await ask('minion.restart', 'systemd=False');
  expect(restarted).toMatchObject({
    killed: first,
    retcode: 0,
    comment: expect.arrayContaining(['Restart using process argv:']),
  });
  await master.untilAnswering('web1');
  const second = pid();
  expect([isAlive(first), isAlive(second)]).toEqual([false, true]);

  expect(await ask('minion.kill')).toEqual({ killed: second, retcode: 0 });
  expect(isAlive(second)).toBe(false);
  expect(await minion.json('salt-call', '--local', 'minion.kill')).toEqual({
    local: { killed: null, retcode: 70, comment: ['The minion is not running'] },
  });
});

test('minion.restart runs minion_restart_command, also for salt-call', async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  const minion = fleet.minion(master, 'web1');
  minion.configure({ minion_restart_command: [join(minion.tools, 'salt-minion'), '-c', minion.configDir, '-d'] });
  const { process: daemon } = await minion.start();
  await master.untilAnswering('web1');
  expect(await minion.json('salt-call', '--local', 'minion.restart')).toMatchObject({
    local: { killed: daemon?.pid, retcode: 0 },
  });
  await master.untilAnswering('web1');
});
