import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { fingerprint } from '../../src/protocol/crypto/keys.js';
import { job, minionOf, runner } from '../master/auth/key-bench.js';
import { fromWire, keyPair } from '../master/wire.js';
import { type Fleet, type Node, until } from './fleet.js';
import { writeTree } from './folders.js';

export function fingerOf(node: Node, file: string) {
  return fingerprint(readFileSync(join(node.root, 'pki', file), 'utf8'));
}

/** Lets this process act as an operator or a minion of that daemon, as starting a command takes most of a step's time. */
export async function siteOf({ configDir, root }: Node) {
  return { opts: (await loadConfig('master', configDir)).opts, path: (...parts: string[]) => join(root, ...parts) };
}

/** A minion joins, both keys are rotated, and it is reinstalled. It is on one master, and the operator may be on another. */
export async function lifeOfAKey(fleet: Fleet, operator: Node, master: Node) {
  const [desk, home] = [await siteOf(operator), await siteOf(master)];
  const { token } = await operator.json('salt-run', 'join.create', 'web*', 'uses=1', 'ttl=1h');
  const minion = fleet.minion(master, 'web1', { join_token: token, log_level_logfile: 'trace' });
  writeTree(minion.root, { 'pki/minion.pem': keyPair('a').privatePem });
  await minion.start();
  await until(() => master.logs().includes('accepted by the join token'));
  const options = await until(async () => (await job(desk, 'web1', 'test.get_opts')).find(({ value }) => value));
  const shown = JSON.stringify([
    fromWire(options.value),
    await runner(desk, 'jobs.last_run', { function: '*join.create' }),
  ]);
  expect(shown).toContain('.REDACTED');
  expect(shown + minion.logs() + master.logs()).not.toContain(token.split('.')[3]);

  // The master asks the real minion at the first denial, and is in no hurry to ask again at the next.
  const other = minionOf(home, 'web1', { join_token: token }, 'b');
  for (const _ of [1, 2]) {
    expect(await other.start()).toContain('holds another key');
    expect(await runner(desk, 'manage.denied')).toEqual({});
  }

  const { key } = await runner(desk, 'master_key.rotate');
  await until(() => fingerOf(minion, 'minion_master.pub') === key);
  await until(async () => (await runner(desk, 'master_key.retire')).retired);
  await until(() => fingerOf(master, 'master.pub') === key);

  const before = fingerOf(minion, 'minion.pub');
  await minion.kill();
  const keep = async (fun: string) => (await job(desk, 'web1', fun, { detach: true, deliverWithin: 3600 }))[0].jid;
  const jids = [await keep('key.rotate'), await keep('pillar.items')];
  await minion.start();
  const result = (jid: string) => until(async () => (await runner(desk, 'jobs.lookup_jid', { jid })).web1);
  expect([await result(jids[1]), await result(jids[0])]).toEqual([{}, fingerOf(minion, 'minion.pub')]);
  expect(fingerOf(minion, 'minion.pub')).not.toBe(before);

  await minion.kill();
  await until(async () => (await runner(desk, 'manage.last_seen')).web1 !== 'connected');
  expect(await other.start()).toContain('holds another key');
  const { stdout, status } = await operator.run('salt', '-t0', 'web1', 'test.ping');
  expect([status, stdout]).toEqual([1, expect.stringMatching(/\[Key denied\].*salt-key -d web1/s)]);
}
