import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { DATA_PLUGINS } from '../../support/data-plugins.js';
import { Fleet, until } from '../../support/fleet.js';
import { type Tree, writeTree } from '../../support/folders.js';
import { hasPython } from '../../support/plugins.js';
import { byId, jsModule } from './sources.js';

const PILLAR = { 'top.sls': "base: {'*': [app]}", 'app.sls': 'port: 80\ndraft: 1' };

/** It leaves a mark wherever it can, and tells which marks it found. */
const NOSY = `
import os, time
SEEN = []
def ext_pillar(minion_id, pillar, folder):
    found = [SEEN[:], dict(__context__), __pillar__.get("mark"), __grains__.get("mark"), os.environ.get("MARK")]
    SEEN.append(minion_id)
    __context__["mark"] = __pillar__["mark"] = __grains__["mark"] = os.environ["MARK"] = minion_id
    path = os.path.join(folder, minion_id)
    fault = open(path).read() if os.path.exists(path) else ""
    if fault == "raise":
        pillar["half"] = 1
        raise KeyError("hunter2")
    if fault == "crash":
        os._exit(7)
    if fault == "hang":
        with open(path + ".pid", "w") as file:
            file.write(str(os.getpid()))
        time.sleep(600)
    return ["a list"] if fault == "list" else {"found": found, "pid": os.getpid(), "seen_as": __grains__["id"]}
`;

async function syncedMaster(config: object, states: Tree = {}) {
  const fleet = Fleet.forTest({ states: { ...DATA_PLUGINS, ...states }, pillar: PILLAR });
  const master = await fleet.master({ salt_fallback: false, ...config });
  expect(await master.run('salt-run', 'saltutil.sync_all')).toMatchObject({ status: 0 });
  return { fleet, master };
}

async function syncedMinion(states: Tree, config: (folder: string) => object = () => ({}), pillar: Tree = PILLAR) {
  const fleet = Fleet.forTest({ states: { ...DATA_PLUGINS, ...states }, pillar });
  const minion = fleet.masterless('web1', { salt_fallback: false, ...config(fleet.dir) });
  expect(await minion.run('salt-call', 'saltutil.sync_all')).toMatchObject({ status: 0 });
  const call = async (...args: string[]) => (await minion.json('salt-call', ...args)).local;
  return { fleet, minion, call };
}

test('a master does not start without a plugin that it names, and says how to get it', async () => {
  const config = { ext_pillar: [{ mongo: 'hunter2' }], master_tops: { ext_node: 'a' }, salt_fallback: false };
  const { status, stderr } = await (await Fleet.forTest().master(config)).run('salt-master');
  expect(status).toBe(1);
  expect(stderr).toMatch(
    /'ext_pillar': The external pillar 'mongo' .*_pillar\/mongo.py.*salt-run saltutil.sync_pillar/,
  );
  expect(stderr).toMatch(/'master_tops': The master top 'ext_node' .*Did you mean 'ext_nodes'/);
  expect(stderr).not.toContain('hunter2');
});

test('plugins in JavaScript need no Python, come from the *_dirs, and go before the built-in ones', async () => {
  const fleet = Fleet.forTest({ pillar: { ...PILLAR, 'app.sls': '#!words\nport 80' } });
  writeTree(fleet.dir, {
    'p/stack.js': jsModule({
      ext_pillar: "({ args: [id, pillar, scheme] }) => ({ url: [scheme, id, pillar.get('port')] })",
    }),
    'r/words.js': `import { defineFunction, p } from 'saltpan';
      export const render = defineFunction({ summary: '', params: { args: p.rest(''), more: p.extra('') },
        run: ({ args: [text] }) => Object.fromEntries([text.split('\\n')[1].split(' ')]) });`,
    'o/json.js': jsModule({ output: '({ args: [data] }) => JSON.stringify(plain(data))' }),
  });
  const dirs = { pillar_dirs: [`${fleet.dir}/p`], render_dirs: [`${fleet.dir}/r`], outputter_dirs: [`${fleet.dir}/o`] };
  const minion = fleet.masterless('web1', { ...dirs, ext_pillar: [{ stack: 'http' }], python_executable: '/none' });
  expect(await minion.run('salt-call', '--out=json', 'pillar.items')).toMatchObject({
    stdout: '{"local":{"port":"80","url":["http","web1","80"]}}\n',
  });
});

