import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { JidSource } from '../../src/core/jid.js';
import { JobLimit, MAX_UNFINISHED, OVER_THE_LIMIT } from '../../src/minion/jobs/job-limit.js';
import { Journal, REMEMBERED_JOBS } from '../../src/minion/jobs/journal.js';
import { ResultFiles } from '../../src/minion/jobs/result-files.js';
import { namesIn } from '../../src/system/files/inspect.js';
import { until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toDict } from '../support/values.js';
import { ScriptedMaster } from './scripted-master.js';

const job = (jid, changes = {}) => ({ jid, fun: 'test.echo', arg: [jid], tgt: '*', user: 'root', ...changes });
const folderOf = (master) => join(master.node.root, 'cache/saltpan-jobs');
const answersTo = (master, jid) => [
  ...new Set(master.sent('_return').flatMap((load) => (load.jid === jid ? [load.return] : []))),
];

/** The minion behaves as if it had so many other jobs, until the returned function is called. */
function occupy(count) {
  const [admit, others] = [JobLimit.prototype.admit, Array.from({ length: count }, (_, n) => `other${n}`)];
  let limit: JobLimit;
  const spy = vi.spyOn(JobLimit.prototype, 'admit').mockImplementation(function (offered) {
    if (limit !== this) for (const jid of others) this.force(jid);
    limit = this;
    return admit.call(this, offered);
  });
  onTestFinished(() => spy.mockRestore());
  return () => {
    spy.mockRestore();
    for (const jid of others) limit.release(jid);
  };
}

function breakJournal() {
  const begin = Journal.prototype.begin;
  const spy = vi.spyOn(Journal.prototype, 'begin').mockImplementation(async function (...args) {
    await begin.apply(this, args);
    throw new Error('no space left on device');
  });
  onTestFinished(() => spy.mockRestore());
  return () => spy.mockRestore();
}

async function ourMaster(config = {}) {
  const master = await ScriptedMaster.start(config);
  master.offered = [];
  return Object.assign(master, {
    minion: await master.joined(),
    /** Returns once the minion has pulled these jobs, and finished one that came after them. */
    async handOver(...jobs) {
      const last = `last${master.requests.length}`;
      master.offered = [...jobs, job(last, { fun: 'saltutil.find_job' })];
      master.publish('test.ping', [], { saltpan_kept: true });
      await master.returnOf(last);
    },
  });
}

test('a job that was refused at the limit does not run when a pull hands it over again', async () => {
  const master = await ourMaster();
  const free = occupy(MAX_UNFINISHED);
  await master.handOver(job('a'));
  free();
  await master.handOver(job('a'), job('b'));
  await Promise.all([master.returnOf('a'), master.returnOf('b')]);
  expect([answersTo(master, 'a'), answersTo(master, 'b')]).toEqual([[OVER_THE_LIMIT], ['b']]);
});

test('a refusal that a crash kept from the outbox is sent by the next daemon, which does not run the job', async () => {
  const master = await ScriptedMaster.start();
  const line = { begin: 'a', master: 'salt:4506', fun: 'test.echo', refusal: OVER_THE_LIMIT };
  writeTree(folderOf(master), { journal: `{"version":1}\n${JSON.stringify(line)}\n` });
  master.offered = [job('a'), job('b')];
  await master.joined();
  await Promise.all([master.returnOf('a'), master.returnOf('b')]);
  expect(answersTo(master, 'a')).toEqual([OVER_THE_LIMIT]);
});

test('a refusal stays one when the outbox has no room and the master does not take it at first', async () => {
  const master = await ScriptedMaster.start({ outbox_max_size: 1 });
  await master.joined();
  master.onRequest = (load) => (load.get('cmd') === '_return' ? 'try later' : undefined);
  occupy(MAX_UNFINISHED);
  const jid = master.publish('test.echo', ['x'.repeat(1_100_000)]);
  await until(() => master.sent('_return').length >= 2);
  expect(answersTo(master, jid)).toEqual([OVER_THE_LIMIT]);
  expect(master.sent('_return')[0].fun_args).toBeUndefined();
});

