import { describe, expect, test, vi } from 'vitest';
import { StoreError } from '../../../src/store/store-error.js';
import { toDict, toPlain } from '../../support/values.js';
import { endGrace, openBench, outcomes } from './bench.js';

const patientProbes = { extra: toDict({ gather_job_timeout: 2 }), timeout: 0 };

describe.each(['tcp', 'zeromq'])('on %s', (transport) => {
  test('a minion known to be gone is named at once, with when it was last seen, and never gets the job', async () => {
    const bench = await openBench(['up', 'gone'], { transport });
    await Promise.all(['up', 'gone'].map(bench.arrive));
    const before = Date.now();
    bench.leave('gone');
    endGrace();
    const job = await bench.start({ timeout: 3600 });
    expect(await bench.arrive('gone')).toEqual([]);
    await bench.answer('up', job.jid);
    const events = await job.rest();
    expect(outcomes(events)).toEqual({ gone: 'not-connected', up: 'return' });
    expect(events[0]).toMatchObject({ lastSeen: expect.toSatisfy((time) => time >= before) });
  });

  test('who is ours, and when it was seen, outlasts a restart of the master', async () => {
    const first = await openBench(['m'], { transport });
    await first.arrive('m');
    await first.stop();
    const bench = await openBench(['m'], { transport }, first.root);
    endGrace();
    expect(await (await bench.start()).rest()).toMatchObject([
      { cause: 'not-connected', lastSeen: expect.any(Number) },
    ]);
  });

  test('just after the start a job waits for its minion, but not past its timeout or its command', async () => {
    const bench = await openBench(['m'], { transport });
    const cancel = new AbortController();
    await (await bench.start({ detach: true, timeout: 0 })).rest();
    const abandoned = await bench.start({}, cancel.signal);
    cancel.abort(new Error('interrupted'));
    await expect(abandoned.rest()).rejects.toThrow('interrupted');
    const job = await bench.start();
    expect(await bench.arrive('m')).toMatchObject([{ jid: job.jid }]);
    await bench.answer('m', job.jid);
    expect(outcomes(await job.rest())).toEqual({ m: 'return' });
    expect((await bench.pull('m')).jobs).toEqual([]);
  });

  test('past the timeout a job goes only to a minion that it was sent to, and only while its command waits', async () => {
    const bench = await openBench(['slow', 'absent'], { transport });
    await bench.arrive('slow');
    const cancel = new AbortController();
    await (await bench.start({ detach: true, timeout: 0 })).rest();
    const job = await bench.start({ ...patientProbes, extra: toDict({ gather_job_timeout: 60 }) }, cancel.signal);
    const pulled = async (jobs) => (await jobs).filter(({ fun }) => fun === 'test.ping').map(({ jid }) => jid);
    expect([await pulled(bench.arrive('absent')), await pulled(bench.arrive('slow'))]).toEqual([[], [job.jid]]);
    cancel.abort(new Error('interrupted'));
    await expect.poll(() => pulled(bench.arrive('slow'))).toEqual([]);
  });

  test('a slow job is waited for, and each other silence gets its cause', async () => {
    const ids = ['slow', 'crashed', 'vanished', 'mute', 'frozen', 'interrupted', 'revoked'];
    const bench = await openBench(ids, { transport });
    await Promise.all(ids.map(bench.arrive));
    const job = await bench.start(patientProbes);
    bench.leave('vanished');
    bench.revoke('revoked');
    for (const id of ['slow', 'crashed', 'frozen']) await bench.answerProbe(id, true);
    await bench.answer('interrupted', job.jid, { interrupted: true, retcode: 1 });
    await bench.answerProbe('crashed', false, 1);
    await bench.answer('slow', job.jid);
    expect(outcomes(await job.rest())).toEqual({
      slow: 'return',
      crashed: 'died',
      vanished: 'died',
      mute: 'no-response',
      frozen: 'still-running',
      interrupted: 'died',
      revoked: 'key-not-accepted',
    });
    expect(await bench.ask('jobs.find')).toMatchObject([{ fun: 'test.ping' }]);
  });
});

