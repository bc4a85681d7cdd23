import { spawn } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Opts } from '../../../src/config/opts.js';
import { commandLineOf } from '../../../src/core/live-process.js';
import { pack, unpack } from '../../../src/protocol/codec.js';
import { PACKAGED_PYTHON } from '../../../src/tree/extensions/salt/installed.js';
import { SaltRuns } from '../../../src/tree/state/salt-runs.js';
import { type Dict, dict } from '../../../src/value/value.js';
import { tempFolder, writeTree } from '../../support/folders.js';

function processCalled(argv0: string) {
  const child = spawn('sleep', ['60'], { argv0 });
  onTestFinished(() => void child.kill());
  return child.pid;
}

test("a file of Salt's counts only while the process that wrote it runs states", () => {
  const [pid, other] = [processCalled('salt-call'), processCalled('editor')];
  const job = (jid: string, fun: string | string[], of = pid) => [`proc/${jid}`, pack(dict({ jid, fun, pid: of }))];
  const cachedir = tempFolder({
    'proc/empty': '',
    'proc/cut': pack(dict({ fun: 'state.apply', pid })).subarray(0, 9),
    ...Object.fromEntries([
      job('run', 'state.apply'),
      job('several', ['test.ping', 'state.sls']),
      job('shows', 'state.show_sls'),
      job('listens', 'state.event'),
      job('dead', 'state.apply', 2 ** 22 + 1),
      job('not-salt', 'state.apply', other),
      job('before-reboot', 'state.apply'),
    ]),
  });
  utimesSync(join(cachedir, 'proc/before-reboot'), 1000, 1000);
  const running = new SaltRuns(new Opts('minion', dict({ cachedir }))).running();
  expect(running.map(({ jid }) => jid).sort()).toEqual(['run', 'several']);
});

test("a run takes over a dead one's queue locks, leaves Salt's own alone, and clears up", async () => {
  const stale = pack(dict({ pid: process.pid, birth: 'an earlier boot' }));
  const cachedir = tempFolder({ 'proc/saltpan-0': stale, 'queues/a/queue.lock': stale });
  writeTree(cachedir, { 'queues/b/queue.lock': '' });
  const salt = new SaltRuns(new Opts('minion', dict({ cachedir, master: ['a', 'b:4506'] })));
  const lock = (name: string) => join(cachedir, 'queues', name, 'queue.lock');
  const withdraw = await salt.announce({ fun: 'state.sls', jid: '1' }, true);
  expect(readdirSync(join(cachedir, 'proc'))).toEqual([expect.stringMatching(/^saltpan-\w{16}$/)]);
  for (const name of ['a', 'a_b_4506']) expect((unpack(readFileSync(lock(name))) as Dict).get('jid')).toBe('1');
  expect(salt.running()).toEqual([]);
  await withdraw();
  expect(readdirSync(join(cachedir, 'proc'))).toEqual([]);
  expect(['a', 'a_b_4506', 'b'].filter((name) => existsSync(lock(name)))).toEqual(['b']);
});

test.skipIf(existsSync(PACKAGED_PYTHON))('a run starts its shell only where Salt has been', async () => {
  const cachedir = tempFolder();
  const shellsOfRun = async () => {
    const withdraw = await new SaltRuns(new Opts('minion', dict({ cachedir }))).announce({ fun: 'a', jid: '1' }, true);
    const pids = readdirSync('/proc').filter((name) => /^\d+$/.test(name));
    const shells = pids.filter((pid) => commandLineOf(Number(pid)).includes(`${cachedir}/proc/`));
    await withdraw();
    return shells.length;
  };
  expect(await shellsOfRun()).toBe(0);
  writeTree(cachedir, { 'accumulator/1': '' });
  expect(await shellsOfRun()).toBe(1);
});
