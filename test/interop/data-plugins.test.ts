import { execFileSync } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { DATA_PLUGINS } from '../support/data-plugins.js';
import { Fleet, OUR_TOOLS, saltTools } from '../support/fleet.js';
import { type Tree, writeTree } from '../support/folders.js';
import { byId } from '../tree/extensions/sources.js';

const FILTERS = `
from salt.utils.decorators.jinja import jinja_filter, jinja_global, jinja_test
@jinja_filter("shout")
def loudly(text, mark="!"):
    return text.upper() + mark + __grains__["id"]
@jinja_filter()
def title(text):
    return "the tree's"
@jinja_filter("md5")
def not_md5(text):
    return "the tree's"
@jinja_test("loud")
def is_loud(text):
    return text.isupper()
@jinja_global("ports")
def ports(first, count=2):
    return list(range(first, first + count))
`;

const pythonOf = (series: string) => join(saltTools(series), 'python3');

/** The same masterless minion under Saltpan, with this Salt installed, and under that Salt. */
function bothWays(series: string, trees: { states?: Tree; pillar?: Tree }, config = (_folder: string) => ({})) {
  const fleet = Fleet.forTest(trees);
  const common = { id: 'web1', grains: { role: 'web' }, ...config(fleet.dir) };
  const ours = fleet.masterless('ours', { ...common, python_executable: pythonOf(series) }, { tools: OUR_TOOLS });
  const salt = fleet.masterless('salt', common, { tools: saltTools(series) });
  const same = async (...args: string[]) => {
    const expected = (await salt.json('salt-call', ...args)).local;
    expect((await ours.json('salt-call', ...args)).local).toEqual(expected);
    return expected;
  };
  const sync = () => Promise.all([ours, salt].map((node) => node.run('salt-call', 'saltutil.sync_all')));
  /** Each state's name and arguments, without the order that Salt adds. */
  const sameStates = async (sls: string) => {
    const [mine, salts] = await Promise.all(
      [ours, salt].map(async (node) => {
        const chunks = (await node.json('salt-call', 'state.show_low_sls', sls)).local;
        return chunks.map((chunk: object | string) => (typeof chunk === 'string' ? chunk : { ...chunk, order: 0 }));
      }),
    );
    expect(mine).toEqual(salts);
    return mine;
  };
  return { fleet, ours, salt, same, sameStates, sync };
}

