import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { expect, onTestFinished, test } from 'vitest';
import { masterless } from '../support/masterless.js';

// Signal 0 only asks whether a process exists, so these harm nothing even if a check is missing.
test.each([
  ['ps.kill_pid', 0, 'must be from 1'],
  ['ps.kill_pid', -1, 'must be from 1'],
  ['ps.pkill', '', 'not be empty'],
])('%s refuses %j, which would mean many processes', async (fun, target, words) => {
  const { call } = await masterless();
  await expect(call(fun, [target], { signal: 0 })).rejects.toThrow(words);
});

test('ps.pkill spares the salt-call whose command line holds the pattern', async () => {
  const { node } = await masterless();
  const mark = `ps-test-${process.pid}`;
  const child = spawn('sh', ['-c', 'read line', mark]);
  onTestFinished(() => void child.kill());
  const ended = once(child, 'exit');
  expect(await node.json('salt-call', 'ps.pkill', mark, 'full=True')).toEqual({ local: { killed: [child.pid] } });
  expect(await ended).toEqual([null, 'SIGTERM']);
});

test('ps.proc_info gives the environment only when asked, and names what it lacks', async () => {
  const { call } = await masterless();
  const info = await call('ps.proc_info', [process.pid]);
  expect(info).toMatchObject({ pid: process.pid, ppid: process.ppid, username: 'root' });
  expect(info).not.toHaveProperty('environ');
  await expect(call('ps.proc_info', [process.pid, ['memory_maps']])).rejects.toThrow('must be one of');
});
