import { existsSync, readdirSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, TRANSPORTS, until } from '../support/fleet.js';

/** Its standard streams are sockets too. */
function hasConnected({ pid }) {
  const target = (fd) => {
    try {
      return readlinkSync(`/proc/${pid}/fd/${fd}`);
    } catch {
      // It was closed after the listing.
      return '';
    }
  };
  return readdirSync(`/proc/${pid}/fd`).some((fd) => Number(fd) > 2 && target(fd).startsWith('socket:'));
}

/** A command that ignored the signal would wait a minute, and be killed first. */
async function interrupt(node, tool, args, signal = 'SIGTERM', ready = hasConnected) {
  const { child, done } = node.launch(tool, args, { timeout: 30_000, killSignal: 'SIGKILL' });
  await until(() => ready(child));
  child.kill(signal);
  return [tool, ...args, (await done).status].join(' ');
}

test("the master's commands end on a signal while it is frozen, and what they asked is not done later", async () => {
  const fleet = Fleet.forTest();
  const { master } = await fleet.running(['web1']);
  const mark = join(fleet.dir, 'ran');
  const login = ['-a', 'pam', '--username=a', '--password=b'];
  master.process.kill('SIGSTOP');
  const endings = await Promise.all([
    interrupt(master, 'salt-run', ['salt.cmd', 'file.touch', mark], 'SIGINT'),
    interrupt(master, 'salt-run', ['jobs.list_jobs']),
    interrupt(master, 'salt-run', ['--async', 'salt.cmd', 'file.touch', mark]),
    interrupt(master, 'salt', ['web1', 'file.touch', mark], 'SIGINT'),
    interrupt(master, 'salt', ['--preview-target', '*']),
    interrupt(master, 'salt', ['--async', '-b1', '*', 'file.touch', mark]),
    interrupt(master, 'salt', [...login, '*', 'test.ping']),
    interrupt(master, 'salt-cp', ['*', join(master.configDir, 'master'), mark]),
  ]);
  expect(endings.filter((ending) => !ending.endsWith(' 130'))).toEqual([]);
  master.process.kill('SIGCONT');
  await master.untilAnswering('web1');
  expect(JSON.stringify(await master.json('salt-run', 'jobs.list_jobs'))).not.toContain(mark);
  expect(existsSync(mark)).toBe(false);
});

test.each(TRANSPORTS)('salt-call and the minion end on a signal while the master is frozen (%s)', async (transport) => {
  const fleet = Fleet.forTest();
  const {
    master,
    minions: [minion],
  } = await fleet.running(['web1'], { transport });
  const began = join(fleet.dir, 'began');
  // This one has its result, and is left waiting to report it.
  const freezing = ['cmd.run', `kill -STOP ${master.process.pid}; touch ${began}`];
  expect(await interrupt(minion, 'salt-call', freezing, 'SIGINT', () => existsSync(began))).toMatch(/ 130$/);
  expect(await interrupt(minion, 'salt-call', ['test.ping'])).toMatch(/ 130$/);
  expect(await minion.kill('SIGTERM')).toBe(0);
});

test('salt-call ends on a signal while the daemon owes it an answer', async () => {
  const {
    master,
    minions: [minion],
  } = await Fleet.forTest().running(['web1']);
  await master.run('salt', 'web1', 'schedule.list');
  minion.process.kill('SIGSTOP');
  expect(await interrupt(minion, 'salt-call', ['--local', 'schedule.list'])).toMatch(/ 130$/);
});
