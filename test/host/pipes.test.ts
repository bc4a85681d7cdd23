import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { hostMinion } from '../support/host-states.js';
import { sh } from '../support/throwaway-host.js';

test('an apt hook can write to /dev/stderr', async () => {
  const hook = 'echo note >/dev/stderr && touch /run/sp-hooked';
  writeTree('/etc/apt/apt.conf.d', { '99-sp-hook': `APT::Update::Pre-Invoke { "${hook}"; };\n` });
  onTestFinished(() => rmSync('/etc/apt/apt.conf.d/99-sp-hook'));
  await hostMinion().call('pkg.refresh_db');
  expect(sh('ls /run/sp-hooked')).toBe('/run/sp-hooked');
});

test('what an init script writes to /dev/stderr is in the failure', async () => {
  writeTree('/etc/init.d', { 'sp-loud': '#!/bin/sh\necho no licence >/dev/stderr; exit 1\n' });
  sh('chmod +x /etc/init.d/sp-loud');
  onTestFinished(() => rmSync('/etc/init.d/sp-loud'));
  const results = await hostMinion().apply('sp-loud: service.running');
  expect(results['sp-loud'].comment).toMatch(/failed to start.*\n\nno licence$/);
});

test('a command that changes its user can write to /dev/stderr', async () => {
  const command = 'setpriv --reuid=65534 sh -c "echo note >/dev/stderr"';
  expect(await hostMinion().call('cmd.run_all', command)).toMatchObject({ retcode: 0, stderr: 'note' });
});

/** The standard output of `cmd.run`, after `mounts` have changed what the minion sees. */
function runWith(mounts: string, command: string) {
  const config = `/srv/sp-pipes-${process.pid}`;
  writeTree(config, { minion: `{id: web1, root_dir: ${config}}` });
  const script = `${mounts} && exec bin/salt-call -c ${config} --local --out=json cmd.run "$0" stdin=given`;
  return JSON.parse(execFileSync('unshare', ['--mount', 'sh', '-c', script, command], { encoding: 'utf8' })).local;
}

test('pipes need no writable temporary folder', () => {
  // The project itself may be under /tmp, so that stays visible.
  const mounts =
    'mount --rbind /tmp /tmp && mount -o remount,bind,ro /tmp && ! test -w /tmp && mount -t tmpfs -o ro none /dev/shm';
  expect(runWith(mounts, 'cat </dev/stdin >/dev/stderr')).toBe('given');
});

test('a program still runs where no pipe can be made', () => {
  // Without SHELL the command itself would go to the broken /bin/sh.
  const mounts = 'mount --bind /bin/false /bin/sh && export SHELL=/bin/bash';
  expect(runWith(mounts, 'cat; echo; stat -Lc %F /dev/stderr >&2')).toBe('given\nsocket');
});
