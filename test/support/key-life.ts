import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'vitest';
import { fingerprint } from '../../src/protocol/crypto/keys.js';
import { type Fleet, type Node, until } from './fleet.js';

export function fingerOf(node: Node, file: string) {
  return fingerprint(readFileSync(join(node.root, 'pki', file), 'utf8'));
}

/** A minion joins, both keys are rotated, and it is reinstalled. It is on one master, and the operator may be on another. */
export async function lifeOfAKey(fleet: Fleet, operator: Node, master: Node) {
  const { token } = await operator.json('salt-run', 'join.create', 'web*', 'uses=1', 'ttl=1h');
  const minion = await fleet.minion(master, 'web1', { join_token: token, log_level_logfile: 'trace' }).start();
  await until(() => master.logs().includes('accepted by the join token'));
  await operator.untilAnswering('web1');
  const salt = async (...args: string[]) => (await operator.json('salt', '-t30', 'web1', ...args)).web1;
  const shown = [
    await salt('test.get_opts'),
    await operator.json('salt-run', 'jobs.last_run', 'function=*join.create'),
  ];
  expect(JSON.stringify(shown)).toContain('.REDACTED');
  expect(JSON.stringify(shown) + minion.logs() + master.logs()).not.toContain(token.split('.')[3]);

  const { key } = await operator.json('salt-run', 'master_key.rotate');
  await until(() => fingerOf(minion, 'minion_master.pub') === key);
  await until(async () => (await operator.run('salt-run', 'master_key.retire')).status === 0);
  await until(() => fingerOf(master, 'master.pub') === key);

  const before = fingerOf(minion, 'minion.pub');
  await minion.kill();
  const keep = async (...args: string[]) =>
    /\d{20}/.exec((await operator.run('salt', '--async', '--deliver-within=1h', 'web1', ...args)).stdout)[0];
  const jids = [await keep('key.rotate'), await keep('pillar.items')];
  await minion.start();
  const result = (jid: string) => until(async () => (await operator.json('salt-run', 'jobs.lookup_jid', jid)).web1);
  expect([await result(jids[1]), await result(jids[0])]).toEqual([{}, fingerOf(minion, 'minion.pub')]);
  expect(fingerOf(minion, 'minion.pub')).not.toBe(before);

  await minion.kill();
  rmSync(join(minion.root, 'pki'), { recursive: true });
  await minion.start();
  await until(() => minion.logs().includes('holds another key'));
  const { stdout, status } = await operator.run('salt', '-t0', 'web1', 'test.ping');
  expect([status, stdout]).toEqual([1, expect.stringMatching(/\[Key denied\].*salt-key -d web1/s)]);
  return minion;
}
