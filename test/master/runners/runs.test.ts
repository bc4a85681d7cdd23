import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { LiveConfig } from '../../../src/config/live.js';
import { silentLogger } from '../../../src/core/logger.js';
import { Refusals } from '../../../src/master/auth/refusals.js';
import type { MinionPrincipal } from '../../../src/master/auth/route.js';
import type { Caller } from '../../../src/master/jobs/caller.js';
import { followEvents } from '../../../src/master/operator/commands/events.js';
import { reactorService } from '../../../src/master/reactor/reactor.js';
import { ReactorTable } from '../../../src/master/reactor/table.js';
import { peerRoutes } from '../../../src/master/routes/peers.js';
import { EventBus } from '../../../src/protocol/events/bus.js';
import { eventJson } from '../../../src/protocol/events/json.js';
import { Dict, dict, Tuple, type Value } from '../../../src/value/value.js';
import { tempFolder } from '../../support/folders.js';
import { toDict, toPlain } from '../../support/values.js';
import { openBench } from '../jobs/bench.js';

const forever = new AbortController().signal;

const peerRoutesOf = ({ jobs, runs, targets, store }) =>
  peerRoutes(jobs.publisher, runs, targets, store.jobs, new Refusals(silentLogger));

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
  const { runs, opts } = await openBench([], { publisher_acl });
  opts.data.update(toDict({ runner_max_running: 0 }));
  const allowed = (name: string, client: 'runner' | 'wheel', fun: string, ...arg: string[]) =>
    runs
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

test('the answer to a query is stored and announced only if nobody waits for it', async () => {
  const { fleet, ask, fired } = await openBench([], { sharedsecret: 'swordfish' });
  const call = { client: 'runner', fun: 'jobs.list_jobs', arg: [] } as const;
  const stored = async (jid: string) => (await ask('jobs.returns', { jid }))[0]?.[1].return.return;
  const { jid, value } = await fleet.call(call, forever);
  expect([toPlain(value), await stored(jid)]).toEqual([{}, expect.stringContaining('is not kept')]);
  const secret = await fleet.call({ client: 'runner', fun: 'config.get', arg: ['sharedsecret'] }, forever);
  expect(secret.value).toBe('swordfish');
  expect(JSON.stringify([await stored(secret.jid), fired.map(({ data }) => toPlain(data))])).not.toContain('swordfish');
  const later = await fleet.start(call);
  await expect.poll(() => stored(later), { timeout: 30_000 }).toHaveProperty(jid);
});

test('a secret that is written, or read back from pillar, is in no record and no event', async () => {
  const settings = { osenv: { driver: 'env' }, pillar_roots: { base: [tempFolder()] } };
  const { fleet, ask, fired } = await openBench([], settings);
  const records: unknown[] = [];
  for (const [client, fun, ...arg] of [
    ['runner', 'sdb.set', 'sdb://osenv/KEY', 'swordfish'],
    ['wheel', 'pillar_roots.write', 'data=swordfish', 'path=a.sls'],
    ['wheel', 'pillar_roots.read', 'a.sls'],
  ] as const) {
    const { jid, success } = await fleet.call({ client, fun, arg }, forever);
    expect(success).toBe(true);
    records.push(await ask('jobs.get', { jid }), await ask('jobs.returns', { jid }));
  }
  const seen = JSON.stringify([records, fired.map(({ data }) => toPlain(data))]);
  expect(seen).toMatch(/sdb:\/\/osenv\/KEY.*a\.sls/);
  expect(seen).not.toContain('swordfish');
});

test('a follower that stops reading is dropped once its events weigh too much', async () => {
  const bus = new EventBus(silentLogger);
  const stream = followEvents(bus, '*', forever);
  await stream.next();
  const blob = Buffer.alloc(8 * 1024 * 1024);
  for (let count = 0; count < 100; count++) bus.fire('shop/large', dict({ blob }));
  let read = 0;
  await expect(async () => {
    for await (const _ of stream) read++;
  }).rejects.toThrow('some were lost');
  expect(read).toBe(32 + 31);
});

test('data that JSON cannot hold is given as text', () => {
  expect(eventJson(new Dict([[new Tuple([1]), 2]]), {})).toBe('{"unprintable": "{(1,): 2}"}');
  expect(eventJson(new Dict().set(1, 2).set('a', 3), { sortKeys: true })).toContain('unprintable');
});