test('a kept job runs past the limit', async () => {
  const master = await ourMaster();
  occupy(MAX_UNFINISHED);
  await master.handOver(job('a'), job('kept', { saltpan_kept: true }));
  expect([(await master.returnOf('a')).return, (await master.returnOf('kept')).return]).toEqual([
    OVER_THE_LIMIT,
    'kept',
  ]);
});

test('without a journal, a kept job and one past the limit get no verdict, and run when they are offered again', async () => {
  const master = await ourMaster();
  const [mend, free] = [breakJournal(), occupy(MAX_UNFINISHED)];
  const jobs = [job('a'), job('kept', { saltpan_kept: true })];
  await master.handOver(...jobs);
  free();
  expect((await master.run('test.ping')).return).toBe(true);
  expect([answersTo(master, 'a'), answersTo(master, 'kept')]).toEqual([[], []]);
  mend();
  await master.handOver(...jobs);
  expect([(await master.returnOf('a')).return, (await master.returnOf('kept')).return]).toEqual(['a', 'kept']);
  expect(master.sent('_saltpan_pull').flatMap(({ passed }) => passed)).toEqual([]);
});

test('a job that cannot be journalled runs only once the master has heard of it', async () => {
  const master = await ourMaster({ request_channel_timeout: 3, request_channel_tries: 1 });
  breakJournal();
  master.onRequest = (load) =>
    load.get('cmd') === '_saltpan_progress' && load.get('jid') === 'unheard' ? 'try later' : undefined;
  await master.handOver(job('unheard'), job('heard'));
  expect((await master.returnOf('unheard')).return).toMatch(/^The job was not run: .* nor reach the master/);
  expect((await master.returnOf('heard')).return).toBe('heard');
  expect(master.requests.find(({ jid }) => jid === 'heard')).toMatchObject({ cmd: '_saltpan_progress', progress: [] });
});

test("reactions wait in order, across a restart, can be ended, and leave room for an operator's job", async () => {
  const master = await ourMaster();
  const free = occupy(MAX_UNFINISHED - 10);
  await master.handOver(...['c', 'killed', 'a', 'b'].map((jid) => job(jid, { user: 'Reactor' })));
  expect((await master.run('saltutil.find_job', ['c'])).return).toMatchObject({ jid: 'c' });
  await master.run('saltutil.kill_job', ['killed']);
  expect((await master.returnOf('killed')).return).toMatch(/signal 9/);
  expect((await master.run('test.ping')).return).toBe(true);
  const ran = () => master.sent('_return').filter(({ user, success }) => user === 'Reactor' && success);
  await master.minion.stop();
  expect(ran()).toEqual([]);
  free();
  await master.joined();
  await until(() => ran().length === 3);
  expect(ran().map(({ jid }) => jid)).toEqual(['c', 'a', 'b']);
});

test('the reactions that wait and the refusals are bounded, and each finished job lets one reaction start', async () => {
  const limit = new JobLimit();
  const load = toDict({ user: 'Reactor' });
  const admissions = Array.from({ length: 10_901 }, (_, n) => limit.admit({ jid: `${n}`, calls: [], load }));
  expect([admissions.lastIndexOf('now'), admissions.indexOf('full')]).toEqual([899, 10_900]);
  limit.release('5');
  expect(await Promise.race([admissions[901].then(() => 901), admissions[900].then(() => 900)])).toBe(900);
  expect(Array.from({ length: 10_001 }, (_, n) => limit.refuse(`r${n}`)).indexOf(false)).toBe(10_000);
});

