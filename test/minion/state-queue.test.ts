import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { stateLock, stateLockFolder } from '../../src/tree/state/lock.js';
import { until } from '../support/fleet.js';
import { removeInUse, writeTree } from '../support/folders.js';
import { ScriptedMaster } from './scripted-master.js';

const keywords = (given) => ({ __kwarg__: true, ...given });

/** Starts a minion with room for one job process. Each of its runs notes its name, and may wait for the test. */
async function started(config = {}) {
  const master = await ScriptedMaster.start({ file_client: 'local', process_count_max: 1, ...config });
  const [log, go] = ['ran', 'go'].map((name) => join(master.fleet.dir, name));
  const ran = () => (existsSync(log) ? readFileSync(log, 'utf8').trim().split('\n') : []);
  const text = (name) => `echo ${name} >> ${log}; while [ -e ${log} -a ! -e ${go} ]; do sleep 0.05; done`;
  return {
    master,
    minion: await master.joined(),
    ran,
    text,
    publish: (name, given = {}) => master.publish('state.single', ['cmd.run', text(name), keywords(given)]),
    release: () => writeTree(master.fleet.dir, { go: '' }),
    lock: stateLock((await master.host()).opts),
  };
}

test('waiting runs hold no process, can be ended, and run once and in order after a restart', async () => {
  const { master, minion, ran, publish, release } = await started({ state_queue: true });
  const jids = ['a', 'b', 'killed', 'c'].map((name) => publish(name));
  await until(() => ran().length > 0);
  const pids = (await master.run('saltutil.running')).return.map(({ pid }) => pid);
  expect(pids.map((pid) => pid === process.pid)).toEqual([false, true, true, true]);
  expect((await master.run('state.running')).return).toEqual(jids.map((jid) => expect.stringContaining(`jid ${jid}`)));
  expect((await master.run('state.resume', [jids[0]])).retcode).toBe(0);
  await master.run('saltutil.kill_job', [jids[2]]);
  expect((await master.returnOf(jids[2])).return).toBe('The job was ended by signal 9.');
  await master.run('saltutil.clear_cache');
  await minion.stop();
  await master.joined();
  expect((await master.run('saltutil.find_job', [jids[3]])).return).toMatchObject({ fun: 'state.single' });
  expect(ran()).toEqual(['a']);
  release();
  for (const jid of jids.toSpliced(2, 1)) expect(await master.returnOf(jid)).toMatchObject({ retcode: 0 });
  expect(ran()).toEqual(['a', 'b', 'c']);
});

test('waiting runs keep their order, and stay in the daemon, when the cachedir is removed', async () => {
  const { master, ran, publish, release } = await started({ state_queue: true, process_count_max: 8 });
  const jids = ['a', 'b', 'c', 'd'].map((name) => publish(name));
  await until(() => ran().length > 0);
  removeInUse(join(master.node.root, 'cache'));
  await until(() => existsSync(join(master.node.root, 'cache/saltpan-jobs/journal')));
  const pids = (await master.run('saltutil.running')).return.map(({ pid }) => pid);
  expect(pids.map((pid) => pid === process.pid)).toEqual([false, true, true, true]);
  release();
  for (const jid of jids) expect(await master.returnOf(jid)).toMatchObject({ retcode: 0 });
  expect(ran()).toEqual(['a', 'b', 'c', 'd']);
});

test("another process's run refuses a run, queues it up to its limit, and lets a concurrent one by", async () => {
  const { master, ran, publish, release, lock } = await started();
  release();
  const ticket = lock.draw({ fun: 'state.apply', jid: '1', started: 'noon' });
  const conflict = `The function "state.apply" is running as PID ${process.pid} and was started at noon with jid 1`;
  expect(await master.returnOf(publish('refused'))).toMatchObject({ retcode: 1, return: [conflict] });
  const queued = publish('queued', { queue: 2 });
  expect((await master.returnOf(publish('too many', { queue: 2 }))).return).toEqual([
    conflict,
    expect.stringContaining(`jid ${queued}`),
  ]);
  await master.returnOf(publish('concurrent', { queue: true, concurrent: true }));
  expect((await master.returnOf(publish('misspelt', { concurrent: true, cache: true }))).retcode).toBe(1);
  lock.release(ticket);
  await master.returnOf(queued);
  expect([ran(), lock.tickets()]).toEqual([['concurrent', 'queued'], []]);
});

test('a run that another function starts does not keep the only process from the runs ahead of it', async () => {
  const { master, ran, text, publish, release, lock } = await started({ state_queue: true });
  release();
  const ticket = lock.draw({ fun: 'state.apply', jid: '1', started: 'noon' });
  publish('ahead');
  const nested = master.publish('test.cross_test', ['state.single', ['cmd.run', text('nested')]]);
  await until(() => lock.tickets().length === 3);
  lock.release(ticket);
  expect((await master.returnOf(nested)).retcode).toBe(0);
  expect(ran()).toEqual(['ahead', 'nested']);
});

test('a run that waited before a reboot is reported as interrupted', async () => {
  const { master, minion, ran, publish, lock } = await started();
  const ticket = lock.draw({ fun: 'state.apply', jid: '1', started: 'noon' });
  const jid = publish('waited', { queue: true });
  await until(() => lock.tickets().length === 2);
  await minion.stop();
  lock.release(ticket);
  const path = `cache/saltpan-jobs/running/${jid}`;
  const [record, boot] = [readFileSync(join(master.node.root, path)), ticket.holder.birth.split(' ')[0]];
  record.write('x', record.indexOf(boot));
  writeTree(master.node.root, { [path]: record });
  await master.joined();
  expect([(await master.returnOf(jid)).interrupted, ran()]).toEqual([true, []]);
});

test('a run keeps others out after its ticket has been deleted', async () => {
  const { master, ran, publish, release } = await started({ process_count_max: 2 });
  publish('a');
  await until(() => ran().length === 1);
  removeInUse(stateLockFolder((await master.host()).opts));
  const refused = publish('b');
  expect((await master.returnOf(refused)).return).toEqual([expect.stringMatching(/in progress as PID \d+/)]);
  publish('c', { queue: true });
  release();
  await expect.poll(ran).toEqual(['a', 'c']);
});

test('a run that is killed along with all that it started leaves nothing for Salt to wait for', async () => {
  const { master, ran, publish } = await started();
  const cachedir = dirname(stateLockFolder((await master.host()).opts));
  const left = () =>
    ['proc', 'queues/127.0.0.1']
      .flatMap((folder) => readdirSync(join(cachedir, folder)))
      .map((name) => name.slice(0, 5));
  const jid = publish('killed');
  await until(() => ran().length > 0);
  expect(left()).toEqual(['saltp', 'queue']);
  await master.run('saltutil.kill_job', [jid]);
  await until(() => left().length === 0);
});