test('a flooded entry of the reactor drops what is past its limit, says so, and costs another entry nothing', async () => {
  const folder = tempFolder({ 'ping.sls': 'ping: {local.test.echo: [tgt: web1, arg: [{{ tag }}]]}' });
  const reactor = ['flood/*', 'calm/*'].map((tag) => ({ [tag]: join(folder, 'ping.sls') }));
  const { jobs, runs, opts, sent } = await openBench(['web1'], {
    reactor,
    reactor_worker_hwm: 3,
    reactor_worker_threads: 1,
  });
  const errors: string[] = [];
  const log = { ...silentLogger, error: (line: string) => void errors.push(line) };
  const [bus, stop] = [new EventBus(log), new AbortController()];
  const refusals = new Refusals(log);
  const parts = {
    config: new LiveConfig(opts),
    log,
    bus,
    publisher: jobs.publisher,
    runs,
    refusals,
    cluster: undefined,
  };
  const serving = reactorService(parts, await ReactorTable.load(opts))(stop.signal);
  onTestFinished(() => {
    stop.abort();
    return serving;
  });
  for (let count = 0; count < 10; count++) bus.fire(`flood/${count}`, dict());
  bus.fire('calm/0', dict());
  const echoed = () => sent.map(({ load }) => load.arg[0]).sort();
  await expect.poll(echoed, { timeout: 30_000 }).toEqual(['calm/0', 'flood/0', 'flood/1', 'flood/2']);
  await expect
    .poll(() => errors)
    .toEqual([expect.stringContaining('reactor_worker_hwm'), expect.stringContaining('after 7 events')]);
  expect(refusals.counts.get('reaction-dropped')).toBe(7);
  bus.fire('flood/later', dict());
  await expect.poll(echoed, { timeout: 30_000 }).toContain('flood/later');
});

async function peerBench() {
  const bench = await openBench(['web1', 'db1'], { peer: { '.*': ['test.*'] } });
  const routes = peerRoutesOf(bench);
  const ask = async (id: string, command: string, fields: object) =>
    toPlain((await routes[command]?.({ id } as MinionPrincipal, toDict(fields))) as Value);
  await bench.arrive('web1');
  return { ...bench, ask };
}

test('minion_publish waits for the results, under the same rules', async () => {
  const { ask, answer, sent } = await peerBench();
  const results = ask('db1', 'minion_publish', { tgt: 'web1', fun: 'test.ping', form: 'full', tmo: 30 });
  await expect.poll(() => sent).toHaveLength(1);
  const { jid, user } = sent[0].load;
  await answer('web1', jid);
  expect([user, await results]).toEqual([
    'peer:db1',
    { __jid__: jid, web1: { id: 'web1', ret: true, retcode: 0, success: true } },
  ]);
  expect(await ask('db1', 'minion_publish', { tgt: 'web1', fun: 'cmd.run', arg: ['id'] })).toEqual({});
  expect(sent).toHaveLength(1);
});

test('a peer reads only the results of jobs that it started', async () => {
  const { ask, answer, start } = await peerBench();
  const { jid } = await ask('db1', 'minion_pub', { tgt: 'web1', fun: 'test.ping' });
  await answer('web1', jid);
  expect(await ask('db1', 'pub_ret', { jid })).toEqual({ web1: { ret: true } });
  expect(await ask('web1', 'pub_ret', { jid })).toEqual({});
  expect(await ask('db1', 'pub_ret', { jid: (await start({ detach: true })).jid })).toEqual({});
  expect(await ask('db1', 'minion_pub', { tgt: '*', fun: 'test.ping,cmd.run', arg: ['', 'id'] })).toEqual({});
});

test("a peer cannot guess another minion's pillar piece by piece", async () => {
  const bench = await openBench(['web1', 'db1'], { peer: { '.*': ['test.ping'] } });
  await bench.store.minions.saveData('db1', { pillar: toDict({ password: 'hunter2' }) });
  await bench.store.minions.saveData('web1', { pillar: toDict({}) });
  const { minion_pub: publish } = peerRoutesOf(bench);
  const reached = async (tgt: string, type: string) =>
    toPlain(await publish({ id: 'web1' }, toDict({ tgt, tgt_type: type, fun: 'test.ping' }))).minions;
  expect(await reached('password:hunter2', 'pillar')).toEqual(['db1']);
  expect(await reached('db* and I@password:hunter2', 'compound')).toEqual(['db1']);
  expect(await reached('password:h*', 'pillar')).toBeUndefined();
  expect(await reached('password:^h', 'pillar_pcre')).toBeUndefined();
  expect(await reached('J@password:^h or I@password:h*', 'compound')).toBeUndefined();
});
