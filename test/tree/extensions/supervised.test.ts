import { cpSync, existsSync, readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { isAlive } from '../../../src/core/live-process.js';
import { Fleet, type Node, until } from '../../support/fleet.js';
import { writeTree } from '../../support/folders.js';
import { hasPython, linesOf, PLUGINS } from '../../support/plugins.js';

function fleetWithPlugins() {
  const fleet = Fleet.forTest({ pillar: { 'top.sls': "base: {'*': [p]}", 'p.sls': 'owner: ops' } });
  cpSync(PLUGINS, fleet.states, { recursive: true });
  const file = (name: string) => join(fleet.dir, name);
  const events = { event_return: 'rawfile_json', 'rawfile_json.filename': file('events') };
  const upgrade = (path: string) =>
    writeTree(fleet.states, {
      [path]: readFileSync(join(PLUGINS, path), 'utf8').replace('VERSION = 1', 'VERSION = 2'),
    });
  /** The data of the latest event with this tag. A minion's own tag has it one level down. */
  const latest = (tag: string) => {
    const data = linesOf(file('events')).findLast((event) => event.tag === tag)?.data;
    return data?.data ?? data;
  };
  return { fleet, file, events, upgrade, latest };
}

const logged = (node: Node, text: string | RegExp) => expect.poll(() => node.logs()).toMatch(text);
const ended = (...pids: number[]) => expect.poll(() => pids.filter((pid) => isAlive(pid))).toEqual([]);

/** Its file is never flushed, and its thread asks for a function when the file `ask` appears. */
const LAZY_RETURNER = `
import os, threading, time
FOLDER = __opts__['lazy.folder']
CALLS = open(FOLDER + '/calls', 'a')

def _ask():
    while not os.path.exists(FOLDER + '/ask'):
        time.sleep(0.02)
    try:
        __salt__['test.ping']()
    except Exception as error:
        print(error, file=open(FOLDER + '/refused', 'w'), flush=True)

threading.Thread(target=_ask, daemon=True).start()

def event_return(events):
    print(len(events), file=CALLS)
    with open(FOLDER + '/tags', 'a') as file:
        file.writelines('"%s"\\n' % __salt__['test.echo'](event['tag']) for event in events)
`;

const BURST_RUNNER = `
def fire(count):
    for _ in range(count):
        __jid_event__.fire_event({}, 'burst')
`;

describe.skipIf(!hasPython())("a tree's Python in a daemon", () => {
  async function lazyMaster() {
    const fleet = Fleet.forTest();
    const file = (name: string) => join(fleet.dir, name);
    writeTree(file('returners'), { 'lazy.py': LAZY_RETURNER });
    const config = { returner_dirs: [file('returners')], event_return: 'lazy', event_return_whitelist: ['site/*'] };
    const master = await fleet.master({ ...config, 'lazy.folder': fleet.dir, salt_fallback: false });
    await master.start();
    const deliver = async (tag: string) => {
      await master.run('salt-run', 'event.send', tag);
      await expect.poll(() => linesOf(file('tags'))).toContain(tag);
    };
    return { master, file, deliver };
  }

  test("a returner's thread that uses __salt__ between calls is refused, and the next call works", async () => {
    const { master, file, deliver } = await lazyMaster();
    await deliver('site/first');
    writeFileSync(file('ask'), '');
    await expect.poll(() => readFileSync(file('refused'), 'utf8')).toContain('that started this thread has returned');
    await deliver('site/second');
    expect(master.logs()).not.toContain("The returner 'lazy'");
  });

  test('a backlog reaches a returner in parts, each of which has the whole time limit', async () => {
    const { fleet, file } = fleetWithPlugins();
    writeTree(file('returners'), { 'sizes.py': 'import no_such_library\n' });
    writeTree(file('runners'), { 'burst.py': BURST_RUNNER });
    const dirs = { returner_dirs: [file('returners')], runner_dirs: [file('runners')] };
    const events = { event_return: 'sizes', event_return_whitelist: ['*/burst'] };
    const master = await fleet.master({ ...dirs, ...events, salt_fallback: false });
    await master.start();
    await master.run('salt-run', 'burst.fire', '250');
    const record = `print(len(events), file=open('${file('sizes')}', 'a'), flush=True)`;
    writeTree(file('returners'), { 'sizes.py': `def event_return(events): ${record}\n` });
    await expect.poll(() => linesOf(file('sizes')).reduce((sum, size) => sum + size, 0)).toBe(250);
    expect(Math.max(...linesOf(file('sizes')))).toBe(100);
  });

  test('what a returner has buffered is written when the daemon stops', async () => {
    const { master, file, deliver } = await lazyMaster();
    await deliver('site/only');
    await master.kill('SIGTERM');
    await expect.poll(() => linesOf(file('calls'))).toEqual([1]);
  });

  test('a returner outlives an exception, is restarted after a crash, a hang and a sync, and ends with the daemon', async () => {
    const { fleet, file, upgrade } = fleetWithPlugins();
    const config = { return: 'ledger', 'ledger.file': file('ledger'), python_timeout: 4, salt_fallback: false };
    const { master, minions } = await fleet.running(['web1'], {}, config);
    const [minion] = minions;
    expect(minion.logs()).toContain("The option 'return': There is no returner 'ledger'.");
    await master.run('salt', 'web1', 'saltutil.sync_returners');
    for (const word of ['first', 'raise', 'second', 'crash', 'hang', 'third'])
      expect(await master.json('salt', 'web1', '--return_kwargs={a: 1}', 'test.echo', word)).toEqual({ web1: word });
    const echoes = () => linesOf(file('ledger')).filter(({ ret }) => ret.fun === 'test.echo');
    await expect.poll(() => echoes().map(({ ret }) => ret.return)).toEqual(['first', 'second', 'third']);
    const [first, second, third] = echoes();
    expect(first.ret).toMatchObject({ id: 'web1', fun_args: ['first'], success: true, ret_kwargs: { a: 1 } });
    expect([second.pid === first.pid, third.pid === first.pid]).toEqual([true, false]);
    expect(minion.logs()).toMatch(/The returner 'ledger' failed: .*ValueError: not this one/s);
    expect(minion.logs()).toMatch(/The returner 'ledger' has stopped.*: Python exited with status 7/);
    expect(minion.logs()).toMatch(/The returner 'ledger' has stopped.*stopped after 4 seconds/);

    upgrade('_returners/ledger.py');
    await master.run('salt', 'web1', 'saltutil.sync_returners');
    await master.run('salt', 'web1', 'test.echo', 'fourth');
    await expect.poll(() => echoes()[3]).toMatchObject({ version: 2 });
    await minion.kill('SIGKILL');
    await ended(...echoes().map(({ pid }) => pid));
  });

  test("salt-call syncs the config's returner and feeds it, and the tree's goes before a built-in one", async () => {
    const { fleet, file } = fleetWithPlugins();
    cpSync(join(PLUGINS, '_returners/ledger.py'), join(fleet.states, '_returners/syslog.py'));
    const minion = fleet.masterless('web1', { return: 'ledger', 'ledger.file': file('ledger') });
    expect(await minion.run('salt-call', 'saltutil.sync_all')).toMatchObject({ status: 0 });
    expect(await minion.run('salt-call', '--return=syslog', 'test.echo', 'raise')).toMatchObject({
      status: 1,
      stderr: expect.stringContaining('not this one'),
    });
    expect(linesOf(file('ledger'))).toMatchObject([{ ret: { id: 'web1', fun: 'saltutil.sync_all' } }]);
  });

  test("both daemons' schedules, and module.run, feed it", async () => {
    const { fleet, file } = fleetWithPlugins();
    const config = (name: string, fun: string) => ({
      returner_dirs: [join(fleet.states, '_returners')],
      'ledger.file': file(name),
      schedule: { often: { function: fun, args: [name], seconds: 1, returner: 'ledger' } },
    });
    const { master } = await fleet.running(['web1'], config('by-master', 'test.arg'), config('by-minion', 'test.echo'));
    await master.run('salt', 'web1', 'state.single', 'module.run', 'test.ping', 'returner=ledger');
    const results = (name: string) => linesOf(file(name)).map(({ ret }) => [ret.fun, ret.return]);
    await expect.poll(() => results('by-master')).toContainEqual(['test.arg', { args: ['by-master'], kwargs: {} }]);
    await expect.poll(() => results('by-minion')).toContainEqual(['test.echo', 'by-minion']);
    expect(results('by-minion')).toContainEqual(['test.ping', true]);
  });

  test('the master copies events, jobs and results, which wait while the returner does not load', async () => {
    const { fleet, file } = fleetWithPlugins();
    const source = readFileSync(join(PLUGINS, '_returners/ledger.py'), 'utf8');
    writeTree(file('returners'), { 'ledger.py': 'import no_such_library\n' });
    const { master, minions } = await fleet.running(
      ['web1'],
      {
        returner_dirs: [file('returners')],
        'ledger.file': file('ledger'),
        event_return: 'ledger',
        event_return_whitelist: ['site/*'],
        master_job_cache: 'ledger',
        ext_job_cache: 'rawfile_json',
      },
      { 'rawfile_json.filename': file('external') },
    );
    await master.run('salt', 'web1', '--return_kwargs={password: secret}', 'test.echo', 'published');
    await minions[0].run('salt-call', 'event.send', 'site/own');
    const steering = '{id: web2, return: steered, ret_kwargs: {file: other}, ret_config: other}';
    await master.run('salt-run', 'event.send', 'salt/job/20260101000000000000/ret/web2', steering);
    await master.run('salt-run', 'test.arg', 'a');
    await logged(master, /The returner 'ledger' did not load.*no_such_library/s);
    writeTree(file('returners'), { 'ledger.py': source });
    const callsFor = (fun: string) => {
      const lines = linesOf(file('ledger'));
      const jid = lines.find(({ load }) => load?.fun === fun)?.jid;
      return lines.filter((line) => jid && (line.jid ?? line.ret?.jid) === jid);
    };
    for (const [fun, minions, ret] of [
      ['test.echo', ['web1'], { id: 'web1', return: 'published' }],
      ['event.send', ['web1'], { id: 'web1', return: true }],
      ['runner.test.arg', [], { return: { return: { args: ['a'] } } }],
    ] as const) {
      await expect.poll(() => callsFor(fun)).toMatchObject([{ call: 'prep_jid' }, { minions }, { ret }]);
    }
    const events = () => linesOf(file('ledger')).filter(({ event }) => event);
    await expect.poll(events).toMatchObject([{ event: { tag: 'site/own', data: { id: 'web1' } } }]);
    const steered = linesOf(file('ledger')).find(({ ret }) => ret?.return === 'steered');
    expect(Object.keys(steered.ret)).toEqual(['id', 'return', '_stamp']);
    expect(readFileSync(file('ledger'), 'utf8')).not.toContain('secret');
    expect(linesOf(file('ledger'))).toContainEqual(expect.objectContaining({ call: 'clean_old_jobs' }));
    expect(linesOf(file('external')).at(-1)).toMatchObject({ return: 'published' });
    expect(await master.json('salt-run', 'jobs.lookup_jid', callsFor('test.echo')[0].jid)).toEqual({
      web1: 'published',
    });
  });

  test('a beacon keeps its context, is restarted alone, follows pillar and syncs, and is closed', async () => {
    const { fleet, file, events, upgrade, latest } = fleetWithPlugins();
    const beacons = { counter: [{ orders: file('orders') }, { interval: 0.1 }, { disable_during_state_run: true }] };
    const config = { beacons, loop_interval: 0.1, beacon_timeout: 3, salt_fallback: false };
    const { master, minions } = await fleet.running(['web1'], events, config);
    const salt = async (...args: string[]) => (await master.json('salt', 'web1', ...args)).web1;
    const tick = (name: string) => latest(`salt/beacon/web1/${name}/tick`);
    await logged(minions[0], "The beacon 'counter' does not run yet. There is no beacon 'counter'.");
    await salt('saltutil.sync_beacons');
    await until(() => tick('counter')?.count > 2);
    const given = [{ orders: file('orders') }, { _beacon_name: 'counter' }];
    expect(tick('counter')).toMatchObject({ id: 'web1', owner: 'ops', config: given });
    expect(await salt('beacons.list_available', 'return_yaml=False')).toEqual(
      expect.arrayContaining(['counter', 'load']),
    );
    expect(await salt('beacons.add', 'other', '[beacon_module: counter]')).toEqual({
      result: false,
      comment: 'Beacon other configuration invalid, not adding.\nIt needs orders.',
    });
    await salt('state.single', 'beacon.present', 'other', 'beacon_module=counter', `orders=${file('other')}`);
    await until(() => existsSync(file('orders.closed')));
    const other = await until(() => tick('other'));

    for (const [order, cause] of [
      ['crash', 'Python exited with status 7'],
      ['hang', 'it did not answer within 3 seconds'],
    ]) {
      const { pid } = tick('counter');
      writeFileSync(file('next'), order);
      renameSync(file('next'), file('orders'));
      await logged(minions[0], new RegExp(`The beacon 'counter' has stopped.*: ${cause}`));
      await until(() => tick('counter').pid !== pid);
      await ended(pid);
    }
    writeTree(fleet.pillar, { 'p.sls': 'owner: dev' });
    await salt('saltutil.refresh_pillar');
    await expect.poll(() => tick('other')).toMatchObject({ pid: other.pid, owner: 'dev' });
    await salt('beacons.delete', 'other');
    await ended(other.pid);
    expect(existsSync(file('other.closed'))).toBe(true);
    upgrade('_beacons/counter.py');
    await salt('saltutil.sync_beacons');
    await until(() => tick('counter').version === 2);
  });

  test('engines have no time limit, are restarted without leftovers, and end with a killed daemon', async () => {
    const { fleet, file, events, upgrade, latest } = fleetWithPlugins();
    const dirs = { engines_dirs: [join(fleet.states, '_engines')], runner_dirs: [join(fleet.states, '_runners')] };
    const { master, minions } = await fleet.running(
      ['web1'],
      { ...events, ...dirs, engines: [{ pulse: { tag: 'of/master' } }, 'reactor'], salt_fallback: false },
      { engines: { mine: { engine_module: 'pulse', tag: 'of/minion' } }, python_timeout: 3, salt_fallback: false },
    );
    await master.run('salt', 'web1', 'saltutil.sync_engines');
    await expect.poll(() => latest('of/master')).toMatchObject({ keys: ['web1'], echo: 'hi' });
    const first = await until(() => latest('of/minion'));
    writeTree(fleet.pillar, { 'p.sls': 'owner: dev' });
    await master.run('salt', 'web1', 'saltutil.refresh_pillar');
    await until(() => linesOf(file('events')).filter(({ tag }) => tag === 'of/minion').length > 20);
    await expect.poll(() => latest('of/minion')).toMatchObject({ pid: first.pid, owner: 'dev' });

    process.kill(first.pid, 'SIGKILL');
    await logged(minions[0], /The engine 'mine' has stopped.*: Python was killed by SIGKILL/);
    await ended(first.child);
    const second = await until(() => latest('of/minion').pid !== first.pid && latest('of/minion'));
    process.kill(second.parent, 'SIGKILL');
    await ended(second.pid, second.child);
    upgrade('_engines/pulse.py');
    await master.run('salt', 'web1', 'saltutil.sync_engines');
    await until(() => latest('of/minion').version === 2 && latest('of/master').version === 2);
    const last = [latest('of/minion'), latest('of/master')];
    await Promise.all([minions[0].kill('SIGKILL'), master.kill('SIGTERM')]);
    await ended(...last.flatMap(({ pid, child }) => [pid, child]));
  });
});

const BUSY_ENGINE = `import { writeFileSync } from 'node:fs';
import { defineFunction, p } from 'saltpan';
export const start = defineFunction({
  summary: 'Never yield.',
  params: { file: p.str('Gets the ID of the process') },
  run: ({ file }) => {
    writeFileSync(file, process.pid + '\\n');
    for (;;) Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
});`;

test("a master's engine in JavaScript is synced before it starts, delays no job, and ends with it though it never yields", async () => {
  const fleet = Fleet.forTest({ states: { '_engines/busy.js': BUSY_ENGINE } });
  const file = join(fleet.dir, 'pid');
  const master = await fleet.master({ engines: [{ busy: { file } }], salt_fallback: false });
  expect((await master.run('salt-master')).stderr).toContain('`salt-run saltutil.sync_engines`');
  expect(await master.json('salt-run', 'saltutil.sync_engines')).toEqual(['engines.busy']);
  await master.start();
  const pid = await until(() => linesOf(file)[0]);
  await fleet.minion(master, 'web1').start();
  await master.untilAnswering('web1');
  await master.kill('SIGKILL');
  await ended(pid);
});

const PARENT_ENGINE = `import { spawn } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { defineFunction, p } from 'saltpan';
export const start = defineFunction({
  summary: 'Start a program.',
  params: { file: p.str('Gets the ID of the program') },
  run: ({ file }) => new Promise(() => writeFileSync(file, spawn('sleep', ['120']).pid + '\\n')),
});`;

const STUCK_ENGINE = `import { writeFileSync } from 'node:fs';
writeFileSync('FOLDER/stuck', process.pid + '\\n');
Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 120_000);`;

test("a killed daemon leaves neither a JavaScript engine's program, nor an engine that hangs as it loads", async () => {
  const fleet = Fleet.forTest();
  const file = (name: string) => join(fleet.dir, name);
  writeTree(file('engines'), { 'parent.js': PARENT_ENGINE, 'stuck.js': STUCK_ENGINE.replace('FOLDER', fleet.dir) });
  const engines = [{ parent: { file: file('child') } }, 'stuck'];
  const master = await fleet.master({ engines, engines_dirs: [file('engines')], salt_fallback: false });
  await master.start();
  const pids = await Promise.all(['child', 'stuck'].map((name) => until(() => linesOf(file(name))[0])));
  await master.kill('SIGKILL');
  await ended(...pids);
});

test("a returner in 'disable_returners' is not fed", async () => {
  const fleet = Fleet.forTest();
  const file = join(fleet.dir, 'results');
  const config = { disable_returners: ['rawfile_json'], 'rawfile_json.filename': file };
  const { master, minions } = await fleet.running(['web1'], {}, config);
  const message = "The returner 'rawfile_json' is listed in 'disable_returners'.";
  await master.run('salt', '--return=rawfile_json', 'web1', 'test.ping');
  await logged(minions[0], message);
  const run = ['state.single', 'module.run', 'test.ping', 'returner=rawfile_json'];
  expect((await minions[0].run('salt-call', ...run)).stderr).toContain(message);
  expect(existsSync(file)).toBe(false);
});

test.each([
  [{ engines: ['stalekey'] }, 'It would take every minion for absent'],
  [{ engines: ['nonesuch'] }, "The option 'engines': There is no engine 'nonesuch'."],
  [{ engines: [{ a: [1] }] }, "The arguments of 'a' must be a mapping."],
  [{ master_job_cache: 'nonesuch' }, "The option 'master_job_cache': There is no returner 'nonesuch'."],
])('a master does not start with %j', async (config, message) => {
  const master = await Fleet.forTest().master({ ...config, salt_fallback: false });
  expect(await master.run('salt-master')).toMatchObject({ stderr: expect.stringContaining(message) });
});
