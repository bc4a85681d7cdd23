import { fork } from 'node:child_process';
import { once } from 'node:events';
import { appendFileSync, existsSync, readdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { bundlePath } from '../../src/core/bundle.js';
import { startOf } from '../../src/core/live-process.js';
import { callThroughMaster } from '../../src/minion/caller.js';
import { Journal, REMEMBERED_JOBS } from '../../src/minion/jobs/journal.js';
import { decodeResult } from '../../src/minion/jobs/result-files.js';
import { configuredMasters } from '../../src/minion/link/masters.js';
import { pack } from '../../src/protocol/codec.js';
import { until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';
import { toDict, toPlain } from '../support/values.js';
import { ScriptedMaster } from './scripted-master.js';

const folderOf = (master) => join(master.node.root, 'cache/saltpan-jobs');
const outboxOf = (master) => readdirSync(join(folderOf(master), 'outbox'));
const refuseReturns = (load) => (load.get('cmd') === '_return' ? 'try later' : undefined);

/** A template is what gets a command a process of its own. */
const PLACES = { 'shared process': {}, 'job process': { template: 'jinja' } };
const command = (text, place) => [text, { __kwarg__: true, ...PLACES[place] }];

async function started(config = {}) {
  const master = await ScriptedMaster.start(config);
  return Object.assign(master, { minion: await master.joined() });
}

/** Starts a command that waits, and gives its job and the process of its `sleep`. */
async function startSleeper(master, place, before = '') {
  const file = join(master.fleet.dir, `sleeper-${master.requests.length}`);
  const jid = master.publish('cmd.run', command(`${before} sleep 100 & echo $! > ${file}; wait`, place));
  return { jid, pid: await until(() => existsSync(file) && Number(readFileSync(file, 'utf8'))) };
}

test('grains_refresh_every tells the master of grains that have changed', async () => {
  const master = await started({ skip_grains: false, grains_refresh_every: 0.002 });
  writeTree(master.node.configDir, { grains: 'rack: 7' });
  await expect.poll(() => master.sent('_pillar').at(-1).grains.rack).toBe(7);
});

test('changes to grains that arrive together are all kept', async () => {
  const master = await started({ skip_grains: false });
  const names = [...'abcdef'];
  const calls = names.flatMap((name) => [
    ['grains.setval', [name, 1]],
    ['grains.append', ['roles', name]],
    ['grains.set', [`site:${name}`, 1]],
  ]);
  await Promise.all(calls.map(([fun, arg]) => master.run(fun, arg)));
  const { roles, site, ...rest } = (await master.run('grains.item', ['roles', 'site', ...names])).return;
  const each = Object.fromEntries(names.map((name) => [name, 1]));
  expect([roles.sort(), site, rest]).toEqual([names, each, each]);
});

describe('running jobs', () => {
  test("the start events and a return have Salt's fields", async () => {
    const master = await started();
    expect(master.sent('_minion_event').map(({ tag }) => tag)).toEqual(['minion_start', 'salt/minion/web1/start']);
    const extra = { metadata: { ticket: 7 }, master_id: 'east' };
    expect(await master.run('test.echo', ['hi'], extra)).toMatchObject({
      ...{ id: 'web1', fun: 'test.echo', fun_args: ['hi'], user: 'root', ...extra },
      ...{ return: 'hi', retcode: 0, success: true },
    });
  });

  test.each([
    [
      false,
      { 'test.echo': 'hi', 'no.such': expect.stringContaining('not available') },
      { 'test.echo': 0, 'no.such': 1 },
    ],
    [true, ['hi', expect.stringContaining('not available')], [0, 1]],
  ])('a job of several functions (multifunc_ordered: %s)', async (multifunc_ordered, value, retcode) => {
    const master = await started({ multifunc_ordered });
    expect(await master.run(['test.echo', 'no.such'], [['hi'], []])).toMatchObject({ return: value, retcode });
  });

  test('refreshed pillar reaches later jobs, their targets and the blackout', async () => {
    const master = await started();
    master.pillar = { role: 'db', minion_blackout: true, minion_blackout_whitelist: ['test.ping'] };
    await master.run('saltutil.refresh_pillar');
    expect(await master.run('test.ping', [], { tgt: 'role:db', tgt_type: 'pillar' })).toMatchObject({ return: true });
    expect((await master.run('test.echo', ['hi'])).return).toContain('blackout mode');
  });

  test('the mine is sent on connecting and at each interval, with no return', async () => {
    const master = await started({ mine_functions: { 'test.echo': ['ore'] }, mine_interval: 0.002 });
    await until(() => master.sent('_mine').length >= 2);
    expect(master.sent('_mine')[0].data).toEqual({ 'test.echo': 'ore' });
    expect(master.sent('_return')).toEqual([]);
  });

  test('a job that names an executor is refused', async () => {
    const result = await (await started()).run('test.ping', [], { module_executors: ['sudo'] });
    expect(result).toMatchObject({ retcode: 1, return: expect.stringContaining("'sudo' is not supported") });
  });

  test.each(Object.keys(PLACES))('a job in the %s delays no other, is found, and dies whole', async (place) => {
    const master = await started();
    const { jid, pid } = await startSleeper(master, place);
    expect((await master.run('cmd.run', command('echo beside', place))).return).toBe('beside');
    expect((await master.run('saltutil.find_job', [jid])).return).toMatchObject({ jid, fun: 'cmd.run', tgt: '*' });
    expect((await master.run('saltutil.is_running', ['cmd.*'])).return).toMatchObject([{ jid }]);
    const seenByCaller = await callThroughMaster(await master.host(), { jid: '1', fun: 'saltutil.running', arg: [] });
    expect(toPlain(seenByCaller.value)).toMatchObject([{ jid }]);
    expect((await master.run('saltutil.kill_job', [jid])).return).toMatch(`Signal 9 sent to job ${jid} at pid`);
    expect(await master.returnOf(jid)).toMatchObject({ retcode: 1, return: 'The job was ended by signal 9.' });
    await expect.poll(() => startOf(pid)).toBeUndefined();
    expect((await master.run('saltutil.running')).return).toEqual([]);
    expect((await master.run('saltutil.kill_job', [jid])).return).toBe('');
  });

  test('a job in the daemon is found and ended, and takes no other signal', async () => {
    const master = await started();
    const jid = master.publish('test.sleep', [100]);
    expect((await master.run('saltutil.find_job', [jid])).return).toMatchObject({ jid, pid: process.pid });
    expect((await master.run('saltutil.signal_job', [jid, 19])).return).toContain('a signal can only end it');
    await master.run('saltutil.term_job', [jid]);
    expect(await master.returnOf(jid)).toMatchObject({ retcode: 1, return: 'The job was ended by signal 15.' });
  });

  test('commands share one process beyond process_count_max, and each is ended alone, also after a restart', async () => {
    const master = await started({ process_count_max: 1 });
    const sleepers = [];
    for (const _ of 'abc') {
      sleepers.push(await startSleeper(master, 'shared process'));
      await master.run('test.ping');
    }
    const running = (await master.run('saltutil.running')).return;
    expect([running.length, new Set(running.map(({ pid }) => pid)).size]).toEqual([3, 1]);
    expect((await master.run('file.file_exists', ['/etc/passwd'])).return).toBe(true);
    for (const [at, { jid, pid }] of sleepers.entries()) {
      if (at === 1) await master.minion.stop().then(() => master.joined());
      await master.run('saltutil.kill_job', [jid]);
      expect(await master.returnOf(jid)).toMatchObject({ return: 'The job was ended by signal 9.' });
      await expect.poll(() => startOf(pid)).toBeUndefined();
      expect(sleepers.filter((one) => startOf(one.pid))).toEqual(sleepers.slice(at + 1));
    }
    await expect.poll(() => startOf(running[0].pid)).toBeUndefined();
  });

  test('a shared process that is stuck is replaced, and its jobs go on when it does', async () => {
    const master = await started();
    const sleepers = [await startSleeper(master, 'shared process'), await startSleeper(master, 'shared process')];
    const [{ pid }] = (await master.run('saltutil.running')).return;
    process.kill(pid, 'SIGSTOP');
    const held = master.publish('cmd.run', ['echo held']);
    await expect.poll(() => master.log.join()).toContain(`Job process ${pid} does not answer`);
    expect((await master.run('cmd.run', ['echo later'])).return).toBe('later');
    process.kill(pid, 'SIGCONT');
    expect(await master.returnOf(held)).toMatchObject({ return: 'held' });
    for (const { jid } of sleepers) {
      await master.run('saltutil.kill_job', [jid]);
      expect(await master.returnOf(jid)).toMatchObject({ return: 'The job was ended by signal 9.' });
    }
    await expect.poll(() => startOf(pid)).toBeUndefined();
  });

  test("a job process serves an earlier release's daemon, which an upgrade has not restarted yet", async () => {
    const master = await ScriptedMaster.start();
    const { opts } = await master.host();
    const child = fork(bundlePath('job-process'), { execArgv: [], serialization: 'advanced' });
    const load = toDict({ jid: '7', fun: 'cmd.run', arg: ['echo restart'] });
    const data = pack([opts.data, load, toDict({}), toDict({})]);
    child.send({ kind: 'job', data, environment: { ...process.env }, master: configuredMasters(opts)[0], owed: true });
    const [done] = await once(child, 'message');
    expect(done).toMatchObject({ kind: 'done', saved: true });
    expect(decodeResult(Buffer.from(done.encoded)).fields.get('return')).toBe('restart');
    child.disconnect();
    expect((await once(child, 'exit'))[0]).toBe(0);
  });

  test('a job that is refreshing pillar when the daemon stops still succeeds', async () => {
    const master = await started();
    const before = master.sent('_pillar').length;
    master.onRequest = (load) => (load.get('cmd') === '_pillar' ? 'try later' : undefined);
    const jid = master.publish('test.cross_test', ['saltutil.refresh_pillar']);
    await until(() => master.sent('_pillar').length > before);
    await master.minion.stop();
    master.onRequest = () => undefined;
    await master.joined();
    expect(await master.returnOf(jid)).toMatchObject({ return: true, retcode: 0 });
  });

  test("a command runs though the minion's key file has been damaged, so that it can mend the file", async () => {
    const master = await started();
    const folder = (await master.host()).opts.get('pki_dir');
    rmSync(join(folder, 'minion.pem'));
    writeTree(folder, { 'minion.pem': 'damaged' });
    expect((await master.run('cmd.run', ['echo mended'])).return).toBe('mended');
  });

  test('a crash of the shared process reports each of its commands as interrupted, and the next one runs', async () => {
    const master = await started();
    const sleepers = [await startSleeper(master, 'shared process')];
    await master.run('test.ping');
    sleepers.push(await startSleeper(master, 'shared process'));
    onTestFinished(() => {
      for (const { pid } of sleepers) process.kill(pid);
    });
    process.kill((await master.run('saltutil.find_job', [sleepers[0].jid])).return.pid, 'SIGKILL');
    for (const { jid } of sleepers) expect((await master.returnOf(jid)).interrupted).toBe(true);
    expect((await master.run('cmd.run', ['echo next'])).return).toBe('next');
  });

  test('term_job lets a command clean up', async () => {
    const master = await started();
    const cleaned = join(master.fleet.dir, 'cleaned');
    await master.run('saltutil.term_job', [
      (await startSleeper(master, 'shared process', `trap 'touch ${cleaned}' TERM;`)).jid,
    ]);
    await expect.poll(() => existsSync(cleaned)).toBe(true);
  });

  test('a job process is reused, replaced when it dies, and ended when idle', async () => {
    const master = await started({ job_process_idle_timeout: 2, process_count_max: 1 });
    const parent = () => master.run('cmd.run', command('echo $PPID', 'job process'));
    const [first, second] = await Promise.all([parent(), parent()]);
    expect(second.return).toBe(first.return);
    const crashed = await master.run('cmd.run', command('kill -9 $PPID', 'job process'));
    expect(crashed).toMatchObject({ interrupted: true, return: expect.stringContaining('killed by SIGKILL') });
    const replacement = Number((await parent()).return);
    expect(replacement).toBeGreaterThan(0);
    await expect.poll(() => startOf(replacement)).toBeUndefined();
  });
});

describe('the outbox', () => {
  test('a result outlasts refusals, clear_cache and a restart, and is then removed', async () => {
    const master = await started();
    master.onRequest = refuseReturns;
    const { jid } = await master.run('test.echo', ['kept']);
    writeTree(master.node.root, { 'cache/files/base/old': '' });
    await master.run('saltutil.clear_cache');
    await master.minion.stop();
    expect(existsSync(join(master.node.root, 'cache/files/base/old'))).toBe(false);
    expect(statSync(join(folderOf(master), 'outbox', jid)).mode & 0o777).toBe(0o600);
    master.requests.length = 0;
    master.onRequest = () => undefined;
    await master.joined();
    expect(await master.returnOf(jid)).toMatchObject({ return: 'kept' });
    await expect.poll(() => outboxOf(master)).toEqual([]);
  });

  test('a result that does not fit gets one try, and is then replaced by the reason', async () => {
    const master = await started({ outbox_max_size: 0.001, max_message_size: 1 });
    const letters = (count) => [`head -c ${count} /dev/zero | tr '\\0' x`];
    expect((await master.run('cmd.run', letters(5000))).return).toHaveLength(5000);
    expect((await master.run('cmd.run', letters(2 << 20))).return).toContain('max_message_size');
    master.onRequest = refuseReturns;
    const jid = master.publish('cmd.run', letters(5000));
    await expect.poll(() => master.returnOf(jid)).toMatchObject({ return: expect.stringContaining('outbox_max_size') });
  });

  test('when nothing can be written, jobs still run and answer, and the log says why', async () => {
    const master = await started();
    writeTree(folderOf(master), { outbox: 'a file where the folder belongs', running: 'and another' });
    const refusals = ['try later'];
    master.onRequest = () => refusals.shift();
    master.publish('test.ping');
    await expect.poll(() => master.sent('_return').map((load) => load.return)).toEqual([true, true]);
    expect(master.log.join('\n')).toContain('held only in memory');
  });

  test('a damaged result is set aside and its job is reported as interrupted', async () => {
    const master = await started();
    master.onRequest = refuseReturns;
    const { jid } = await master.run('test.ping');
    await master.minion.stop();
    writeTree(folderOf(master), { [`outbox/${jid}`]: 'damaged' });
    await master.joined();
    await expect.poll(() => master.returnOf(jid)).toMatchObject({ interrupted: true, fun: 'test.ping' });
    expect(outboxOf(master)).toContain(`.unreadable-${jid}`);
  });
});

describe('the journal', () => {
  test('a job is not run again after a restart, even past a torn line', async () => {
    const master = await started();
    const { jid } = await master.run('test.ping');
    await expect.poll(() => readFileSync(join(folderOf(master), 'journal'), 'utf8')).toContain('"end"');
    await master.minion.stop();
    appendFileSync(join(folderOf(master), 'journal'), '{"begin":"20');
    await master.joined();
    master.publish('test.ping', [], { jid });
    await master.run('test.ping');
    expect(master.sent('_return').filter((load) => load.jid === jid)).toHaveLength(1);
  });

  test('it stays bounded, and never forgets an unfinished job', async () => {
    const master = await ScriptedMaster.start();
    const { opts, log } = await master.host();
    const beginning = { master: 'salt:4506', fun: 'test.ping' };
    const journal = await Journal.open(opts, log);
    await journal.begin('open', beginning);
    const jids = Array.from({ length: REMEMBERED_JOBS * 2 }, (_, n) => `job${n}`);
    await Promise.all(jids.flatMap((jid) => [journal.begin(jid, beginning), journal.finish(jid)]));
    await journal.begin('last', beginning);
    await journal.close();
    expect(readFileSync(join(folderOf(master), 'journal'), 'utf8').split('\n').length).toBeLessThan(
      REMEMBERED_JOBS + 10,
    );
    const reopened = await Journal.open(opts, log);
    expect([...reopened.unfinished.keys()]).toEqual(['open', 'last']);
    expect([reopened.has(jids[REMEMBERED_JOBS - 1]), reopened.has(jids[REMEMBERED_JOBS])]).toEqual([false, true]);
    await reopened.close();
  });

  test("a later release's journal is refused", async () => {
    const master = await ScriptedMaster.start();
    writeTree(folderOf(master), { journal: '{"version":2}\n' });
    expect((await (await master.startMinion()).ended).message).toContain('later release');
  });
});

test("a master's address may have a port, and be IPv6", async () => {
  const { opts } = await (await ScriptedMaster.start({ master_port: 4506 })).host();
  const names = (...master) => configuredMasters(opts.with(toDict({ master }))).map(({ name }) => name);
  expect(names('a', 'a:4506', 'b:1', '::1', '[::1]:2')).toEqual(['a:4506', 'b:1', '[::1]:4506', '[::1]:2']);
  for (const bad of ['a:b', 'a:99999', 'tcp://a', '']) expect(() => names(bad)).toThrow("is not a master's address");
});
