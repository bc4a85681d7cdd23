import { expect, test } from 'vitest';
import { silentLogger } from '../../src/core/logger.js';
import type { Caller } from '../../src/master/jobs/authorise.js';
import { Refusals } from '../../src/master/refusals.js';
import { peerRoutes } from '../../src/master/routes/peers.js';
import type { MinionPrincipal } from '../../src/master/routes/route.js';
import type { Value } from '../../src/value/value.js';
import { openBench } from '../jobs/bench.js';
import { toDict, toPlain } from '../support/values.js';

const forever = new AbortController().signal;

test('a runner or wheel function runs apart from the master, as a job with its user and events', async () => {
  const { fleet, fired, ask } = await openBench(['web1']);
  const events = (await fleet.follow('shop/*', forever))[Symbol.asyncIterator]();
  const { jid, ...result } = await fleet.call({ client: 'runner', fun: 'event.send', arg: ['shop/a'] }, forever);
  expect(result).toMatchObject({ value: true, success: true });
  expect((await events.next()).value.tag).toBe('shop/a');
  expect(fired.map(({ tag }) => tag)).toEqual([`salt/run/${jid}/new`, 'shop/a', `salt/run/${jid}/ret`]);
  const { user } = await ask('jobs.get', { jid });
  const data = { fun: 'runner.event.send', jid, user, fun_args: ['shop/a'], return: true, success: true };
  expect(toPlain(fired[2]?.data ?? null)).toMatchObject(data);
  expect((await ask('jobs.returns', { jid }))[0][1].return).toMatchObject(data);

  const later = await fleet.start({ client: 'wheel', fun: 'key.lst', arg: [] });
  const ended = () => toPlain(fired.find(({ tag }) => tag === `salt/wheel/${later}/ret`)?.data ?? null);
  await expect
    .poll(ended, { timeout: 30_000 })
    .toMatchObject({ success: false, return: expect.stringMatching(/not available/) });
});

test('@runner, @wheel and @module entries grant only what they name', async () => {
  const publisher_acl = {
    all: ['.*'],
    runner: ['@runner'],
    keys: ['@key'],
    narrow: [{ '@jobs': ['list_jobs'] }, { '@wheel': [{ 'key.accept': { args: ['web.*'] } }] }],
  };
  // With no room, a call that is authorised meets the limit instead of starting a process.
  const { service, opts } = await openBench([], { publisher_acl });
  opts.data.update(toDict({ runner_max_running: 0 }));
  const allowed = (name: string, client: 'runner' | 'wheel', fun: string, ...arg: string[]) =>
    service.runs
      .start({ user: name, name, via: 'publisher_acl' } as Caller, { client, fun, arg })
      .catch((error) => /runner_max_running/.test(error.message));
  expect(await allowed('all', 'runner', 'jobs.list_jobs')).toBe(false);
  expect(await allowed('runner', 'runner', 'jobs.list_jobs')).toBe(true);
  expect(await allowed('runner', 'wheel', 'key.list_all')).toBe(false);
  expect(await allowed('keys', 'wheel', 'key.list_all')).toBe(true);
  expect(await allowed('keys', 'runner', 'keyx.list')).toBe(false);
  expect(await allowed('narrow', 'runner', 'jobs.list_jobs')).toBe(true);
  expect(await allowed('narrow', 'runner', 'jobs.lookup_jid')).toBe(false);
  expect(await allowed('narrow', 'wheel', 'key.accept', 'web1')).toBe(true);
  expect(await allowed('narrow', 'wheel', 'key.accept', 'db1')).toBe(false);
});

test('a peer reads only the results of jobs that it started', async () => {
  const { service, arrive, answer, start } = await openBench(['web1', 'db1'], { peer: { '.*': ['test.*'] } });
  const ask = async (id: string, command: string, fields: object) =>
    toPlain(
      (await peerRoutes(service, new Refusals(silentLogger))[command]?.(
        { id } as MinionPrincipal,
        toDict(fields),
      )) as Value,
    );
  await arrive('web1');
  const { jid } = await ask('db1', 'minion_pub', { tgt: 'web1', fun: 'test.ping' });
  await answer('web1', jid);
  expect(await ask('db1', 'pub_ret', { jid })).toEqual({ web1: { ret: true } });
  expect(await ask('web1', 'pub_ret', { jid })).toEqual({});
  expect(await ask('db1', 'pub_ret', { jid: (await start({ detach: true })).jid })).toEqual({});
  expect(await ask('db1', 'minion_pub', { tgt: '*', fun: 'test.ping,cmd.run', arg: ['', 'id'] })).toEqual({});
});

test("a peer cannot guess another minion's pillar piece by piece", async () => {
  const { service } = await openBench(['web1', 'db1'], { peer: { '.*': ['test.ping'] } });
  await service.store.minions.saveData('db1', { pillar: toDict({ password: 'hunter2' }) });
  await service.store.minions.saveData('web1', { pillar: toDict({}) });
  const { minion_pub: publish } = peerRoutes(service, new Refusals(silentLogger));
  const reached = async (tgt: string, type: string) =>
    toPlain(await publish({ id: 'web1' }, toDict({ tgt, tgt_type: type, fun: 'test.ping' }))).minions;
  expect(await reached('password:hunter2', 'pillar')).toEqual(['db1']);
  expect(await reached('db* and I@password:hunter2', 'compound')).toEqual(['db1']);
  expect(await reached('password:h*', 'pillar')).toBeUndefined();
  expect(await reached('password:^h', 'pillar_pcre')).toBeUndefined();
  expect(await reached('J@password:^h or I@password:h*', 'compound')).toBeUndefined();
});