test('a published job that a flood may have pushed out of the journal runs only if the master still offers it', async () => {
  const master = await ScriptedMaster.start();
  master.offered = [];
  const opening = vi.spyOn(Journal, 'open');
  onTestFinished(() => opening.mockRestore());
  await master.joined();
  const journal = await opening.mock.results[0].value;
  await master.run('test.echo', ['first'], { jid: '100002' });
  await until(() => journal.unfinished.size === 0);
  expect(journal.hasForgottenWithin(60_000)).toBe(false);
  const flood = Array.from({ length: REMEMBERED_JOBS }, (_, n) => `${200_000 + n}`);
  await Promise.all(flood.flatMap((jid) => [journal.begin(jid, { master: 'm', fun: 'f' }), journal.finish(jid)]));
  expect(journal.has('100002')).toBe(false);
  expect([journal.hasForgottenWithin(120_000), journal.hasForgottenWithin(0)]).toEqual([true, false]);
  master.offered = [job('100001')];
  master.publish('test.echo', ['second'], { jid: '100002' });
  await master.returnOf('100001');
  await master.run('test.ping', [], { jid: '300000' });
  expect(answersTo(master, '100002')).toEqual(['first']);
});

test('a reply to a pull is not used if a flood has turned the journal over since the minion asked', async () => {
  const master = await ourMaster();
  await master.handOver();
  const forgot = vi.spyOn(Journal.prototype, 'hasForgottenWithin').mockImplementationOnce(() => {
    master.offered = [job('fresh')];
    return true;
  });
  onTestFinished(() => forgot.mockRestore());
  master.offered = [job('stale')];
  master.publish('test.ping', [], { saltpan_kept: true });
  await master.returnOf('fresh');
  expect(answersTo(master, 'stale')).toEqual([]);
});

test('after a long run of publishes the minion asks for the jobs that the master may have dropped', async () => {
  const master = await ourMaster();
  await master.handOver();
  master.offered = [job('dropped')];
  for (let n = 0; n < 1000; n++) {
    master.publish('test.ping', [], { tgt: 'another' });
    if (n % 100 === 0) await master.run('test.ping');
  }
  expect((await master.returnOf('dropped')).return).toBe('dropped');
});

test('a scheduled job does not take the ID of one from before a restart, though the clock was set back', async () => {
  const now = vi.spyOn(JidSource.prototype, 'next').mockReturnValueOnce('20260101000000000099');
  onTestFinished(() => now.mockRestore());
  const master = await ScriptedMaster.start({ schedule: { beat: { function: 'test.ping', hours: 1 } } });
  writeTree(folderOf(master), { journal: '{"version":1}\n{"end":"20260101000000000099"}\n' });
  master.offered = [];
  await master.joined();
  expect((await master.returnOf('req')).saltpan_own).toBe(now.mock.results[1].value);
});

test('the journal takes new lines without growing, so a full disk does not stop it', async () => {
  const master = await ScriptedMaster.start();
  const { opts, log } = await master.host();
  const [journal, path] = [await Journal.open(opts, log), join(folderOf(master), 'journal')];
  const { size } = statSync(path);
  await Promise.all(Array.from({ length: 500 }, (_, n) => journal.begin(`job${n}`, { master: 'm', fun: 'f' })));
  await journal.close();
  expect(statSync(path).size).toBe(size);
  expect(JSON.parse(readFileSync(path, 'utf8').trimEnd().split('\n').at(-1)).begin).toBe('job499');
});

test('results are saved and delivered while the disk is slow to flush, and one flush runs at a time', async () => {
  const master = await ourMaster();
  let release: () => void;
  const flushed = new Promise<void>((resolve) => {
    release = resolve;
  });
  const flush = vi.spyOn(ResultFiles.prototype, 'flush').mockReturnValue(flushed);
  onTestFinished(() => {
    release();
    flush.mockRestore();
  });
  master.onRequest = (load) => (load.get('cmd') === '_return' ? 'try later' : undefined);
  for (let n = 0; n < 30; n++) master.publish('test.ping');
  const waiting = () => namesIn(join(folderOf(master), 'outbox')).length;
  await until(() => waiting() === 30);
  master.onRequest = () => undefined;
  await until(() => waiting() === 0);
  expect(flush).toHaveBeenCalledTimes(1);
});