describe.each(['3008-extended', '3006-extended'])('with Salt %s installed', (series) => {
  const unmask = series.startsWith('3008') ? ['unmask=True'] : [];

  test("the tree's external pillars, renderers, sdb driver and outputter do what they do under Salt", async () => {
    const states = { ...DATA_PLUGINS, 'a.sls': '#!jinja|lines -x y\n{{ pillar.PORT }}' };
    const pillar = { 'top.sls': "base: {'*': [app]}", 'app.sls': '#!upper|yaml\nport: {{ sls }}\ndraft: 1' };
    const { ours, salt, same, sameStates, sync } = bothWays(series, { states, pillar }, (path) => ({
      ext_pillar: [{ cmdb: 'one' }, { cmdb: ['a', 2] }, { cmdb: { key: 1 } }, { edit: 'DRAFT' }],
      kv: { driver: 'folder', path },
    }));
    await sync();
    const [mine, salts] = await Promise.all(
      [ours, salt].map(async (node) => (await node.json('salt-call', 'pillar.items', ...unmask)).local),
    );
    expect(mine).toEqual({ PORT: 'APP', role: 'web', extra: null, calls: expect.objectContaining({ length: 3 }) });
    // A masterless Salt 3008 starts from the pillar that it already has, and brings back what a plugin deleted.
    const fresh = series.startsWith('3008') ? { calls: salts.calls.slice(3), DRAFT: undefined } : {};
    expect(mine).toEqual({ ...salts, ...fresh });
    expect(await sameStates('a')).toMatchObject([{ name: 'APP', text: '-x y base a' }]);
    expect(await same('sdb.set', 'sdb://kv/colour', 'green')).toBe(5);
    expect(await same('sdb.get', 'sdb://kv/colour')).toBe('green');
    for (const node of [ours, salt])
      expect((await node.run('salt-call', '--out=pairs', 'test.echo', 'hi')).stdout).toBe('local=hi\n');
  });

  test("a module's Jinja filters, tests and globals replace Jinja's but not Salt's, and follow a sync", async () => {
    const text =
      "{{ 'a' | shout(mark='?') }} {{ 'A' is loud }} {{ ['a', 'B'] | select('loud') | join }} {{ ports(80)[1] }} {{ 'a' | title }} {{ 'a' | md5 }}";
    // Salt knows a module's filters only once something has loaded it.
    const load = "{% do salt['site.is_loud']('a') %}";
    const states = { '_modules/site.py': FILTERS, 'load.sls': load, 'a.sls': `a: {test.nop: [name: "${text}"]}` };
    const { fleet, ours, sameStates, sync } = bothWays(series, { states });
    await sync();
    expect(await sameStates('load,a')).toMatchObject([
      { name: "A?web1 True B 81 the tree's 0cc175b9c0f1b6a831c399e269772661" },
    ]);

    const managed = (name: string) => `${fleet.dir}/${name}: {file.managed: [template: jinja, source: salt://t.j2]}\n`;
    writeTree(fleet.states, {
      't.j2': "{{ 'a' | shout }}",
      '_modules/site.py': FILTERS.replace('upper() +', 'lower() +'),
      'b.sls': `${managed('old')}sync: {saltutil.sync_modules: []}\n${managed('new')}`,
      'bad.sls': 'a: test.nop\n{{ 1 | shout }}',
    });
    await ours.run('salt-call', 'state.apply', 'b');
    expect(['old', 'new'].map((name) => readFileSync(join(fleet.dir, name), 'utf8'))).toEqual(['A!web1', 'a!web1']);
    expect((await ours.json('salt-call', 'state.apply', 'bad')).local).toEqual([
      expect.stringMatching(/no attribute 'lower'.*bad.sls, line 2/s),
    ]);
  });

  test('pyobjects and mako give the states, pillar and files that they give under Salt', async () => {
    const states = {
      'map.sls':
        "#!pyobjects\nclass Web(Map):\n    class Any:\n        __grain__ = 'role'\n        __match__ = 'web'\n        port = 8080\n",
      'objects.sls': `#!pyobjects\nfrom salt://map.sls import Web\nwith Test.nop("first"):\n    Test.nop("second", port=Web.port, role=grains("role"), sum=pillar("sum", ${unmask}))\n`,
      'dir/lib.mako': `<%def name="twice(n)">\${n * 2}</%def>`,
      'dir/init.sls': `#!mako|yaml\n<%namespace file="salt://dir/lib.mako" import="twice"/>\n\${sls}-\${twice(pillar["sum"])}: test.nop\n`,
      'role.mako': `\${grains["role"]}`,
      'motd.mako': `\${grains["role"]} \${greeting} \${salt["test.echo"]("é")}\n`,
      'file.sls':
        '{{ opts.root_dir }}/motd: {file.managed: [source: salt://motd.mako, template: mako, context: {greeting: hi}]}',
      'bad.sls': `#!mako|yaml\n\${nobody}`,
    };
    const pillar = {
      'top.sls': "base: {'*': [app]}",
      'app.sls': `#!mako|yaml\nsum: \${1 + 2}\nrole: <%include file="salt://role.mako"/>`,
    };
    const { ours, salt, same, sameStates } = bothWays(series, { states, pillar });
    expect(await same('pillar.items', ...unmask)).toEqual({ sum: 3, role: 'web' });
    expect(await sameStates('objects')).toMatchObject([{ name: 'first' }, { port: 8080, role: 'web', sum: 3 }]);
    expect(await sameStates('dir')).toMatchObject([{ name: 'dir-6' }]);
    for (const node of [ours, salt]) {
      await node.run('salt-call', 'state.apply', 'file');
      expect(readFileSync(join(node.root, 'motd'), 'utf8')).toBe('web hi é\n');
    }
    expect((await ours.json('salt-call', 'state.apply', 'bad')).local).toEqual([
      expect.stringContaining("'nobody' is not defined"),
    ]);
  });

  test("a master serves Salt's external pillar, master top and renderers to our minion and to Salt's", async () => {
    const fleet = Fleet.forTest({
      states: { 'part.mako': `\${grains["id"]}`, 'web.sls': '<%include file="salt://part.mako"/>: test.nop' },
      pillar: {
        'top.sls': "#!yaml\nbase: {'*': [app]}",
        'app.sls': 'me: <%include file="salt://part.mako"/>',
      },
    });
    const classes = join(fleet.dir, 'saltclass');
    writeTree(classes, {
      'classes/none.yml': '{}',
      'nodes/web1.yml': 'environment: base\nstates: [web]',
      'nodes/web2.yml': 'environment: base\nstates: [web]',
    });
    const python_executable = pythonOf(series);
    const master = await fleet.master({
      python_executable,
      renderer: 'mako|yaml',
      ext_pillar: [{ extra_minion_data_in_pillar: '*' }],
      master_tops: { saltclass: { path: classes } },
    });
    await master.start();
    const config = (rack: number) => ({ rack, pass_to_ext_pillars: ['rack'] });
    await fleet.minion(master, 'web1', { ...config(1), python_executable }).start();
    await fleet.minion(master, 'web2', config(2), { tools: saltTools(series) }).start();
    await master.untilAnswering('web1', 'web2');
    expect(await master.json('salt', '-t', '90', '*', 'pillar.items', ...unmask)).toEqual({
      web1: { me: 'web1', rack: 1 },
      web2: { me: 'web2', rack: 2 },
    });
    const { web1, web2 } = await master.json('salt', '-t', '90', '*', 'state.apply');
    expect([byId(web1), byId(web2)]).toMatchObject([{ web1: { result: true } }, { web2: { result: true } }]);
  });

  test.each([
    ['disable_modules', { disable_modules: ['cmdmod'] }],
    ['whitelist_modules', { whitelist_modules: ['state', 'test', 'pillar', 'grains', 'mine', 'config'] }],
  ])("%s holds in Salt's renderers and template engines", async (_, limit) => {
    const run = '("touch " + opts["root_dir"] + "/ran")';
    const states = {
      'item.sls': `#!mako|yaml\n<% salt["cmd.run"]${run} %>`,
      'attribute.sls': `#!mako|yaml\n<% salt.cmd.run${run} %>`,
      'objects.sls': `#!pyobjects\nopts = __opts__\nsalt.cmd.run${run}`,
      'file.sls': '{{ opts.root_dir }}/motd: {file.managed: [source: salt://item.sls, template: mako]}',
      'name.mako': `\${salt.test.echo("a")}\${salt["test.echo"]("b")}`,
      'fine.sls': '#!mako|yaml\ninclude: [plain]\n<%include file="salt://name.mako"/>: test.nop',
      'plain.sls': '#!pyobjects\nTest.nop(salt.test.echo("c"))',
    };
    const { ours } = bothWays(series, { states }, () => limit);
    const { local } = await ours.json('salt-call', 'state.apply', 'item,attribute,objects');
    expect(local).toEqual(
      [/KeyError: 'cmd.run'/, /AttributeError/, /AttributeError/].map((one) => expect.stringMatching(one)),
    );
    const applied = async (sls: string) => Object.values((await ours.json('salt-call', 'state.apply', sls)).local);
    expect(await applied('file')).toMatchObject([
      { result: false, comment: expect.stringContaining("KeyError: 'cmd.run'") },
    ]);
    expect(existsSync(join(ours.root, 'ran'))).toBe(false);
    expect(await applied('fine')).toMatchObject([{ name: 'c' }, { name: 'ab' }]);
  });

  test("Salt's renderers give a minion neither the master's secrets nor what another's failed pillar left", async () => {
    const fleet = Fleet.forTest({
      pillar: {
        'top.sls': "base: {'*': [objects], web2: [item, attribute, own]}",
        'objects.sls': '#!pyobjects\nTest.nop("secret-of-" + grains("id"))\nassert grains("id") != "web1"',
        'item.sls': `#!mako|yaml\nitem: \${salt["config.get"]("colour")}`,
        'attribute.sls': `#!mako|yaml\nattribute: \${salt.config.get("colour")}`,
        'own.sls': `#!mako|yaml\nown: \${salt["config.get"]("motto")}`,
      },
    });
    writeTree(fleet.dir, { 'kv.yaml': 'password: hunter2\nmotto: hello' });
    const kv = { driver: 'yaml', files: [join(fleet.dir, 'kv.yaml')] };
    const master = await fleet.master({ python_executable: pythonOf(series), kv, motto: 'sdb://kv/motto' });
    await master.start();
    await fleet.minion(master, 'web1').start();
    const web2 = fleet.minion(master, 'web2');
    await web2.start();
    await master.untilAnswering('web1', 'web2');
    await master.run(
      'salt',
      '-t',
      '90',
      'web2',
      'grains.setval',
      'colour',
      'sdb://kv/password',
      'refresh_pillar=False',
    );
    const pillarOf = async (id: string) => (await master.json('salt', '-t', '90', id, 'pillar.items'))[id];
    expect(await pillarOf('web1')).toEqual({ _errors: [expect.stringContaining("'objects' failed")] });
    expect(await pillarOf('web2')).toEqual({
      'secret-of-web2': { 'test.nop': [] },
      own: 'hello',
      _errors: ["'item' failed", "'attribute' failed"].map((one) => expect.stringContaining(one)),
    });
    expect(master.logs()).toContain('a minion may have chosen it');
  });

  test("salt_fallback: False and renderer_blacklist keep Salt's plugins out", async () => {
    const states = { 'a.sls': '#!mako|yaml\n', 'file.sls': '/none/a: {file.managed: [contents: a, template: mako]}' };
    const { ours } = bothWays(series, { states }, () => ({ renderer_blacklist: ['mako'] }));
    expect((await ours.run('salt-call', 'state.apply', 'file', 'test=True')).stdout).toContain("'mako' is ruled out");
    ours.configure({ renderer_blacklist: [], salt_fallback: false });
    expect((await ours.run('salt-call', 'state.apply', 'a')).stdout).toContain("'salt_fallback' is off");
    expect((await ours.run('salt-call', '--out=no_return', 'test.ping')).stderr).toContain("'salt_fallback' is off");
  });

  test("Salt's outputters print what they print under Salt", async () => {
    const { ours, salt } = bothWays(series, {});
    const args = ['--out=no_return', '--no-color', 'test.arg_clean', 'hi', '1'];
    const { stdout } = await salt.run('salt-call', ...args);
    expect(stdout).toBe('local:\n    args:\n    kwargs:\n');
    expect(await ours.run('salt-call', ...args)).toMatchObject({ status: 0, stdout });
  });
});

