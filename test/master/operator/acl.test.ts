import { describe, expect, test } from 'vitest';
import { callsOf } from '../../../src/master/jobs/calls.js';
import { Targets } from '../../../src/master/jobs/targets.js';
import { Acl } from '../../../src/master/operator/acl/authorise.js';
import { Dict } from '../../../src/value/value.js';
import { toDict } from '../../support/values.js';
import { openBench } from '../jobs/bench.js';

const IDS = ['db1', 'new', 'web1', 'web2'];
const keywords = (fields: object) => ({ __kwarg__: true, ...fields });

const config = {
  publisher_acl: {
    ann: ['test.*', { 'web*': ['pkg.*'] }, { 'G@role:db': 'service.status' }, '@runner'],
    'ops_*': ['.*'],
    '(bob|bea)': [
      { '*': [{ 'service.restart': { args: ['nginx$', null] } }, { 'state.apply': [{ kwargs: { test: 'True' } }] }] },
    ],
    nothing: [],
  },
  publisher_acl_blacklist: { users: ['ops_mallory'], modules: ['cmd.*'] },
};

async function openAcl(settings: object = config) {
  const bench = await openBench(IDS, settings);
  for (const id of ['db1', 'web1', 'web2']) await bench.saveGrains(id, { role: id.slice(0, -1) });
  const { store } = bench;
  const accepted = { has: (id: string) => IDS.includes(id), ids: () => IDS, onRevoked() {} };
  const authoriser = new Acl(bench.opts, new Targets(accepted, store.minions, new Dict()), store.jobs);
  const reach = async (name: string, expression: string, fun: string | string[], ...arg: unknown[]) => {
    const caller = { user: name, name, via: name === 'root' ? 'admin' : 'publisher_acl' } as const;
    return authoriser.authorise(caller, callsOf(toDict({ fun, arg })), { expression, type: 'compound' }).then(
      ({ minions }) => minions.join(),
      (error) => `${error.name}: ${error.message}`,
    );
  };
  return { bench, authoriser, reach };
}

const refused = (words = '') =>
  expect.stringMatching(new RegExp(`^DeniedError: Authorization error occurred.*${words}`));

test('users, functions and targets', async () => {
  const { reach } = await openAcl();
  expect(await reach('ann', '*', 'test.ping')).toBe(IDS.join());
  expect(await reach('ann', 'mail*', 'test.ping')).toBe('');
  expect(await reach('ann', 'web*', 'pkg.install')).toBe('web1,web2');
  expect(await reach('ann', '*', 'pkg.install')).toEqual(refused('only on some minions'));
  expect(await reach('ann', 'web1', 'file.remove')).toEqual(refused('run file.remove'));
  expect(await reach('ops_1', 'db1', 'file.remove')).toBe('db1');
  for (const user of ['anna', 'bobby', 'nothing'])
    expect(await reach(user, '*', 'test.ping')).toEqual(refused('no rights'));
});

test('a target must be proved to lie within the permitted one; empty or unknown is not', async () => {
  const { reach } = await openAcl();
  expect(await reach('ann', 'G@role:db', 'service.status')).toBe('db1');
  expect(await reach('ann', 'new', 'service.status')).toEqual(refused());
  expect(await reach('ann', 'mail*', 'service.status')).toEqual(refused());
});

test('every function of a compound job needs its own permission', async () => {
  const { reach } = await openAcl();
  expect(await reach('ann', 'web1', ['test.ping', 'pkg.install'], [], [])).toBe('web1');
  expect(await reach('ann', 'web1', ['test.ping', 'file.remove'], [], [])).toEqual(refused());
  expect(await reach('ann', 'db1', ['test.ping', 'pkg.install'], [], [])).toEqual(refused());
  await expect(reach('ann', 'db1', [])).rejects.toThrow('one list of arguments for each');
});

test('arguments are checked as the minion will read them', async () => {
  const { reach } = await openAcl();
  expect(await reach('bob', 'web1', 'service.restart', 'nginx', 1)).toBe('web1');
  expect(await reach('bea', 'web1', 'state.apply', 'web', keywords({ test: true }))).toBe('web1');
  for (const [fun, ...arg] of [
    ['service.restart', 'sshd', 1],
    ['service.restart', 'nginx'],
    ['service.restart', 'nginx', keywords({})],
    ['state.apply', 'web'],
    ['state.apply', keywords({ test: true }), 'test=False'],
    ['state.apply', keywords({ test: false }), keywords({ test: true })],
    ['state.apply', keywords({ test: true }), keywords({ test: false })],
    ['state.apply', keywords({ test: true }), { __kwarg__: 1, test: false }],
  ]) {
    expect(await reach('bob', 'web1', String(fun), ...arg), JSON.stringify(arg)).toEqual(
      refused('with these arguments'),
    );
  }
});

test('the blacklist outranks every permission, and binds root too', async () => {
  const { reach } = await openAcl();
  expect(await reach('ops_mallory', '*', 'test.ping')).toEqual(refused('blacklist'));
  expect(await reach('ops_1', '*', ['test.ping', 'cmd.run'], [], [])).toEqual(refused('blacklist'));
  expect(await reach('root', '*', 'cmd.run')).toEqual(refused('blacklist'));
});

test("find_job needs no rule for one's own job on its own minions, and only there", async () => {
  const { bench, reach } = await openAcl();
  const jid = '20260101000000000000';
  await bench.store.jobs.add({
    jid,
    fun: 'x.y',
    user: 'bob',
    load: new Dict(),
    minions: ['web1'],
    openEnded: false,
  });
  expect(await reach('bob', 'web1', 'saltutil.find_job', jid)).toBe('web1');
  expect(await reach('bob', 'db1', 'saltutil.find_job', jid)).toEqual(refused());
  expect(await reach('ann', 'web1', 'saltutil.find_job', jid)).toEqual(refused());
});

test('sudo keeps the rights of root unless sudo_acl is set', async () => {
  expect((await openAcl()).authoriser.administrator('root', 'ann')).toMatchObject({ user: 'sudo_ann', via: 'admin' });
  const { authoriser } = await openAcl({ ...config, sudo_acl: true });
  expect(authoriser.administrator('root', 'ann')).toEqual({ user: 'sudo_ann', via: 'publisher_acl', name: 'ann' });
});

describe('a fault in the lists stops the master', () => {
  test.each([
    [{ publisher_acl: { ann: ['*'] } }, /publisher_acl for 'ann'.*'\*'/],
    [{ publisher_acl: { ann: [{ 'web* and': ['test.*'] }] } }, /publisher_acl for 'ann'.*Invalid compound/],
    [{ publisher_acl: { ann: [{ '*': [{ 'cmd.run': { arg: ['ls'] } }] }] } }, /'args'/],
    [{ publisher_acl: { ann: [{ a: ['x'], b: ['y'] }] } }, /one key/],
    [{ publisher_acl_blacklist: { user: ['ann'] } }, /'users' and 'modules'/],
  ])('%j', async (settings, message) => {
    await expect(openBench([], settings)).rejects.toThrow(message);
  });
});