test('a stock minion that subscribes late on tcp is sent what never reached it, once', async () => {
  const bench = await openBench(['late', 'early']);
  bench.arriveAsStock('early');
  await bench.start();
  for (const id of ['late', 'early', 'late']) {
    bench.leave(id);
    bench.arriveAsStock(id);
  }
  expect(bench.sent.map(({ to }) => to)).toEqual([['early'], ['late']]);
});

test('on zeromq an early job is repeated only for stock minions that cannot have run and forgotten it', async () => {
  const bench = await openBench(['late', 'restarted', 'steady'], { transport: 'zeromq' });
  const { jid } = await bench.start({ tgt: 'os:Red Hat', type: 'grain' });
  for (const id of ['restarted', 'restarted', 'steady']) bench.arriveAsStock(id);
  await expect
    .poll(() => bench.sent[1]?.load)
    .toMatchObject({ jid, tgt: ['L@late,steady', 'and', '(', 'G@os:Red Hat', ')'] });
});

test('on zeromq an early job is not repeated for a stock minion that has answered an earlier one', async () => {
  const bench = await openBench(['late', 'steady'], { transport: 'zeromq' });
  bench.arriveAsStock('steady');
  await bench.answer('steady', (await bench.start({ tgt: 'steady' })).jid, { saltpan: undefined });
  const { jid } = await bench.start();
  await expect.poll(() => bench.sent.filter(({ load }) => load.jid === jid)[1]?.load.tgt).toEqual(['late']);
});

test("our salt-call on a stock minion's machine does not make that minion look gone", async () => {
  const bench = await openBench(['m'], { transport: 'zeromq' });
  bench.arriveAsStock('m');
  bench.presence.signedIn('m');
  await bench.answer('m', 'req');
  expect(await bench.ask('minions.presence')).toMatchObject({ m: { whereabouts: 'unknown' } });
});

test('only a sealed request, and no mere sign-in, makes our offline minion count as a stock one', async () => {
  const bench = await openBench(['m'], { transport: 'zeromq' });
  await bench.arrive('m');
  bench.leave('m');
  const keep = async () => outcomes(await (await bench.start({ detach: true, deliverWithin: 60 })).rest());
  bench.presence.signedIn('m');
  expect(await keep()).toEqual({ m: 'waiting' });
  bench.arriveAsStock('m');
  expect(await keep()).toEqual({ m: 'cannot-wait' });
});

test('a minion stays connected when a second daemon with its ID comes and goes', async () => {
  const bench = await openBench(['m'], { transport: 'zeromq' });
  await bench.arrive('m');
  const topic = `saltpan/${'f'.repeat(32)}`;
  bench.subscriptions.onTopic(topic, true);
  expect((await bench.pull('m', { topic })).heard).toBe(true);
  bench.subscriptions.onTopic(topic, false);
  expect(await bench.ask('minions.presence')).toMatchObject({ m: { whereabouts: 'connected' } });
});

test("a minion cannot claim another's presence topic, or one that nobody holds", async () => {
  const bench = await openBench(['a', 'b'], { transport: 'zeromq' });
  await bench.arrive('a');
  expect((await bench.pull('b', { topic: `saltpan/${'61'.padEnd(32, '0')}` })).heard).toBe(false);
  expect((await bench.pull('b')).heard).toBe(false);
});

test('an ID that is spelled out and not accepted is explained; a pattern is not', async () => {
  const bench = await openBench(['web1']);
  await bench.keyStore.write('pending', 'web2', 'key');
  const explained = async (tgt: string, type = 'glob') => {
    const job = await bench.start({ tgt, type });
    if (job.jid) await bench.answer('web1', job.jid);
    return outcomes(await job.rest());
  };
  expect(await explained('web2')).toEqual({ web2: 'key-not-accepted' });
  expect(await explained('web1,web3', 'list')).toEqual({ web1: 'return', web3: 'key-not-accepted' });
  expect(await explained('web*')).toEqual({ web1: 'return' });
  expect(await explained('typo')).toEqual({});
});

