import { expect, test } from 'vitest';
import { CORRECTION } from '../../../bench/chaos/audit.js';
import { administratorAs } from '../../../src/master/jobs/caller.js';
import { OVER_THE_LIMIT } from '../../../src/minion/jobs/job-limit.js';
import { openBench } from './bench.js';

const REFUSED = { return: OVER_THE_LIMIT, success: false, retcode: 1 };
const INTERRUPTED = { return: 'The job was interrupted', success: false, retcode: 1, interrupted: true };
const RAN = { return: 'ran' };

test('the jobs that minions refuse are counted once each, and a flood of them is one line in the log', async () => {
  const bench = await openBench(['m']);
  await bench.arrive('m');
  const jids = [];
  for (const answer of [REFUSED, REFUSED, INTERRUPTED, { return: OVER_THE_LIMIT }]) {
    const { jid } = await bench.start({ detach: true });
    for (const _ of ['sent', 'sent again']) await bench.answer('m', jid, answer);
    jids.push(jid);
  }
  expect(Object.fromEntries(bench.refusals.counts)).toEqual({ 'job-refused': 2, 'job-interrupted': 1 });
  expect(bench.logged).toEqual([
    `Job ${jids[0]} on 'm': ${OVER_THE_LIMIT}`,
    `Job ${jids[2]} on 'm': The job was interrupted`,
  ]);
});

test.each([
  ['a refusal gives way to a result', REFUSED, RAN, RAN],
  ['a refusal gives way to an interruption', REFUSED, INTERRUPTED, INTERRUPTED],
  ['an interruption gives way to a result', INTERRUPTED, RAN, RAN],
  ['an interruption outlasts a refusal', INTERRUPTED, REFUSED, INTERRUPTED],
  ['a result outlasts a refusal', RAN, REFUSED, RAN],
  ['a result outlasts an interruption', RAN, INTERRUPTED, RAN],
  ['a result outlasts another', RAN, { return: 'again' }, RAN],
])('in the store, %s', async (_, first, second, kept) => {
  const bench = await openBench(['m']);
  await bench.arrive('m');
  const { jid } = await bench.start({ detach: true });
  for (const answer of [first, second, second]) await bench.answer('m', jid, answer);
  expect((await bench.store.jobs.getReturn(jid, 'm')).load.get('return')).toBe(kept.return);
  const announced = bench.fired.filter(({ tag }) => tag.endsWith('/ret/m')).map(({ data }) => data.get('return'));
  expect(announced).toEqual([first.return]);
  // The chaos run finds false verdicts by this line.
  expect(bench.logged.filter((line) => line.match(CORRECTION))).toHaveLength(first === kept ? 0 : 1);
});

test('a pull leaves out the jobs that the minion has begun', async () => {
  const bench = await openBench(['m']);
  await bench.arrive('m');
  const [begun, missed] = [await bench.start({ detach: true }), await bench.start({ detach: true })];
  expect((await bench.pull('m', { unfinished: [begun.jid] })).jobs).toMatchObject([{ jid: missed.jid }]);
});

test('a minion without its journal is not given again what it was sent, and gets all else', async () => {
  const bench = await openBench(['m']);
  await bench.arrive('m');
  const start = async (job = {}) => (await bench.start({ detach: true, ...job })).jid;
  const [handed, next] = [await start({ deliverWithin: 60 }), await start({ deliverWithin: 60 })];
  const sent = await start();
  const pulled = async (fields = {}) => (await bench.pull('m', fields)).jobs.map(({ jid }) => jid);
  expect(await pulled()).toEqual([handed, sent]);
  await pulled({ starting: true, gap: true, unfinished: [handed] });
  expect(await pulled()).toEqual([handed, sent]);
  bench.leave('m');
  const missed = await start();
  bench.presence.signedIn('m');
  bench.subscriptions.onSubscriber('m', true);
  const later = await start();
  await pulled({ starting: true, gap: true });
  expect(await pulled()).toEqual([next, missed, later]);
  expect(bench.logged).toEqual([expect.stringMatching(`Job ${handed} no longer waits .* may have run`)]);
});

test('a job that is published again under its ID goes only to our minions that still owe it', async () => {
  const bench = await openBench(['done', 'owing', 'stock']);
  for (const id of ['done', 'owing']) await bench.arrive(id);
  bench.arriveAsStock('stock');
  const request = { target: { expression: '*', type: 'glob' }, fun: 'test.ping', arg: [], timeout: 5, detach: true };
  const publish = async (user, jid) =>
    (await bench.jobs.publisher.run(administratorAs(user), request, new AbortController().signal, jid).next()).value
      .jid;
  const jid = '20260101000000000001';
  await publish('Reactor', jid);
  await bench.answer('done', jid);
  await publish('Reactor', jid);
  expect(bench.sent.map(({ load, to }) => [load.jid, to])).toEqual([
    [jid, ['done', 'owing', 'stock']],
    [jid, ['owing']],
  ]);
  expect(bench.fired.filter(({ tag }) => tag.endsWith('/new'))).toHaveLength(1);
  expect(await publish('another', jid)).not.toBe(jid);
});
