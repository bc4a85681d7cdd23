import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { tempFolder, writeTree } from '../support/folders.js';

test('a minion with no master says that it is ready, and what it runs is not given the socket', async () => {
  const folder = tempFolder({ 'systemd-notify': '#!/bin/sh\necho "$@" >"$NOTIFY_SOCKET"\n' });
  chmodSync(join(folder, 'systemd-notify'), 0o755);
  const env = { PATH: `${folder}:${process.env.PATH}`, NOTIFY_SOCKET: join(folder, 'told') };
  const fleet = Fleet.forTest();
  const master = await fleet.master();
  const { child, done } = fleet.minion(master, 'web1').launch('salt-minion', [], { env });
  onTestFinished(async () => void (child.kill() && (await done)));
  await expect.poll(() => readFileSync(env.NOTIFY_SOCKET, 'utf8')).toBe('--ready\n');
  await (await master.start()).untilAnswering('web1');
  const { web1 } = await master.json('salt', 'web1', 'environ.items');
  expect([web1.PATH, web1.NOTIFY_SOCKET]).toEqual([env.PATH, undefined]);
});

test.each(['ret_port: [oops', 'reactor: /no/such/file'])(
  '%s ends a daemon with 78 only under systemd',
  async (line) => {
    const master = await Fleet.forTest().master();
    writeTree(master.configDir, { 'master.d/site.conf': line });
    const env = { ...process.env, NOTIFY_SOCKET: join(master.root, 'none') };
    expect((await master.launch('salt-master', [], { env }).done).status).toBe(78);
    expect((await master.run('salt-master')).status).toBe(1);
  },
);