test('progress comes before the result, and only from minions that were sent the job', async () => {
  const bench = await openBench(['m', 'other']);
  const job = await bench.start({ tgt: 'm', live: true });
  const progress = [{ kind: 'output', text: 'hello' }, { kind: 'from the future' }];
  for (const id of ['other', 'm']) await bench.request(id, '_saltpan_progress', { jid: job.jid, progress });
  await bench.answer('m', job.jid);
  expect(await job.rest()).toMatchObject([{ type: 'progress', id: 'm', progress: progress[0] }, { type: 'return' }]);
  expect(bench.sent[0]?.load.saltpan_live).toBe(true);
});

test('a reader that stalls loses progress but no result', async () => {
  const ids = Array.from({ length: 40 }, (_, n) => `m${n}`);
  const bench = await openBench(ids);
  const job = await bench.start({ live: true });
  const text = 'x'.repeat(100_000);
  const progress = Array(100).fill({ kind: 'output', text });
  const readBack = vi.spyOn(bench.store.jobs, 'getReturn');
  await bench.request('m0', '_saltpan_progress', { jid: job.jid, progress });
  await Promise.all(ids.map((id) => bench.answer(id, job.jid, { return: id + text })));
  const events = await job.rest();
  expect(events.filter((event) => event.type === 'return' && event.value === event.id + text)).toHaveLength(40);
  expect(events.length).toBeLessThan(40 + 20);
  expect(readBack.mock.calls.length).toBeGreaterThan(30);
});

test('short results that arrive together are not read back from the store', async () => {
  const ids = Array.from({ length: 40 }, (_, n) => `m${n}`);
  const bench = await openBench(ids);
  const job = await bench.start();
  const readBack = vi.spyOn(bench.store.jobs, 'getReturn');
  await Promise.all(ids.map((id) => bench.answer(id, job.jid)));
  expect((await job.rest()).filter((event) => event.type === 'return' && event.value === true)).toHaveLength(40);
  expect(readBack).not.toHaveBeenCalled();
});

test('the master prunes its store by itself', async () => {
  const bench = await openBench(['m'], { keep_jobs_seconds: 1 });
  await bench.start({ detach: true });
  expect(await bench.ask('jobs.find')).toHaveLength(1);
  await expect.poll(() => bench.ask('jobs.find'), { interval: 500 }).toEqual([]);
});

