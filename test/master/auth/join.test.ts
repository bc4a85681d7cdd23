import { existsSync, readFileSync, rmSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Acl } from '../../../src/master/operator/acl/authorise.js';
import { newJoinToken, proveJoinToken } from '../../../src/protocol/crypto/join-token.js';
import { nextLink } from '../../../src/protocol/crypto/key-chain.js';
import { writeTree } from '../../support/folders.js';
import { keyPair, startMaster, type TestMaster, toWire } from '../wire.js';
import { auditOf, job, minionOf, runner } from './key-bench.js';

let master: TestMaster;
beforeAll(async () => {
  master = await startMaster({ auto_accept: false });
});
afterAll(() => master.close());

const create = (match: string, more = {}) => runner(master, 'join.create', { match, ...more });
const filed = (id: string) =>
  ['minions', 'minions_pre', 'minions_rejected', 'minions_denied'].filter((to) =>
    existsSync(master.path('pki', to, id)),
  );

test('a token admits as many keys as it has uses, however many ask at once or again', async () => {
  const { token, id } = await create('web*, db1', { uses: 2 });
  const events = await master.events();
  const minions = ['web1', 'web2', 'web3', 'db1'].map((name) =>
    minionOf(master, name, { join_token: ` ${token}\r\n` }),
  );
  const outcomes = await Promise.all(minions.map((minion) => minion.start()));
  const admitted = minions.filter((_, at) => outcomes[at] === 'in');
  const ids = admitted.map(({ config }) => config.id).sort();
  expect(outcomes.filter((outcome) => outcome.includes(`The join token ${id} has no uses left`))).toHaveLength(2);
  expect(await admitted[0].start()).toBe('in');
  const listed = await runner(master, 'join.list');
  expect(listed[id]).toMatchObject({ status: 'used up', match: 'web*,db1', uses: 2, uses_left: 0, minions: ids });
  const audited = auditOf(master).filter((entry) => entry.join_token === id);
  expect(audited.map((entry) => `${entry.act} ${entry.id}`).sort()).toEqual(ids.map((one) => `accept ${one}`));
  await expect.poll(() => events.filter(({ data }) => data.join_token === id)).toHaveLength(2);
  const stored = ['saltpan.db', 'saltpan.db-wal'].map((name) => readFileSync(master.path('cache', name), 'latin1'));
  const { data } = await admitted[0].opts();
  const shown = JSON.stringify([listed, events, master.logged(), auditOf(master), stored, [...data]]);
  expect(shown).not.toContain(token.split('.')[3]);
});

test('a token that is not good leaves the key pending, and both sides say why', async () => {
  const [good, brief, revoked] = [await create('ok*'), await create('*', { ttl: '0.001s' }), await create('*')];
  expect(await runner(master, 'join.revoke', { id: revoked.token })).toBe(true);
  const cases = [
    ['ok1', brief.token, `${brief.id} has expired`],
    ['ok2', revoked.token, `${revoked.id} has been revoked`],
    ['ok3', good.token.slice(0, -1), `${good.id} is mistyped`],
    ['ok4', 'hunter2', 'is not known to the master'],
    ['other', good.token, `${good.id} is not for this minion's ID`],
  ];
  for (const [id, token, reason] of cases) {
    expect(await minionOf(master, id, { join_token: token }).start()).toMatch(
      RegExp(`^pending: .*join token ${reason}`),
    );
    expect(master.logged()).toContain(`The key of ${id} was not accepted: its join token ${reason}`);
    expect(auditOf(master).at(-1)).toMatchObject({ event: 'refusal', kind: 'join-token', minion: id });
    expect(filed(id)).toEqual(['minions_pre']);
  }
  expect(master.logged()).not.toContain('hunter2');
  const listed = await runner(master, 'join.list');
  expect([good, brief, revoked].map(({ id }) => listed[id].status)).toEqual(['valid', 'expired', 'revoked']);
  expect(await minionOf(master, 'ok3', { join_token: good.token }).start()).toBe('in');
  expect(filed('ok3')).toEqual(['minions']);
});

test('a token gives way to an accepted or rejected key, and not to a pending one', async () => {
  const { token, id } = await create('*', { uses: 3 });
  const pem = keyPair('b').publicPem;
  writeTree(master.path('pki'), { 'minions/had': pem, 'minions_rejected/out': pem, 'minions_pre/squatted': pem });
  const start = (name: string) => minionOf(master, name, { join_token: token }).start();
  expect([await start('had'), await start('out')]).toEqual(Array(2).fill(expect.stringContaining('does not replace')));
  expect(await start('squatted')).toBe('in');
  expect([filed('had'), filed('out'), filed('squatted')]).toEqual([
    ['minions', 'minions_denied'],
    ['minions_rejected'],
    ['minions'],
  ]);
  expect((await runner(master, 'join.list'))[id].minions).toEqual(['squatted']);
});

