import { execFileSync } from 'node:child_process';
import { cpSync, existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Fleet, freePort, OUR_TOOLS, saltTools, until } from '../support/fleet.js';
import { linesOf, PLUGINS } from '../support/plugins.js';

const SITE = 'a: test.succeed_with_changes\nb: test.succeed_without_changes\nc: test.fail_without_changes\n';
const VARYING_METRICS = /^(salt_(?:procs|elapsed_time|last_\w+)) .*$/gm;

function fleetWithPlugins() {
  const fleet = Fleet.forTest({ states: { 'site.sls': SITE } });
  cpSync(PLUGINS, fleet.states, { recursive: true });
  const file = (name: string) => join(fleet.dir, name);
  const events = { event_return: 'rawfile_json', 'rawfile_json.filename': file('events') };
  const eventAt = (tag: string) => linesOf(file('events')).find((event) => event.tag === tag)?.data;
  return { fleet, file, events, eventAt };
}

describe.each(['3008-extended', '3006-extended'])('with Salt %s installed', (series) => {
  const python_executable = join(saltTools(series), 'python');

  test("saltext.prometheus's returner writes what it writes under Salt, for a job and for salt-call", async () => {
    const { fleet, file } = fleetWithPlugins();
    const config = (name: string) => ({
      python_executable,
      'prometheus_textfile.filename': file(`${name}.prom`),
      'prometheus_textfile.show_failed_states': true,
    });
    const { master } = await fleet.running(['web1'], {}, config('job'));
    const args = ['--return=prometheus_textfile', 'state.apply', 'site'];
    await master.run('salt', 'web1', ...args);
    for (const [name, tools] of Object.entries({ call: OUR_TOOLS, salt: saltTools(series) }))
      await fleet.masterless(name, config(name), { tools }).run('salt-call', ...args);
    const metrics = (name: string) =>
      existsSync(file(`${name}.prom`)) &&
      readFileSync(file(`${name}.prom`), 'utf8')
        .replace(VARYING_METRICS, '$1')
        .replace(/^salt_version.*\n/gm, '');
    expect(metrics('salt')).toContain('salt_states_failed 1.0\n');
    expect(metrics('call')).toBe(metrics('salt'));
    await expect.poll(() => metrics('job')).toBe(metrics('salt'));
  });

  test("Salt's beacons are listed, validated and run", async () => {
    const { fleet, events, eventAt } = fleetWithPlugins();
    const { master } = await fleet.running(['web1'], events, { python_executable });
    const salt = async (...args: string[]) => (await master.json('salt', '-t', '60', 'web1', ...args)).web1;
    const available = await salt('beacons.list_available', 'return_yaml=False');
    expect(available).toEqual(expect.arrayContaining(['status', 'pkg', 'inotify']));
    expect(available).not.toContain('smartos_vmadm');
    expect(await salt('beacons.add', 'pkg', '[refresh: False]')).toEqual({
      result: false,
      comment: expect.stringContaining('requires list of pkgs'),
    });
    expect(await salt('beacons.add', 'status', '[loadavg: [all]]')).toMatchObject({ result: true });
    await expect
      .poll(() =>
        linesOf(events['rawfile_json.filename']).find(({ tag }) => tag.startsWith('salt/beacon/web1/status/')),
      )
      .toMatchObject({ data: { id: 'web1', data: { loadavg: { '1-min': expect.any(Number) } } } });
    expect(eventAt('salt/beacon/web1/pkg/')).toBeUndefined();
  });

  test("Salt's engines, and a tree's that use Salt's event classes, hear and fire events on both daemons", async () => {
    const { fleet, events, eventAt } = fleetWithPlugins();
    const shared = { python_executable, engines_dirs: [join(fleet.states, '_engines')] };
    const port = await freePort();
    const script = { cmd: `echo '{"tag": "from/script", "data": {"n": 3}}'` };
    const { master, minions } = await fleet.running(
      ['web1'],
      {
        ...shared,
        ...events,
        engines: [{ mirror: { answer: 'of/master' } }, { webhook: { address: '127.0.0.1', port } }],
      },
      { ...shared, engines: [{ mirror: { answer: 'of/minion' } }, { script }] },
    );
    await until(async () => (await master.run('salt-run', 'event.send', 'ask', '{n: 1}')) && eventAt('of/master'));
    await until(async () => (await minions[0].run('salt-call', 'event.fire', '{n: 2}', 'ask')) && eventAt('of/minion'));
    await until(() => fetch(`http://127.0.0.1:${port}/built`, { method: 'POST', body: 'hello' }).catch(() => false));
    await expect
      .poll(() => ['of/master', 'of/minion', 'from/script', 'salt/engines/hook/built'].map(eventAt))
      .toMatchObject([{ n: 1 }, { id: 'web1', data: { n: 2 } }, { id: 'web1', data: { n: 3 } }, { body: 'hello' }]);
    expect(master.logs() + minions[0].logs()).not.toContain('may start again');
  });
});