describe.skipIf(!hasPython())("a tree's Python", () => {
  test("an external pillar gets the pillar so far, its settings in each form, and the minion's extra data", async () => {
    const ext_pillar = [{ cmdb: 'one' }, { cmdb: ['a', 2] }, { cmdb: { key: 1 } }, { edit: 'draft' }];
    const { fleet, master } = await syncedMaster({ ext_pillar });
    await master.start();
    const site = { rack: 7, secret: 'kept' };
    const config = { grains: { role: 'web' }, site, pass_to_ext_pillars: ['site:rack', 'site:none', 'none'] };
    await fleet.minion(master, 'web1', config).start();
    await master.untilAnswering('web1');
    expect((await master.json('salt', 'web1', 'pillar.items')).web1).toEqual({
      port: 80,
      role: 'web',
      extra: { site: { rack: 7 } },
      calls: [
        ['web1', ['one'], {}, 80],
        ['web1', ['a', 2], {}, 80],
        ['web1', [], { key: 1 }, 80],
      ],
    });
  });

  test("one Python serves all minions and keeps nothing of them, and a fault fails only its minion's pillar", async () => {
    const { fleet, master } = await syncedMaster(
      { worker_threads: 1 },
      { '_pillar/nosy.py': NOSY, 'a.sls': 'a: test.nop' },
    );
    const faults = join(fleet.dir, 'faults');
    master.configure({ ext_pillar: [{ nosy: faults }], pillar_render_timeout: 8 });
    await master.start();
    await Promise.all(['web1', 'web2'].map((id) => fleet.minion(master, id).start()));
    await master.untilAnswering('web1', 'web2');
    const pillarOf = async (id: string) => (await master.json('salt', '-t', '60', id, 'pillar.items'))[id];
    const clean = (id: string) => ({ port: 80, draft: 1, seen_as: id, found: [[], {}, null, null, null] });
    const { pid } = await pillarOf('web1');
    for (const id of ['web1', 'web2']) expect(await pillarOf(id)).toEqual({ ...clean(id), pid });

    const causes = {
      raise: "KeyError: 'hunter2'",
      list: 'It must return a mapping',
      crash: 'Python exited with status 7',
    };
    for (const [fault, cause] of Object.entries(causes)) {
      writeTree(faults, { web1: fault });
      expect((await master.json('salt', 'web1', 'state.apply', 'a')).web1).toEqual([
        'Pillar failed to render with the following messages:',
        'Failed to load ext_pillar nosy. Please see master log for details.',
      ]);
      expect(master.logs()).toContain(cause);
      expect(await pillarOf('web2')).toMatchObject(clean('web2'));
    }

    writeTree(faults, { web1: 'hang' });
    const hanging = pillarOf('web1');
    const hung = await until(() => existsSync(`${faults}/web1.pid`) && readFileSync(`${faults}/web1.pid`, 'utf8'));
    expect(await master.json('salt', '*', 'test.ping')).toEqual({ web1: true, web2: true });
    expect(await hanging).toEqual({ _errors: [expect.stringContaining('Rendering the pillar failed')] });
    // A zombie would still be listed.
    await expect.poll(() => readdirSync('/proc')).not.toContain(hung);

    writeTree(fleet.states, { '_pillar/nosy.py': NOSY.replace('seen_as', 'new_name') });
    const before = await pillarOf('web2');
    await master.run('salt-run', 'saltutil.sync_pillar');
    expect(await pillarOf('web2')).toMatchObject({ new_name: 'web2', pid: before.pid });
    expect(await master.kill('SIGTERM')).toBe(0);
    await expect.poll(() => readdirSync('/proc')).not.toContain(String(before.pid));
  });

  test('a Python in which a plugin has failed serves no other minion', async () => {
    const staged = `import string
def ext_pillar(minion_id, pillar, *args):
    rows = vars(string).setdefault("rows", [])
    rows.append(minion_id)
    assert minion_id != "web1"
    return {"rows": vars(string).pop("rows")}
`;
    const { fleet, master } = await syncedMaster({ ext_pillar: [{ staged: [] }] }, { '_pillar/staged.py': staged });
    await master.start();
    await Promise.all(['web1', 'web2'].map((id) => fleet.minion(master, id).start()));
    await master.untilAnswering('web1', 'web2');
    expect((await master.json('salt', 'web1', 'pillar.items')).web1).toHaveProperty('_errors');
    expect((await master.json('salt', 'web2', 'pillar.items')).web2.rows).toEqual(['web2']);
  });

  test('a plugin that declines leaves the built-in one of its name, and a broken one does not', async () => {
    const declines = 'def __virtual__():\n    return False\n';
    const { minion, call } = await syncedMinion({
      '_renderers/yaml.py': declines,
      '_output/json.py': declines,
      '_renderers/toml.py': 'import no_such_library',
      'a.sls': 'a: test.nop',
      'b.sls': '#!toml\n',
    });
    expect(byId(await call('state.apply', 'a'))).toMatchObject({ a: { result: true } });
    expect(await minion.run('salt-call', '--out=json', 'test.ping')).toMatchObject({ status: 0 });
    expect(await call('state.apply', 'b')).toEqual([expect.stringContaining('no_such_library')]);
  });

  test.each([{ renderer_blacklist: ['jinja'] }, { renderer_whitelist: ['upper', 'yaml'] }])(
    'under %j neither a plugin nor a managed file runs that renderer',
    async (lists) => {
      const { fleet, call } = await syncedMinion({ 'a.sls': '#!upper|yaml\n', 'a.j2': '{{ 1 }}' }, () => lists);
      const refusal = expect.stringContaining("The renderer 'jinja' is ruled out");
      expect(await call('state.apply', 'a')).toEqual([refusal]);
      const file = join(fleet.dir, 'written');
      const managed = await call('state.single', 'file.managed', file, 'source=salt://a.j2', 'template=jinja');
      expect(Object.values(managed)).toMatchObject([{ result: false, comment: refusal }]);
      expect(existsSync(file)).toBe(false);
    },
  );

  test("a master top gets the minion's grains and its verified ID, and a wrong answer stops the highstate", async () => {
    const { fleet, master } = await syncedMaster({ master_tops: { roles: 'common' } });
    await master.start();
    const roles = { web1: 'web', db1: 'broken' };
    await Promise.all(
      Object.entries(roles).map(([id, role]) => fleet.minion(master, id, { grains: { role } }).start()),
    );
    await master.untilAnswering('web1', 'db1');
    expect(await master.json('salt', '*', 'state.show_top')).toEqual({
      web1: { base: ['common', 'web', 'web1'] },
      db1: ['The master_tops failed. Please see master log for details.'],
    });
    expect(master.logs()).toContain('The master_tops roles failed: It must return a list of SLS names');
  });

  test('renderers serve in a pipe, as the default and in pillar, and can run each other', async () => {
    const { call } = await syncedMinion(
      {
        'a.sls': '#!jinja|lines -x y\n{{ pillar.PORT }}',
        'b.sls': 'plain',
        'bad.sls': '#!broken\n',
        '_renderers/broken.py': 'def render(*args, **kwargs):\n    return 1 / 0\n',
      },
      () => ({ renderer: 'lines' }),
      { 'top.sls': "#!yaml\nbase: {'*': [app]}", 'app.sls': '#!upper|yaml\nport: {{ grains.id }}-{{ sls }}' },
    );
    expect(byId(await call('state.apply', 'a,b'))).toMatchObject({
      'WEB1-APP': { comment: '-x y base a' },
      plain: { comment: ' base b' },
    });
    expect(await call('state.apply', 'bad')).toEqual([expect.stringMatching(/broken.py", line 2.*ZeroDivisionError/s)]);
  });

  test('an sdb driver serves the functions, templates and the config', async () => {
    const { fleet, minion, call } = await syncedMinion(
      { 'a.sls': "a: {test.show_notification: [text: {{ salt['sdb.get']('sdb://kv/colour') }}]}" },
      (path) => ({ kv: { driver: 'folder', path } }),
    );
    expect(await call('sdb.set', 'sdb://kv/colour', 'green')).toBe(5);
    expect(byId(await call('state.apply', 'a')).a.comment).toBe('green');
    minion.configure({ grains: { paint: 'sdb://kv/colour', trim: 'sdb://kv/colour' } });
    expect(await call('grains.item', 'paint', 'trim')).toEqual({ paint: 'green', trim: 'green' });
    expect(await call('sdb.delete', 'sdb://kv/colour')).toBe(true);
    expect(existsSync(join(fleet.dir, 'colour'))).toBe(false);
  });

  test("an sdb driver serves the runner, and a minion's daemon for a profile in pillar", async () => {
    const { fleet, master } = await syncedMaster({});
    const kv = { driver: 'folder', path: fleet.dir };
    master.configure({ kv });
    await master.run('salt-run', 'sdb.set', 'sdb://kv/colour', 'green');
    expect(await master.json('salt-run', 'sdb.get', 'sdb://kv/colour')).toBe('green');
    writeTree(fleet.pillar, { 'app.sls': JSON.stringify({ kv, paint: 'sdb://kv/colour' }) });
    await master.start();
    await fleet.minion(master, 'web1').start();
    await master.untilAnswering('web1');
    await master.run('salt', 'web1', 'saltutil.sync_sdb');
    expect(await master.json('salt', 'web1', 'config.get', 'paint')).toEqual({ web1: 'green' });
  });

  test('an outputter is checked before the job, passes no control character, and loses no result', async () => {
    const { fleet, minion } = await syncedMinion({
      '_output/broken.py': 'import no_such_library',
      '_output/prints.py': 'def output(data, **kwargs):\n    print(sorted(data), __opts__["color"])\n',
      '_modules/site.py': '__outputter__ = {"name": "pairs"}\ndef name():\n    return "web"\n',
    });
    const run = (...args: string[]) => minion.run('salt-call', ...args);
    expect(await run('--out=pairs', 'cmd.run', "printf 'a\\033[2J'")).toMatchObject({
      status: 0,
      stdout: 'local=a\\x1b[2J\n',
    });
    expect(await run('site.name')).toMatchObject({ stdout: 'local=web\n' });
    expect(await run('--out=prints', '--force-color', 'test.ping')).toMatchObject({ stdout: "['local'] True\n" });
    expect(await run('--out=pairs', 'test.ping')).toEqual({
      status: 1,
      stdout: 'local:\n    True\n',
      stderr: expect.stringMatching(/The outputter 'pairs' failed.*TypeError/s),
    });
    for (const [name, cause] of Object.entries({ broken: 'no_such_library', csv: '_output/csv.py' })) {
      const refused = await run(`--out=${name}`, 'file.touch', join(fleet.dir, 'ran'));
      expect(refused).toMatchObject({ status: 2, stderr: expect.stringContaining(cause) });
    }
    expect(existsSync(join(fleet.dir, 'ran'))).toBe(false);
  });
});
