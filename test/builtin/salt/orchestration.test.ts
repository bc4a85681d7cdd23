import { randomBytes } from 'node:crypto';
import { chmodSync, existsSync, readdirSync, readFileSync, readlinkSync, statSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { connectToMaster } from '../../../src/client/connect.js';
import { loadConfig } from '../../../src/config/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import type { Context } from '../../../src/plugin/context.js';
import { runnerContext } from '../../../src/runtime/local.js';
import { runMasterCall } from '../../../src/runtime/run-function.js';
import { Fleet, type Node, until } from '../../support/fleet.js';
import { writeTree } from '../../support/folders.js';
import { toPlain, toValue } from '../../support/values.js';

const EXAMPLE = fileURLToPath(new URL('../../../examples/rolling', import.meta.url));

const fleet = new Fleet();
const at = (...path: string[]) => join(fleet.dir, ...path);
let master: Node;
let ctx: Context;

beforeAll(async () => {
  writeTree(fleet.pillar, {
    'top.sls': "base: {'*': [shop]}",
    'shop.sls': `shop_root: ${fleet.dir}/shop/{{ grains.id }}\nrack: {{ grains.get('rack', 0) }}`,
  });
  const config = {
    id: 'hub',
    transport: 'tcp',
    file_roots: { base: [fleet.states, EXAMPLE] },
    salt_cp_chunk_size: 4096,
    publisher_acl: { nobody: [{ 'web*': ['test.*'] }] },
  };
  let minions: Node[];
  ({ master, minions } = await fleet.running(['gone', 'lb1', 'web1', 'web2'], config, { grains: { rack: 4 } }));
  await minions[0].kill();
  const { opts } = await loadConfig('master', master.configDir);
  const base = await runnerContext({ opts, log: silentLogger, signal: new AbortController().signal });
  ctx = base.derive({ fleet: await connectToMaster(opts) });
  await until(async () => (await runner('manage.last_seen')).gone !== 'connected');
});
afterAll(() => fleet.close());

async function runner(fun: string, ...args: unknown[]) {
  return toPlain((await runMasterCall(ctx, { client: 'runner', fun, arg: args.map(toValue) })).value);
}

/** Each step's entry by its ID. */
async function orchestrate(sls: string, ...args: string[]) {
  writeTree(fleet.states, { 'steps.sls': sls });
  const { data } = await runner('state.orchestrate', 'steps', ...args);
  const entries: { __id__: string }[] = Object.values(data.hub);
  return Object.fromEntries(entries.map((entry) => [entry.__id__, entry]));
}

const failedWith = (words: string) => ({ result: false, comment: expect.stringContaining(words) });

describe('salt with a batch', () => {
  test('names a dead minion, runs on the rest and fails', async () => {
    const { status, stdout } = await master.run('salt', '-t', '1', '-b', '50%', '-L', 'gone,web1,web2', 'test.ping');
    expect(stdout).toContain('Minion gone did not respond. No job will be sent.');
    expect(stdout).toMatch(/Executing run on \['web1'\].*web1:\n {4}True.*Executing run on \['web2'\]/s);
    expect(status).toBe(1);
  });

  test("--failhard stops, says who was left out and ends with the minion's status", async () => {
    const { status, stdout, stderr } = await master.run(
      'salt',
      ...['--batch-safe-limit=2', '--batch-safe-size=1', '--failhard', '--static', '--out=json'],
      ...['web*', 'test.retcode', '7'],
    );
    expect([status, JSON.parse(stdout)]).toEqual([7, { web1: true }]);
    expect(stderr).toContain('Not run on: web2');
  });

  test('--subset passes over the dead', async () => {
    const { status, stdout } = await master.run('salt', '--subset=1', '--out=txt', '-L', 'gone,web2', 'test.ping');
    expect([status, stdout]).toEqual([0, 'web2: True\n']);
  });

  test('--async leaves it to the master, which announces it and keeps its results under one ID', async () => {
    const events = await ctx.fleet?.follow('salt/batch/*', ctx.signal);
    const { status, stdout } = await master.run('salt', '--async', '-b', '1', 'web*', 'test.echo', 'hi');
    const [, jid] = /^Executed batch command with job ID: (\d{20})\n$/.exec(stdout) ?? [];
    const stages = new Map<string, unknown>();
    for await (const { tag, data } of events ?? []) {
      stages.set(tag.replace(`salt/batch/${jid}/`, ''), toPlain(data));
      if (tag.endsWith('complete')) break;
    }
    expect([status, Object.fromEntries(stages)]).toMatchObject([
      0,
      {
        new: { jid, fun: 'test.echo', tgt: 'web*', batch_size: 1, driver: 'master' },
        progress: { total: 2, completed: 2, active: 0, pending: 0 },
        complete: { total_minions: 2, completed: 2, failed: 0 },
      },
    ]);
    expect(await runner('jobs.lookup_jid', jid)).toEqual({ web1: 'hi', web2: 'hi' });
    expect(await runner('batch.status', jid)).toMatchObject({ completed: 2, halted: false });
    expect([await runner('batch.list_active'), await runner('batch.stop', jid)]).toEqual([[], false]);
  });

  test('a batch whose last minion fails under --failhard is announced as halted', async () => {
    const events = await ctx.fleet?.follow('salt/batch/*/[ch]*', ctx.signal);
    await master.run('salt', '-b', '1', '--failhard', 'web1', 'test.retcode', '3');
    const reading = events?.[Symbol.asyncIterator]();
    expect(toPlain((await reading?.next())?.value.data)).toMatchObject({ reason: 'failhard', abandoned_pending: [] });
    await reading?.return?.();
  });

  test('batch.stop starts nobody else, and can kill the job where it runs', async () => {
    const salt = master.launch('salt', ['-b', '1', 'web*', 'test.sleep', '600']);
    await until(async () => (await runner('salt.execute', 'web1', 'saltutil.is_running', ['test.sleep'])).web1[0]);
    await until(() => salt.seen.stdout.includes('Executing run'));
    const [{ jid, ...status }] = await runner('batch.list_active');
    expect(status).toMatchObject({ driver: 'cli', active: 1 });
    expect(await runner('batch.stop', jid, 'kill=True')).toBe(true);
    const { status: exit, stderr } = await salt.done;
    expect([exit === 0, stderr]).toEqual([false, expect.stringContaining('due to batch.stop. Not run on: web2')]);
    expect(await runner('batch.status', jid)).toMatchObject({ halted: true, halted_reason: 'stop' });
  });

  test('Ctrl-C says who goes on and who was not started', async () => {
    const salt = master.launch('salt', ['-b', '1', 'web*', 'test.sleep', '30']);
    await until(() => salt.seen.stdout.includes('Executing run'));
    salt.child.kill('SIGINT');
    const { status, stderr } = await salt.done;
    expect(stderr).toMatch(/web1 goes on.*lookup_jid \d{20}\nNot run on: web2/);
    expect(status).toBe(130);
  });
});

describe('salt-cp', () => {
  test('--chunked copies every byte, also of an empty or read-only file', async () => {
    const blob = randomBytes(10_000);
    writeTree(at('from'), { blob, empty: '', 'sub/word': 'AB' });
    chmodSync(at('from/blob'), 0o440);
    expect((await master.run('salt-cp', '-C', '-n', 'web1', `${at('from')}/`, at('to'))).status).toBe(0);
    expect(['empty', 'sub/word'].map((name) => readFileSync(at('to', name), 'utf8'))).toEqual(['', 'AB']);
    expect([readFileSync(at('to/blob')), statSync(at('to/blob')).mode & 0o777]).toEqual([blob, 0o440]);
  });

  test('text arrives unchanged through a link, and a dead minion fails the command', async () => {
    writeTree(at('text'), { source: '\ufeffé\r\n', real: '' });
    symlinkSync('real', at('text/link'));
    const { status, stdout } = await master.run(
      'salt-cp',
      '-t1',
      '-L',
      'gone,web1',
      at('text/source'),
      at('text/link'),
    );
    expect([status, readFileSync(at('text/real'), 'utf8')]).toEqual([1, '\ufeffé\r\n']);
    expect(stdout).toMatch(/gone:\n +Minion did not return. \[Not connected\]/);
  });
});

describe('an orchestration', () => {
  test('fails a step for a silent minion, with the cause, unless that is forgiven', async () => {
    const step = (more: string) =>
      `{salt.function: [name: test.ping, tgt: 'gone,web1', tgt_type: list, timeout: 1${more}]}`;
    const steps = await orchestrate(`
plain: ${step('')}
batched: ${step(', batch: 1')}
listed: ${step(', fail_minions: gone')}
counted: ${step(', allow_fail: 1')}
unexpected: ${step(', expect_minions: False')}
states: {salt.state: [tgt: gone, highstate: True, timeout: 1]}`);
    const cause = failedWith('gone: Minion did not return. [Not connected] Last seen');
    const fine = { result: true };
    expect(steps).toMatchObject({
      plain: cause,
      batched: cause,
      states: cause,
      listed: fine,
      counted: fine,
      unexpected: fine,
    });
  });

  test('stops a batch at the failure that allow_fail does not cover', async () => {
    const steps = await orchestrate(`
roll: {salt.function: [name: test.false, tgt: '[lw]*', batch: 1, allow_fail: 1, failhard: True]}
after: test.nop`);
    expect(steps).toEqual({ roll: expect.objectContaining(failedWith('Not run on web2')) });
  });

  test('refuses a misspelt argument, and lets no step override a dry run', async () => {
    writeTree(fleet.states, { 'touch.sls': `${at('touched')}: file.touch` });
    const steps = await orchestrate(
      'typo: {salt.state: [tgt: web1, sls: touch, bacth: 1]}\nreal: {salt.state: [tgt: web1, sls: touch, test: False]}',
      'test=True',
    );
    expect(steps).toMatchObject({ typo: failedWith("'batch'"), real: { result: null } });
    expect(existsSync(at('touched'))).toBe(false);
  });

  test('sees an event from an earlier step, once', async () => {
    const steps = await orchestrate(`
send: {salt.function: [name: event.send, tgt: 'web*', arg: [shop/ready]]}
between: {salt.function: [name: test.ping, tgt: 'web*']}
seen: {salt.wait_for_event: [name: 'shop/*', id_list: [web1, web2], timeout: 30]}
again: {salt.wait_for_event: [name: 'shop/*', id_list: [web1], timeout: 0.1]}`);
    expect(steps).toMatchObject({ seen: { result: true }, again: failedWith('No event came for: web1') });
  });

  test('does not take an old start for the restart that a later job causes', async () => {
    const start = '{salt.runner: [name: event.send, tag: salt/minion/web1/start, data: {id: web1}]}';
    const wait = "{salt.wait_for_event: [name: 'salt/minion/*/start', id_list: [web1], timeout: 0.2]}";
    const steps = await orchestrate(`
old: ${start}
pause: {salt.runner: [name: test.sleep, s_time: 0.2]}
reboot: {salt.function: [name: test.ping, tgt: web1]}
back: ${wait}`);
    expect(steps).toMatchObject({ old: { result: true }, back: failedWith('Timeout value reached.') });
  });

  test('gives a new private key to its caller, and not to the store', async () => {
    writeTree(fleet.states, { 'keys.sls': 'key.gen: salt.wheel' });
    expect((await master.run('salt-run', 'state.orch', 'keys')).stdout).toContain('PRIVATE KEY');
    const stored = JSON.stringify(await runner('jobs.last_run', 'function=runner.state.orch'));
    expect([stored.includes('PUBLIC KEY'), stored.includes('PRIVATE KEY')]).toEqual([true, false]);
  });

  test('fails when one inside it does', async () => {
    writeTree(fleet.states, { 'inner.sls': 'x: test.fail_without_changes' });
    const steps = await orchestrate(`
one: {salt.runner: [name: state.orch, mods: inner]}
many: {salt.parallel_runners: [runners: {bad: [name: state.orch, kwarg: {mods: inner}], test.arg: ~}]}`);
    expect(steps).toMatchObject({ one: { result: false }, many: failedWith('Runner bad failed.') });
  });

  test('shows the changes of parallel orchestrations, and fails a step that reaches nobody', async () => {
    writeTree(fleet.states, { 'inner.sls': 'x: test.succeed_with_changes\ny: test.nop' });
    const steps = await orchestrate(`
many: {salt.parallel_runners: [runners: {good: [name: state.orch, kwarg: {mods: inner}]}]}
states: {salt.state: [tgt: nobody, sls: inner]}
function: {salt.function: [name: test.ping, tgt: nobody]}`);
    expect(steps).toMatchObject({
      states: failedWith('No minions returned'),
      function: failedWith('No minions responded'),
    });
    expect(steps.many).toHaveProperty('changes', {
      good: { hub: { 'test_|-x_|-x_|-succeed_with_changes': expect.anything() } },
    });
  });

  test('is shown as rendered, and can be one state or high data', async () => {
    writeTree(fleet.states, { 'shown.sls': "ping: {salt.function: [name: test.ping, tgt: '{{ pillar.who }}']}" });
    const { hub: high } = await runner('state.orchestrate_show_sls', 'shown', 'pillar={who: web2}');
    expect(high.ping.salt).toContainEqual({ tgt: 'web2' });
    const step = async (...call: [string, ...unknown[]]) => Object.values((await runner(...call)).hub);
    const ran = [{ result: true, changes: { ret: { web2: true } } }];
    expect(await step('state.orchestrate_high', high)).toMatchObject(ran);
    const single = ['state.orchestrate_single', 'salt.function', 'test.ping', 'tgt=web2'] as const;
    expect(await step(...single)).toMatchObject(ran);
    expect(await step(...single, 'test=True')).toMatchObject([{ result: null }]);
  });

  test('ends between two steps on state.soft_kill', async () => {
    writeTree(fleet.states, {
      'killed.sls': `${at('waits')}: file.touch\ngo: {salt.wait_for_event: [id_list: [x]]}\n${at('never')}: file.touch`,
    });
    const run = master.launch('salt-run', ['state.orch', 'killed']);
    await until(() => existsSync(at('waits')));
    const [{ jid }] = await runner('jobs.master');
    await runner('state.soft_kill', jid, at('never'));
    await runner('event.send', 'go', { id: 'x' });
    expect([(await run.done).stdout.includes('All events seen'), existsSync(at('never'))]).toEqual([true, false]);
  });

  test('is listed while it runs, and shows how far it got when interrupted', async () => {
    writeTree(fleet.states, {
      'stuck.sls': `${at('began')}: file.touch\nnever: {salt.wait_for_event: [id_list: [x]]}`,
    });
    const run = master.launch('salt-run', ['state.orch', 'stuck']);
    await until(() => existsSync(at('began')));
    expect(await runner('jobs.master')).toMatchObject([{ fun: 'runner.state.orch', pid: run.child.pid }]);
    run.child.kill('SIGINT');
    expect(await run.done).toMatchObject({ status: 130, stdout: expect.stringContaining('Succeeded: 1') });
    expect(await runner('jobs.master')).toEqual([]);
  });
});

test('the rolling deployment upgrades each server in turn, and a bad release reaches only the first', async () => {
  const serving = () => ({
    releases: ['web1', 'web2'].map((id) =>
      readlinkSync(at('shop', id, 'current'))
        .split('/')
        .at(-1),
    ),
    backends: readdirSync(at('shop/lb1/backends')),
  });
  const good = await master.run('salt-run', 'state.orchestrate', 'deploy', 'pillar={release: v2}');
  expect(good.status, good.stdout).toBe(0);
  expect(serving()).toEqual({ releases: ['v2', 'v2'], backends: ['web1', 'web2'] });
  writeTree(fleet.states, { 'shop/releases/bad/health.sh': 'exit 1' });
  expect(await runner('state.orchestrate', 'deploy', 'pillar={release: bad}')).toMatchObject({ retcode: 1 });
  expect(serving()).toEqual({ releases: ['bad', 'v2'], backends: ['web2'] });
});

describe('runners', () => {
  test('state.event prints a tag and its data, and ends at the count', async () => {
    const run = master.launch('salt-run', ['state.event', 'news/*', 'count=1']);
    await until(async () => (await runner('event.send', 'news/today', { n: 1 })) && run.seen.stdout);
    expect(await run.done).toMatchObject({
      status: 0,
      stdout: expect.stringMatching(/^news\/today\t\{"n": 1, .*\}\n$/),
    });
  });

  test('mine.get hides an entry that has an allow_tgt', async () => {
    await runner('salt.execute', 'web1', 'mine.send', ['test.ping', 'allow_tgt=lb1']);
    await runner('salt.execute', 'web2', 'mine.send', ['test.ping']);
    expect(await runner('mine.get', '*', 'test.ping')).toEqual({ web2: true });
    await runner('cache.clear_mine_func', 'web2', 'glob', 'test.ping');
    expect(await runner('cache.list', 'mine')).toEqual(['web1']);
  });

  test('a bank of your own keeps any name as data', async () => {
    await runner('cache.store', 'shop/../x', '../v.1', { n: [1] });
    await runner('cache.store', 'shop', 'empty', null);
    expect(await runner('cache.fetch', 'shop/../x', '../v.1')).toEqual({ n: [1] });
    expect([await runner('cache.fetch', 'shop', 'empty'), await runner('cache.fetch', 'shop', 'no')]).toEqual([
      null,
      {},
    ]);
    expect(await runner('cache.list', 'shop')).toEqual(['..', 'empty']);
    expect([await runner('cache.flush', '..'), await runner('cache.flush', 'shop')]).toEqual([false, true]);
    expect(await runner('cache.store', 'grains', 'web1', {})).toContain('only what comes from minions');
    expect(await runner('cache.fetch', 'minions/web1', 'data')).toContain("in the banks 'grains'");
  });

  test('pillar is shown from the stored grains, until the cache is cleared', async () => {
    expect(await runner('pillar.show_pillar', 'gone')).toMatchObject({ rack: 4 });
    expect(await runner('pillar.show_pillar', 'gone', 'rack=9')).toMatchObject({ rack: 9 });
    expect(await runner('pillar.show_pillar_cache', 'web2')).toMatchObject({ web2: { rack: 4 } });
    await runner('pillar.clear_pillar_cache', 'web2');
    expect(await runner('pillar.show_pillar_cache', 'web2')).toEqual({});
    expect(await runner('cache.clear_all', 'id:gone', 'grain')).toBe(true);
    expect([await runner('cache.grains', 'gone'), await runner('cache.pillar', 'gone')]).toEqual([
      { gone: {} },
      { gone: {} },
    ]);
  });

  test.runIf(process.geteuid?.() === 0)(
    'a user under publisher_acl may batch and orchestrate within it, and may not read stored data',
    async () => {
      const as = { uid: 65534, gid: 65534, cwd: '/', env: { PATH: process.env.PATH } };
      expect(await master.launch('salt', ['-b', '1', 'web*', 'test.echo', 'x'], as).done).toMatchObject({ status: 0 });
      const handed = await master.launch('salt', ['-b', '1', '--async', 'web*', 'cmd.run', 'true'], as).done;
      expect(handed).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('Authorization error') });
      writeTree(fleet.states, {
        'wide.sls':
          '{% for id in ["web1", "lb1"] %}\n{{ id }}: {salt.function: [name: test.ping, tgt: {{ id }}]}\n{% endfor %}',
      });
      const { stdout } = await master.launch('salt-run', ['--out=json', 'state.orch', 'wide'], as).done;
      expect(Object.values(JSON.parse(stdout).data.hub)).toMatchObject([
        { result: true },
        failedWith('Authorization error'),
      ]);
      const refused = await master.launch('salt-run', ['cache.pillar'], as).done;
      expect(refused).toMatchObject({ status: 1, stdout: '', stderr: expect.stringContaining('Authorization error') });
    },
  );
});