describe('a return', () => {
  test("is stored and announced once, under Salt's tags", async () => {
    const bench = await openBench(['m']);
    const { jid } = await bench.start({ arg: ['x'] });
    const acks = await Promise.all(['first', 'second'].map((value) => bench.answer('m', jid, { return: value })));
    expect(acks).toEqual(Array(2).fill({ outcome: 'stored', more: false }));
    expect(bench.fired.map(({ tag }) => tag)).toEqual(
      ['new', 'publish', 'ret/m'].map((end) => `salt/job/${jid}/${end}`),
    );
    expect(bench.fired.map(({ data }) => toPlain(data))).toMatchObject([
      { jid, tgt: '*', tgt_type: 'glob', fun: 'test.ping', arg: ['x'], minions: ['m'], missing: [] },
      { jid, ret: '' },
      { jid, id: 'm', return: 'first' },
    ]);
    expect(await bench.ask('jobs.returns', { jid })).toEqual([['m', { return: 'first', retcode: 0, success: true }]]);
  });

  test('that cannot be stored is shown to the operator but not acknowledged', async () => {
    const bench = await openBench(['ours', 'stock']);
    const job = await bench.start();
    const full = vi.spyOn(bench.store.jobs, 'addReturn').mockRejectedValue(new StoreError('the disk is full'));
    expect(await bench.answer('ours', job.jid)).toMatchObject({ outcome: 'failed' });
    await expect(bench.answer('stock', job.jid, { saltpan: undefined })).rejects.toThrow('the disk is full');
    expect(outcomes(await job.rest())).toEqual({ ours: 'return', stock: 'return' });
    full.mockRestore();
    expect(await bench.answer('ours', job.jid)).toMatchObject({ outcome: 'stored' });
    expect(bench.fired.filter(({ tag }) => tag.includes('/ret/'))).toHaveLength(1);
  });

  test('is refused for a job that was aimed elsewhere, or whose ID is not one', async () => {
    const bench = await openBench(['web1', 'db1']);
    const { jid } = await bench.start({ tgt: 'web1' });
    for (const wrong of [jid, '../../etc/passwd', '9'.repeat(20), `${jid}\n`]) {
      expect(await bench.answer('db1', wrong)).toMatchObject({ outcome: 'refused' });
    }
    expect(await bench.ask('jobs.returns', { jid })).toEqual([]);
  });

  test('is taken from a minion that matched a broadcast by grains that the master had out of date', async () => {
    const bench = await openBench(['web1', 'web2', 'db1'], { transport: 'zeromq' });
    await bench.saveGrains('web2', { role: 'old' });
    const { jid, minions } = await bench.start({ tgt: 'web* and G@role:new', type: 'compound' });
    expect(minions).toEqual(['web1']);
    expect([await bench.answer('web2', jid), await bench.answer('db1', jid)]).toMatchObject([
      { outcome: 'stored' },
      { outcome: 'refused' },
    ]);
  });

  test("from salt-call or from another master's job gets a record that belongs to no user", async () => {
    const bench = await openBench(['a', 'b']);
    await bench.answer('a', 'req', { fun: 'state.apply', fun_args: ['web'], user: 'ann' });
    for (const id of ['a', 'b']) await bench.answer(id, '20200101000000000000', { fun: 'cmd.run' });
    expect(await bench.ask('jobs.find')).toMatchObject([
      { fun: 'state.apply', arg: ['web'], tgt: 'a' },
      { fun: 'cmd.run' },
    ]);
    expect(await bench.ask('jobs.returns', { jid: '20200101000000000000' })).toHaveLength(2);
    expect(await bench.ask('jobs.find', { user: 'ann' })).toEqual([]);
  });

  test("of a minion's own job is stored once if it is sent again, even after the master restarts", async () => {
    const first = await openBench(['a', 'b']);
    const own = { fun: 'state.apply', saltpan_own: '20200101000000000000' };
    const returns = ({ fired }) => fired.filter(({ tag }) => tag.includes('/ret/'));
    for (const id of ['a', 'b', 'b']) await first.answer(id, 'req', own);
    expect(returns(first)).toHaveLength(2);
    await first.stop();
    const second = await openBench(['a', 'b'], {}, first.root);
    for (const id of ['b', 'a']) expect(await second.answer(id, 'req', own)).toMatchObject({ outcome: 'stored' });
    expect(returns(second)).toEqual([]);
    expect(await second.ask('jobs.find')).toMatchObject([{ tgt: 'b' }, { tgt: 'a' }]);
  });

  test('of several functions fails if any of them did', async () => {
    const bench = await openBench(['m']);
    const job = await bench.start({ fun: ['a.b', 'c.d'], arg: [[], []] });
    await bench.answer('m', job.jid, { retcode: { 'a.b': 0, 'c.d': 2 }, success: { 'a.b': true, 'c.d': false } });
    expect(await job.rest()).toMatchObject([{ retcode: 2, success: false }]);
    expect(await bench.ask('jobs.find', { failed: true, functions: ['c.*'] })).toHaveLength(1);
  });
});

describe('a target', () => {
  test.each([3, 120])('may match a minion with no data, but is not proved to (%i minions)', async (count) => {
    const others = Array.from({ length: count }, (_, n) => `db${n}`);
    const bench = await openBench(['web', 'new', ...others]);
    await Promise.all(['web', ...others].map((id) => bench.saveGrains(id, { role: id })));
    expect(await bench.ask('minions.match', { tgt: 'role:web', tgt_type: 'grain' })).toEqual(['new', 'web']);
    expect(await bench.targets.proven({ expression: 'not G@role:db*', type: 'compound' })).toEqual(['web']);
  });

  test('names no nodegroup on the wire', async () => {
    const bench = await openBench(['web1', 'db1'], { nodegroups: { front: 'web*' } });
    expect((await bench.start({ tgt: 'front', type: 'nodegroup' })).minions).toEqual(['web1']);
    expect(bench.sent[0]?.load).toMatchObject({ tgt: '( web* )', tgt_type: 'compound' });
    await expect(bench.start({ tgt: 'frnt', type: 'nodegroup' })).rejects.toThrow("Did you mean 'front'?");
  });
});
