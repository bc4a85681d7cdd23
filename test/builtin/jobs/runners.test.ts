import { expect, test } from 'vitest';
import { silentLogger } from '../../../src/core/logger.js';
import { SALT_VERSION, SALTPAN_VERSION } from '../../../src/core/version.js';
import { toWireArgs } from '../../../src/plugin/wire-args.js';
import { runnerContext } from '../../../src/runtime/local.js';
import { runFunction } from '../../../src/runtime/run-function.js';
import { type Bench, endGrace, openBench } from '../../master/jobs/bench.js';
import { auditEntries } from '../../support/fleet.js';
import { toDict, toPlain } from '../../support/values.js';

async function runnersOf({ opts, fleet }: Bench) {
  const ctx = (await runnerContext({ opts, log: silentLogger, signal: new AbortController().signal })).derive({
    fleet,
  });
  const outcome = (name: string, keywords: object = {}) =>
    runFunction(ctx, name, toWireArgs({ args: [], kwargs: toDict(keywords) }), ctx.catalog.runners);
  return {
    outcome,
    run: async (name: string, keywords: object = {}) => toPlain((await outcome(name, keywords)).value),
  };
}

/** Answers the next job for each of the minions. */
async function answerNext(bench: Bench, results: Record<string, unknown>, next = bench.sent.length) {
  await expect.poll(() => bench.sent[next], { interval: 2 }).toBeDefined();
  for (const [id, value] of Object.entries(results))
    await bench.answer(id, bench.sent[next]?.load.jid, { return: value });
}

test("a job is shown under Salt's headings", async () => {
  const bench = await openBench(['a', 'b', 'c']);
  const { run, outcome } = await runnersOf(bench);
  const { jid } = await bench.start({ fun: 'cmd.run', arg: ['true'], extra: toDict({ metadata: { ticket: 7 } }) });
  await bench.answer('a', jid, { return: '', out: 'txt' });
  await bench.answer('b', jid, { return: 'oops', retcode: 3 });
  const record = {
    Function: 'cmd.run',
    Arguments: ['true'],
    Target: '*',
    'Target-type': 'glob',
    User: expect.any(String),
    Metadata: { ticket: 7 },
    Minions: ['a', 'b', 'c'],
    StartTime: expect.stringMatching(/^\d{4}, [A-Z][a-z]{2} \d\d \d\d:\d\d:\d\d\.\d{6}$/),
    Result: {
      a: { return: '', retcode: 0, success: true, out: 'txt' },
      b: { return: 'oops', retcode: 3, success: true },
    },
  };
  expect(await run('jobs.list_job', { jid })).toEqual({ jid, ...record });
  expect(await run('jobs.print_job', { jid })).toEqual({ [jid]: record });
  expect(await run('jobs.last_run', { function: 'cmd.*' })).toEqual({ [jid]: record });
  expect(await run('jobs.last_run', { function: 'test.*' })).toBe(false);
  expect(await run('jobs.lookup_jid', { jid })).toEqual({ a: '', b: 'oops' });
  expect(await outcome('jobs.lookup_jid', { jid })).toMatchObject({ retcode: 0, outputter: 'txt' });
  expect(await run('jobs.lookup_jid', { jid, returned: false, missing: true })).toEqual({ c: 'Minion did not return' });
  expect(await run('jobs.exit_success', { jid })).toEqual({ a: true, b: false, c: false });
  expect(await outcome('jobs.lookup_jid', { jid: '20200101000000000000' })).toMatchObject({ retcode: 1 });
});