test("a sign-in's proof is good for no other key or ID, nor once that key is deleted", async () => {
  const { token } = await create('*', { uses: 9 });
  const fields = { saltpan_join: proveJoinToken(token, 'seen', keyPair('a').publicPem) };
  const offer = async (id: string, key: 'a' | 'b') => (await master.minion(id, key)).signIn(fields);
  expect(await offer('seen', 'b')).toMatchObject({ ret: true, saltpan_join_fault: 'mistyped' });
  expect(await offer('unseen', 'a')).toMatchObject({ ret: true, saltpan_join_fault: 'mistyped' });
  expect(await offer('seen', 'a')).toHaveProperty('session');
  rmSync(master.path('pki/minions/seen'));
  expect(await offer('seen', 'a')).toMatchObject({ ret: true, saltpan_join_fault: 'deleted' });
  for (const saltpan_join of [7, { id: 1, signature: [] }, { ...fields.saltpan_join, signature: 'x' }]) {
    expect(await (await master.minion('odd')).signIn({ saltpan_join, saltpan_keys: [1] })).toMatchObject({ ret: true });
  }
});

test('a deleted key does not come back by the token that admitted a key before it', async () => {
  const { token } = await create('turned', { uses: 9 });
  const pairs = [keyPair('a'), keyPair('b'), keyPair('master')];
  const saltpan_keys = pairs.map(({ publicPem: pem }, at) =>
    at === 0 ? { pem, signature: '' } : nextLink('minion turned', pairs[at - 1], pem),
  );
  const offer = async (at: number, fields = {}, by = token) => {
    const saltpan_join = proveJoinToken(by, 'turned', pairs[at].publicPem);
    return (await master.minion('turned', ['a', 'b', 'master'][at])).signIn({ saltpan_join, ...fields });
  };
  for (const at of [0, 1, 2]) expect(await offer(at, { saltpan_keys })).toHaveProperty('session');
  rmSync(master.path('pki/minions/turned'));
  for (const at of [0, 1, 2]) {
    expect(await offer(at)).toMatchObject({ ret: true, saltpan_join_fault: 'deleted' });
    rmSync(master.path('pki/minions_pre/turned'));
  }
  expect(await offer(2, {}, (await create('turned')).token)).toHaveProperty('session');
});

test('the audit log has only the ID of a token that is passed on, even of one that is cut short', async () => {
  const { token, id } = await create('*');
  writeTree(master.path('pki'), { 'minions/builder': keyPair('a').publicPem });
  await expect.poll(() => runner(master, 'manage.last_seen')).toHaveProperty('builder');
  await job(master, 'builder', 'cmd.run', { arg: [`enrol ${token} ${token.slice(0, -1)}`], detach: true });
  expect(auditOf(master).at(-1).calls[0].args).toEqual([`enrol saltpan1.${id}.REDACTED saltpan1.${id}.REDACTED`]);
});

test('a minion refuses a master that its token does not name, even one that accepts it', async () => {
  writeTree(master.path('pki'), { 'minions/wary': keyPair('a').publicPem });
  const minion = minionOf(master, 'wary', { join_token: newJoinToken(keyPair('b').publicPem).token });
  expect(await minion.start()).toMatch(/^untrusted: .*not the one that 'join_token' names/);
  expect(existsSync(minion.path('minion_master.pub'))).toBe(false);
});

test('bad terms are refused', async () => {
  expect(await create('*', { ttl: 'soon' })).toContain('ttl takes a duration such as 90s');
  expect(await create('*', { uses: 0 })).toContain('uses must be from 1');
  for (const match of ['', ' , ']) expect(await create(match)).toContain('match takes globs');
  expect(await runner(master, 'join.revoke', { id: 'j00000000000' })).toContain('There is no join token j00000000000');
});

test("a token, and a change of the master's key, need the wheel's rights too", () => {
  const publisher_acl = {
    runs: ['@runner'],
    all: ['@runner', '@wheel'],
    web: ['@join', { '@wheel': [{ 'key.accept': { args: ['web[^,]*$'] } }] }],
  };
  const acl = new Acl(master.opts.with(toWire({ publisher_acl })), undefined, undefined);
  const asking =
    (name: string, fun: string, ...arg: string[]) =>
    () =>
      acl.authoriseOnMaster({ user: name, name, via: 'publisher_acl' }, { client: 'runner', fun, arg });
  expect(asking('runs', 'join.create', 'web*')).toThrow('key.accept, which join.create needs');
  expect(asking('web', 'join.create', '*')).toThrow('key.accept, which join.create needs');
  expect(asking('runs', 'master_key.retire')).toThrow('key.delete, which master_key.retire needs');
  expect(asking('web', 'join.create', 'web*')).not.toThrow();
  expect(asking('all', 'master_key.rotate')).not.toThrow();
});
