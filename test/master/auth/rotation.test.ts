import { existsSync, readFileSync, renameSync, rmSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from 'vitest';
import { signPublicKey } from '../../../src/master/auth/keys/key-signature.js';
import { keysFrom, nextLink } from '../../../src/protocol/crypto/key-chain.js';
import { fingerprint } from '../../../src/protocol/crypto/keys.js';
import { writeTree } from '../../support/folders.js';
import { keyPair, masterSite, serveSite, startMaster, type TestMaster } from '../wire.js';
import { auditOf, minionOf, runner } from './key-bench.js';

/** It has the key that the other masters here start with. */
let unrotated: TestMaster;
beforeAll(async () => {
  const { publicPem } = keyPair('a');
  unrotated = await startMaster(
    { auto_accept: false },
    { 'pki/minions/web1': publicPem, 'pki/minions/away': publicPem },
  );
});
afterAll(() => unrotated.close());

test('a chain leads only forwards, for its owner, and as far as its signatures hold', () => {
  const [first, a, b] = [keyPair('master'), keyPair('a'), keyPair('b')];
  const start = { pem: first.publicPem, signature: '' };
  const chain = [start, nextLink('master', first, a.publicPem), nextLink('master', a, b.publicPem)];
  const from = (pair, links = chain, owner = 'master') => keysFrom(owner, links, (pem) => pem === pair.publicPem);
  expect(from(a)).toEqual([a.publicPem, b.publicPem]);
  expect(from(first, chain, 'minion web1')).toEqual([first.publicPem]);
  expect(from(first, [start, nextLink('master', b, a.publicPem), chain[2]])).toEqual([first.publicPem]);
  expect(from(b, chain.slice(0, 2))).toEqual([]);
});

test("minions come back through the master's rotations, and older ones keep its old key until it is retired", async () => {
  const site = await masterSite({}, { 'pki/master.pub': keyPair('master').publicPem });
  // This is how Salt 3008 leaves the files.
  for (const kind of ['pem', 'pub']) {
    renameSync(site.path(`pki/master.${kind}`), site.path(`pki/boss.${kind}`));
    symlinkSync(site.path(`pki/boss.${kind}`), site.path(`pki/master.${kind}`));
  }
  let master = await serveSite(site);
  onTestFinished(() => master.close());
  const file = (name: string) => readFileSync(site.path('pki', name), 'utf8').trim();
  const first = keyPair('master');
  const { token } = await runner(master, 'join.create', { match: '*' });
  const away = minionOf(master, 'away', { master_finger: fingerprint(first.publicPem) });
  const [here, late] = [minionOf(master, 'here'), minionOf(master, 'late', { join_token: token })];
  expect([await away.start(), await here.start()]).toEqual(['in', 'in']);
  expect(await runner(master, 'master_key.retire')).toContain('none to retire');

  const second = (await runner(master, 'master_key.rotate')).key;
  expect([await here.start(false), here.read('minion_master.pub')]).toEqual(['in', first.publicPem]);
  expect([await here.start(), fingerprint(here.read('minion_master.pub'))]).toEqual(['in', second]);
  const third = (await runner(master, 'master_key.rotate')).key;
  expect(fingerprint(file('master_next.pub'))).toBe(third);
  // An old key opens the later ones in this record, so it must be as private as `master.pem`.
  expect(statSync(site.path('pki/master_rotations.json')).mode & 0o777).toBe(0o600);
  expect(await here.start()).toBe('in');
  const stock = await master.signedIn('stock');
  expect(await stock.request('ping')).toBe(true);
  await expect
    .poll(() => runner(master, 'master_key.status'))
    .toEqual({
      key: third,
      old_keys: [fingerprint(first.publicPem), second],
      not_moved: { away: expect.any(String), stock: expect.stringMatching(/^Salt: copy/) },
    });
  expect(await runner(master, 'master_key.retire')).toContain('Nothing was retired, as 2 of the minions');

  expect(Object.keys((await runner(master, 'master_key.retire', { force: true })).not_moved)).toEqual([
    'away',
    'stock',
  ]);
  expect([fingerprint(file('master.pub')), existsSync(site.path('pki/master_next.pub'))]).toEqual([third, false]);
  expect(await stock.request('ping')).toEqual({ unsealed: 'bad load' });
  await expect(stock.signIn()).rejects.toThrow("does not bear the master's signature");
  expect(auditOf(master).flatMap(({ act }) => (act?.endsWith('_master') ? [act] : []))).toEqual(
    ['rotate', 'rotate', 'retire', 'retire'].map((act) => `${act}_master`),
  );

  // A crash can come after the record is written and before the key files are.
  await master.stop();
  const retiredTo = file('boss.pem');
  rmSync(site.path('pki/boss.pem'));
  writeTree(site.path('pki'), { 'boss.pem': first.privatePem });
  master = await serveSite(site);
  expect(file('master.pem')).toBe(retiredTo);
  // A pin that cannot be saved, as on a full disk, does not keep a minion out.
  const handle = await open(site.path('pki/master.pub'));
  await handle.close();
  const flush = vi.spyOn(Object.getPrototypeOf(handle), 'datasync').mockRejectedValueOnce(new Error('no space left'));
  onTestFinished(() => flush.mockRestore());
  expect([await away.start(), away.read('minion_master.pub')]).toEqual(['in', first.publicPem]);
  for (const minion of [away, late, here]) {
    expect([await minion.start(), fingerprint(minion.read('minion_master.pub'))]).toEqual(['in', third]);
  }
  away.config.master_port = unrotated.opts.get('ret_port');
  expect(await away.start()).toMatch(/^untrusted: .*not the one that this minion pinned/);

  await master.stop();
  writeFileSync(site.path('pki/master_rotations.json'), '{"version": 1, "ke');
  await expect(serveSite(site)).rejects.toThrow(/master_rotations.json cannot be used.*Restore it/s);
});

test("a stored signature of the master's key is made anew, by the same signing key", async () => {
  const signing = keyPair('b');
  const files = {
    'pki/master_pubkey_signature': signPublicKey(signing.privateKey, keyPair('master').publicPem, 'PKCS1v15-SHA1'),
    'right.pem': signing.privatePem,
    'wrong.pem': keyPair('a').privatePem,
  };
  const master = await startMaster({ master_sign_pubkey: true, master_use_pubkey_signature: true }, files);
  onTestFinished(master.close);
  const minion = minionOf(master, 'web1', { verify_master_pubkey_sign: true });
  writeFileSync(minion.path('master_sign.pub'), signing.publicPem);
  const rotate = (name: string) => runner(master, 'master_key.rotate', { signing_key: master.path(name) });
  expect(await rotate('wrong.pem')).toContain("is not the key that made the master's stored signature");
  const { key } = await rotate('right.pem');
  expect([await minion.start(), fingerprint(minion.read('minion_master.pub'))]).toEqual(['in', key]);
  await runner(master, 'master_key.retire', { force: true });
  expect(await minion.start()).toBe('in');
  expect(readFileSync(master.path('pki/master_pubkey_signature'), 'utf8')).toBe(
    signPublicKey(signing.privateKey, minion.read('minion_master.pub'), 'PKCS1v15-SHA1'),
  );
});

test("a minion's rotation survives a stop at any step, and needs an accepted key", async () => {
  const [old, next] = [keyPair('a'), keyPair('b')];
  const master = unrotated;
  const accepted = () => readFileSync(master.path('pki/minions/web1'), 'utf8');
  const minion = minionOf(master, 'web1');
  const before = await master.signedIn('web1');
  const keys = [{ pem: old.publicPem, signature: '' }, nextLink('minion web1', old, next.publicPem)];
  writeFileSync(minion.path('minion_rotations.json'), JSON.stringify({ version: 1, keys }));
  expect([await minion.start(), accepted()]).toEqual(['in', old.publicPem]);
  writeFileSync(minion.path('minion.pem'), next.privatePem);
  expect([await minion.start(), accepted(), minion.read('minion.pub')]).toEqual(['in', next.publicPem, next.publicPem]);
  expect(await before.request('ping')).toEqual({ unsealed: 'bad load' });
  expect(await before.signIn()).toMatchObject({ ret: false });

  const third = await minion.rotate();
  expect([accepted(), minion.read('minion.pub')]).toEqual([third, third]);
  expect(auditOf(master).filter(({ act }) => act === 'rotate')).toMatchObject([
    { id: 'web1', former: fingerprint(old.publicPem) },
    { id: 'web1', former: fingerprint(next.publicPem), fingerprint: fingerprint(third) },
  ]);
  // A master that is restored from a backup has missed both.
  writeFileSync(master.path('pki/minions/web1'), old.publicPem);
  expect([await minion.start(), accepted()]).toEqual(['in', third]);

  writeTree(master.path('pki'), { 'minions/web2': old.publicPem, 'minions_rejected/web1': old.publicPem });
  expect(await (await master.minion('web2', 'b')).signIn({ saltpan_keys: keys })).toMatchObject({ ret: false });
  rmSync(master.path('pki/minions/web1'));
  await expect(minion.rotate()).rejects.toThrow(/The key was not changed.*has rejected/s);
  rmSync(master.path('pki/minions_rejected/web1'));
  await expect(minion.rotate()).rejects.toThrow(/The key was not changed.*has not accepted/s);
  expect(minion.read('minion.pub')).toBe(third);
});