test('jobs are searched', async () => {
  const bench = await openBench(['web1', 'db1']);
  const { run } = await runnersOf(bench);
  const old = '20200316190000123456';
  await bench.answer('db1', old, { fun: 'pkg.install' });
  const state = (
    await bench.start({ tgt: 'web*', fun: 'state.apply', arg: [toDict({ __kwarg__: true, metadata: { by: 'ci' } })] })
  ).jid;
  const ping = (await bench.start({ tgt: 'web1,db1', type: 'list' })).jid;
  await bench.answer('web1', state, { retcode: 2 });
  for (const [filters, jids] of [
    [{}, [old, state, ping]],
    [{ search_function: 'state.*, pkg.*' }, [old, state]],
    [{ search_target: 'db*' }, [ping]],
    [{ search_metadata: { by: 'ci' } }, [state]],
    [{ search_minion: 'db1' }, [old, ping]],
    [{ search_user: 'somebody else' }, []],
    [{ failed: true }, [state]],
    [{ start_time: '2020, Mar 16 19:00', end_time: '2020-03-16T20:01:00+01:00' }, [old]],
    [{ start_time: '2020-03-16 19:01' }, [state, ping]],
  ] as const) {
    expect(Object.keys(await run('jobs.list_jobs', filters)), JSON.stringify(filters)).toEqual(jids);
  }
  expect(await run('jobs.list_jobs', { start_time: 'last week 2' })).toMatch(/start_time.*must be a time/);
  expect(await run('jobs.list_jobs_filter', { count: 2 })).toMatchObject([{ JID: state }, { JID: ping }]);
});

test('waiting jobs are listed and cancelled', async () => {
  const bench = await openBench(['a', 'b']);
  const { run, outcome } = await runnersOf(bench);
  const { jid } = await bench.start({ deliverWithin: 60, detach: true });
  expect(await run('jobs.cancel_waiting')).toMatch('Give a job ID');
  expect(await run('jobs.cancel_waiting', { minion: 'a' })).toEqual({ [jid]: ['a'] });
  expect(await run('jobs.list_waiting')).toMatchObject({ [jid]: { Function: 'test.ping', Waiting: ['b'] } });
  expect(await run('jobs.cancel_waiting', { jid })).toEqual({ [jid]: ['b'] });
  expect(await outcome('jobs.cancel_waiting', { jid })).toMatchObject({ retcode: 1 });
});

test('minions are sorted into up and down, by presence and by version', async () => {
  const bench = await openBench(['gone', 'ours', 'stock'], { transport: 'zeromq' });
  const { run } = await runnersOf(bench);
  await Promise.all(['gone', 'ours'].map(bench.arrive));
  bench.arriveAsStock('stock');
  bench.leave('gone');
  endGrace();
  const runAnswered = async (name: string, results: Record<string, unknown>, keywords = {}) =>
    (await Promise.all([run(name, keywords), answerNext(bench, results)]))[0];
  expect(await runAnswered('manage.status', { stock: true, ours: true })).toEqual({
    up: ['ours', 'stock'],
    down: ['gone'],
  });
  expect(await runAnswered('manage.present', { stock: true })).toEqual(['ours', 'stock']);
  expect(bench.sent.at(-1)?.load.tgt).toEqual(['stock']);
  await bench.saveGrains('ours', { ipv4: ['127.0.0.1', '192.0.2.7'] });
  expect(await run('manage.present', { subset: ['ours', 'gone'], show_ip: true })).toEqual({ ours: '192.0.2.7' });
  expect(await run('manage.not_alived', { subset: ['gone', 'ours'] })).toEqual(['gone']);
  expect(await run('manage.last_seen')).toMatchObject({ ours: 'connected', gone: expect.stringMatching(/Z$/) });
  const [versions, firstJob] = [run('manage.versions'), bench.sent.length];
  await answerNext(bench, { ours: SALT_VERSION, stock: '3006.16' });
  await answerNext(bench, { ours: '0.1.0-7', stock: '' }, firstJob + 1);
  expect(await versions).toEqual({
    'Up to date': { ours: SALT_VERSION },
    'Minion requires update': { stock: '3006.16' },
    'Minion offline': { gone: false },
    'Running Saltpan': { ours: '0.1.0-7' },
    'Running Salt': { stock: '3006.16' },
    Master: SALT_VERSION,
    "Master's Saltpan": SALTPAN_VERSION,
  });
  const jid = '20200101000000000000';
  expect(
    await runAnswered('jobs.active', { ours: [{ jid, fun: 'test.sleep', pid: 7 }], stock: 'nonsense' }),
  ).toMatchObject({
    [jid]: { Function: 'test.sleep', Running: [{ ours: 7 }], Returned: [] },
  });
  expect(await run('manage.down', { tgt: 'gone', removekeys: true })).toEqual(['gone']);
  expect((await bench.keyStore.ids('accepted')).sort()).toEqual(['ours', 'stock']);
  expect(auditEntries(bench.root).at(-1)).toMatchObject({ event: 'key', act: 'delete', id: 'gone', via: 'admin' });
});