test("Salt 3006's sqlite3 external pillar and sdb driver work, in a config too", async () => {
  const { fleet, ours, same } = bothWays('3006', {}, (folder) => ({
    sqlite3: { database: `${folder}/hosts.db` },
    ext_pillar: [{ sqlite3: ['select key, value from hosts where id = ?'] }],
    kv: { driver: 'sqlite3', database: `${folder}/kv.db`, table: 'sdb', create_table: true },
  }));
  const fill = "create table hosts(id, key, value); insert into hosts values ('web1', 'rack', 7), ('web2', 'rack', 8)";
  execFileSync(
    pythonOf('3006'),
    ['-c', 'import sqlite3, sys; sqlite3.connect("hosts.db").executescript(sys.argv[1])', fill],
    { cwd: fleet.dir },
  );
  expect(await same('pillar.items')).toEqual({ rack: 7 });
  await ours.run('salt-call', 'sdb.set', 'sdb://kv/colour', 'green');
  expect(await same('sdb.get', 'sdb://kv/colour')).toBe('green');
  ours.configure({ grains: { paint: 'sdb://kv/colour' } });
  expect(await ours.json('salt-call', 'grains.get', 'paint')).toEqual({ local: 'green' });
});

test("a master's pillar uses the filters of _utils", async () => {
  const fleet = Fleet.forTest({
    states: { '_utils/filters.py': FILTERS },
    pillar: { 'top.sls': "base: {'*': [app]}", 'app.sls': "me: {{ 'a' | shout }}" },
  });
  const master = await fleet.master({ python_executable: pythonOf('3008-extended') });
  await master.run('salt-run', 'saltutil.sync_utils');
  await master.start();
  await Promise.all(['web1', 'web2'].map((id) => fleet.minion(master, id).start()));
  await master.untilAnswering('web1', 'web2');
  expect(await master.json('salt', '*', 'pillar.get', 'me')).toEqual({ web1: 'A!web1', web2: 'A!web2' });
});

