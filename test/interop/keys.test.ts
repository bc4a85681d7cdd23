import { copyFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, saltTools, until } from '../support/fleet.js';
import { fingerOf } from '../support/key-life.js';

test("Salt's minions work through a rotation of the master's key, and Salt's master with the files afterwards", {
  timeout: 300_000,
}, async () => {
  const fleet = Fleet.forTest({ pillar: { 'top.sls': "base: {'*': [word]}", 'word.sls': 'word: hello' } });
  const master = await (await fleet.master()).start();
  const strict = { sign_pub_messages: true, recon_default: 200, recon_max: 1000 };
  const { token } = await master.json('salt-run', 'join.create', 'ours');
  const [moves, stays, ours] = await Promise.all([
    fleet.minion(master, 'moves', strict, { tools: saltTools('3008') }).start(),
    fleet.minion(master, 'stays', strict, { tools: saltTools('3006') }).start(),
    fleet.minion(master, 'ours', { join_token: token }).start(),
  ]);
  const allServe = async (...ids: string[]) => {
    await master.untilAnswering(...ids);
    const pillars = await master.json('salt', '-t60', '-L', ids.join(), 'pillar.items');
    expect(ids.map((id) => Object.keys(pillars[id]))).toEqual(ids.map(() => ['word']));
  };
  const notMoved = async () => Object.keys((await master.json('salt-run', 'master_key.status')).not_moved);
  await master.untilAnswering('moves', 'stays', 'ours');
  const { key } = await master.json('salt-run', 'master_key.rotate');
  await allServe('moves', 'stays', 'ours');
  expect(await notMoved()).toEqual(['moves', 'stays']);

  await moves.kill();
  copyFileSync(join(master.root, 'pki/master_next.pub'), join(moves.root, 'pki/minion_master.pub'));
  await moves.start();
  await allServe('moves', 'stays', 'ours');
  expect(await notMoved()).toEqual(['stays']);
  await stays.kill();
  await master.run('salt-run', 'master_key.retire', 'force=True');
  await allServe('moves', 'ours');
  expect(await master.json('salt', '-t60', 'ours', 'key.rotate')).toEqual({ ours: fingerOf(ours, 'minion.pub') });
  expect(ours.logs()).not.toContain('Ignored a publish');

  await Promise.all([master.kill(), moves.kill()]);
  const { ret_port, publish_port } = master.config;
  const salt = await fleet.master({ ret_port, publish_port, auto_accept: false }, { tools: saltTools(), name: 'salt' });
  cpSync(join(master.root, 'pki'), join(salt.root, 'pki'), { recursive: true });
  await salt.start();
  await until(async () => (await ours.json('salt-call', 'key.finger_master').catch(() => ({}))).local === key);
  expect((await ours.run('salt-call', 'key.rotate')).stderr).toContain('cannot take a new key');
});