test("Salt 3006's sqlite3 returner serves as the master's job cache, and takes a minion's --return_config", async () => {
  const { fleet, file } = fleetWithPlugins();
  const python_executable = join(saltTools('3006'), 'python');
  const sql = (name: string, statement: string) => {
    const script =
      'import json, sqlite3, sys; print(json.dumps(sqlite3.connect(sys.argv[1]).execute(sys.argv[2]).fetchall()))';
    return JSON.parse(execFileSync(python_executable, ['-c', script, file(name), statement], { encoding: 'utf8' }));
  };
  for (const name of ['cache.db', 'audit.db']) {
    sql(name, 'CREATE TABLE jids (jid TEXT PRIMARY KEY, load TEXT)');
    sql(
      name,
      'CREATE TABLE salt_returns (fun TEXT, jid TEXT, id TEXT, fun_args TEXT, date TEXT, full_ret TEXT, success TEXT)',
    );
  }
  const shared = { python_executable, 'sqlite3.timeout': 5 };
  const { master, minions } = await fleet.running(
    ['web1'],
    { ...shared, master_job_cache: 'sqlite3', 'sqlite3.database': file('cache.db') },
    { ...shared, 'audit.sqlite3.database': file('audit.db') },
  );
  await master.run('salt', 'web1', '--return=sqlite3', '--return_config=audit', 'test.echo', 'hi');
  const echoes = (name: string) => sql(name, "SELECT id, full_ret, jid FROM salt_returns WHERE fun = 'test.echo'");
  await expect.poll(() => echoes('cache.db')).toEqual([['web1', '"hi"', expect.any(String)]]);
  await expect.poll(() => echoes('audit.db')).toEqual(echoes('cache.db'));
  const [[load]] = sql('cache.db', `SELECT load FROM jids WHERE jid = '${echoes('cache.db')[0][2]}'`);
  expect(JSON.parse(load)).toMatchObject({ fun: 'test.echo', arg: ['hi'], tgt: 'web1' });
  expect(master.logs() + minions[0].logs()).not.toContain("The returner 'sqlite3'");
});

test("a tree's job cache and beacon get what Salt gives them", async () => {
  const seen = [];
  for (const tools of [saltTools(), OUR_TOOLS]) {
    const { fleet, file } = fleetWithPlugins();
    const ledger = { returner_dirs: [join(fleet.states, '_returners')], 'ledger.file': file('ledger') };
    const config = { ...ledger, master_job_cache: 'ledger', event_return: 'ledger' };
    const master = await (await fleet.master(config, { tools })).start();
    const beacons = { mine: [{ beacon_module: 'counter' }, { orders: 'nowhere' }, { interval: 1 }] };
    await fleet.minion(master, 'web1', { beacons, beacons_dirs: [join(fleet.states, '_beacons')] }, { tools }).start();
    await master.untilAnswering('web1');
    await master.run('salt', 'web1', 'test.echo', 'hi');
    const find = (wanted: (line: ReturnType<typeof linesOf>[0]) => unknown) =>
      until(() => linesOf(file('ledger')).find(wanted));
    const { load, minions } = await find(({ load }) => load?.fun === 'test.echo');
    const { ret } = await find(({ ret }) => ret?.jid === load.jid);
    const { data } = (await find(({ event }) => event?.tag === 'salt/beacon/web1/mine/tick')).event;
    seen.push([
      [minions, ...['fun', 'arg', 'tgt', 'tgt_type', 'user', 'ret'].map((field) => load[field])],
      ['id', 'fun', 'fun_args', 'return', 'retcode', 'success', 'cmd'].map((field) => ret[field]),
      [data.config, data.id, Object.keys(data).sort()],
    ]);
    await fleet.close();
  }
  expect(seen[1]).toEqual(seen[0]);
});