test("migrate.check counts a plugin of Salt's only if it loads", async () => {
  const fleet = Fleet.forTest({ states: { 'a.sls': '#!mako|yaml\n', 'b.sls': '#!pyobjects\n' } });
  const check = async (series: string) => {
    const config = {
      python_executable: pythonOf(series),
      ext_pillar: [{ mysql: [] }, { sqlite3: [] }],
      kv: { driver: 'redis' },
    };
    const { blockers, warnings } = await (await fleet.master(config)).json('salt-run', 'migrate.check');
    return [blockers, warnings].map((list) => list.map(({ message }: { message: string }) => message).sort());
  };
  const matching = (...patterns: string[]) => patterns.map((pattern) => expect.stringMatching(pattern));
  expect(await check('3006')).toEqual([
    matching(
      "pillar 'mysql' is Salt's, and does not work here.*No python mysql client",
      "'mako' .*No module named 'mako'",
      "'redis' is Salt's",
    ),
    matching("pillar 'sqlite3' is served by Salt 3006", "'pyobjects' is served by Salt 3006"),
  ]);
  expect(await check('3008-extended')).toEqual([
    matching("'mysql' is not supported.*lacks it too", "'sqlite3' is not supported"),
    matching("'mako' is served by Salt 3008", "'pyobjects' is served", "sdb driver 'redis' is served"),
  ]);
});
