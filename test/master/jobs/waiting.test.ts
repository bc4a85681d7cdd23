import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { type Bench, endGrace, type Job, openBench, outcomes } from './bench.js';

async function keep(bench: Bench, job: Job = {}) {
  const { jid, rest } = await bench.start({ detach: true, deliverWithin: 3600, ...job });
  return { jid, said: outcomes(await rest()) };
}

/** Our minion `m` has been here and has gone. */
async function withAbsentMinion(config: object) {
  const bench = await openBench(['m'], config);
  await bench.arrive('m');
  bench.leave('m');
  return bench;
}

describe.each(['tcp', 'zeromq'])('for our minion on %s', (transport) => {
  test('jobs outlast a restart of the master and are handed out one at a time, in order', async () => {
    const before = await withAbsentMinion({ transport });
    const [first, second] = [await keep(before), await keep(before)];
    expect(first.said).toEqual({ m: 'waiting' });
    await before.stop();
    const bench = await openBench(['m'], { transport }, before.root);
    expect(await bench.arrive('m')).toMatchObject([{ jid: first.jid }]);
    expect((await bench.pull('m', { unfinished: [first.jid] })).jobs).toEqual([]);
    // The reply was lost, so the minion does not know the job.
    expect((await bench.pull('m')).jobs).toMatchObject([{ jid: first.jid }]);
    expect(await bench.answer('m', first.jid)).toMatchObject({ more: true });
    expect((await bench.pull('m')).jobs).toMatchObject([{ jid: second.jid }]);
    expect((await bench.pull('m', { passed: [second.jid] })).jobs).toEqual([]);
  });

  test('the command says at once that the job waits', async () => {
    const bench = await withAbsentMinion({ transport });
    endGrace();
    expect(outcomes(await (await bench.start({ deliverWithin: 60 })).rest())).toEqual({ m: 'waiting' });
  });
});

test.each([
  ['an hour', 3_600_000, true],
  ['a year', 365 * 86_400_000, false],
])('jobs keep their order when the master restarts with its clock set back by %s', async (_, stepMs, idsRise) => {
  const before = await withAbsentMinion({});
  const first = await keep(before);
  await before.stop();
  const now = Date.now;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() - stepMs);
  onTestFinished(() => clock.mockRestore());
  const bench = await openBench(['m'], {}, before.root);
  const second = await keep(bench);
  expect(second.jid > first.jid).toBe(idsRise);
  expect(await bench.ask('waiting.list')).toMatchObject([{ jid: first.jid }, { jid: second.jid }]);
  expect(await bench.arrive('m')).toMatchObject([{ jid: first.jid }]);
  await bench.answer('m', first.jid);
  expect((await bench.pull('m')).jobs).toMatchObject([{ jid: second.jid }]);
});

test("while the clock is behind, a job does not get the ID of a probe from before the master's restart", async () => {
  const before = await withAbsentMinion({});
  await keep(before);
  const now = Date.now;
  const clock = vi.spyOn(Date, 'now').mockImplementation(() => now() - 3_600_000);
  onTestFinished(() => clock.mockRestore());
  before.jobs.probes.ask('1', ['m'], 0).close();
  const probe = before.sent.at(-1).load.jid;
  await before.stop();
  const { jid } = await keep(await openBench(['m'], {}, before.root));
  expect(jid > probe).toBe(true);
});

test('an expired or cancelled job is passed over', async () => {
  const bench = await withAbsentMinion({});
  await keep(bench, { deliverWithin: 0.001 });
  const [cancelled, wanted] = [await keep(bench), await keep(bench)];
  expect(await bench.ask('waiting.cancel', { jid: cancelled.jid })).toEqual({ [cancelled.jid]: ['m'] });
  expect(await bench.ask('waiting.list')).toMatchObject([{ jid: wanted.jid, waiting: ['m'] }]);
  expect(await bench.arrive('m')).toMatchObject([{ jid: wanted.jid }]);
  expect(await bench.ask('waiting.cancel', { minion: 'm' })).toEqual({});
});

test('a job that expires is logged once, and counted for each minion that never got it', async () => {
  const ids = Array.from({ length: 13 }, (_, n) => `m${n}`);
  const bench = await openBench(ids);
  const [{ jid }] = [await keep(bench, { deliverWithin: 60 }), await keep(bench)];
  await bench.arrive('m0');
  for (const _ of ['expired', 'again']) await bench.jobs.waiting.dropExpired(Date.now() + 60_000);
  expect(bench.logged).toEqual([
    expect.stringMatching(`^Job ${jid} no longer waits for 'm.* and 2 more: its time has`),
  ]);
  expect(Object.fromEntries(bench.refusals.counts)).toEqual({ 'kept-job-dropped': 12 });
});

test('a job is not handed to another machine under the same ID', async () => {
  const bench = await withAbsentMinion({});
  await keep(bench);
  await bench.keyStore.write('accepted', 'm', 'another key');
  expect(await bench.arrive('m')).toEqual([]);
  expect(bench.logged).toEqual([expect.stringContaining('key has changed')]);
});

test("deleting a key drops the minion's jobs and data, also while the master is down", async () => {
  const before = await openBench(['a', 'b']);
  await Promise.all(['a', 'b'].map(before.arrive));
  await Promise.all(['a', 'b'].map((id) => before.saveGrains(id, { os: 'Debian' })));
  await keep(before);
  before.revoke('a');
  await expect.poll(() => before.ask('waiting.list')).toMatchObject([{ waiting: ['b'] }]);
  await before.stop();
  const bench = await openBench([], {}, before.root);
  expect([await bench.ask('waiting.list'), await bench.store.minions.data('b')]).toEqual([[], { id: 'b' }]);
});

test('the ACL is checked again at delivery', async () => {
  const before = await withAbsentMinion({});
  await keep(before, { fun: 'cmd.run' });
  const allowed = await keep(before);
  await before.stop();
  const bench = await openBench(['m'], { publisher_acl_blacklist: { modules: ['cmd.*'] } }, before.root);
  expect(await bench.arrive('m')).toMatchObject([{ jid: allowed.jid }]);
  expect(bench.logged).toEqual([expect.stringContaining('cmd.run is in publisher_acl_blacklist')]);
});

test('a stock minion on tcp is sent each job once, after the one before has returned', async () => {
  const bench = await openBench(['m']);
  const received = () => bench.sent.filter(({ to }) => to?.includes('m')).map(({ load }) => load.jid);
  const [first, second] = [await keep(bench), await keep(bench)];
  bench.arriveAsStock('m');
  await expect.poll(received).toEqual([first.jid]);
  bench.leave('m');
  bench.arriveAsStock('m');
  const third = await keep(bench);
  expect(received()).toEqual([first.jid]);
  await bench.answer('m', first.jid, { saltpan: undefined });
  expect(received()).toEqual([first.jid, second.jid]);
  // Our minion replaces it, and cannot know whether the second job ran.
  bench.leave('m');
  expect(await bench.arrive('m')).toMatchObject([{ jid: third.jid }]);
});

test('a job stays in line if the stock minion leaves before it is sent', async () => {
  const bench = await openBench(['m']);
  const { jid } = await keep(bench);
  bench.arriveAsStock('m');
  bench.leave('m');
  await expect.poll(() => bench.sent.length).toBe(2);
  await expect.poll(() => bench.ask('waiting.list')).toMatchObject([{ jid, waiting: ['m'] }]);
});

test('a command waits for a connected minion that is busy with an earlier kept job', async () => {
  const bench = await openBench(['m']);
  const first = await keep(bench);
  await bench.arrive('m');
  const second = await bench.start({ deliverWithin: 60, timeout: 0 });
  for (const nth of [0, 1]) await bench.answerProbe('m', false, nth);
  await bench.answer('m', first.jid);
  await bench.answer('m', second.jid);
  expect(outcomes(await second.rest())).toEqual({ m: 'return' });
});

test('a stock minion on zeromq cannot be waited for, and the command says so', async () => {
  const bench = await openBench(['m'], { transport: 'zeromq' });
  bench.arriveAsStock('m');
  expect((await keep(bench)).said).toEqual({ m: 'cannot-wait' });
  expect(outcomes(await (await bench.start({ deliverWithin: 60, timeout: 0 })).rest())).toEqual({ m: 'cannot-wait' });
  expect(await bench.ask('waiting.list')).toEqual([]);
});
