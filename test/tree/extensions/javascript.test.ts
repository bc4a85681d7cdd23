import { existsSync, readFileSync, rmSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadGrains } from '../../../src/builtin/grains/core/load.js';
import { ArgumentError, CommandError } from '../../../src/core/errors.js';
import { silentLogger } from '../../../src/core/logger.js';
import { possibleNames } from '../../../src/tree/extensions/contract/files.js';
import { repr } from '../../../src/value/repr.js';
import { dict, Float } from '../../../src/value/value.js';
import { type Tree, tempFolder, writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { byId, jsModule } from './sources.js';

const example = (path: string) => readFileSync(new URL(`../../../examples/custom/${path}`, import.meta.url), 'utf8');

async function synced(states: Tree, config = {}) {
  const minion = await masterless({ states, config });
  await minion.call('saltutil.sync_all');
  return minion;
}

describe('syncing', () => {
  const one = jsModule({ f: '() => 1' });

  test('lists what changed, keeps it private, and removes what the tree has lost', async () => {
    const states = { '_modules/a.js': one, '_modules/lib/b.js': '', '_modules/notes.txt': '', '_utils/u.py': '' };
    const { call, ctx, fleet } = await masterless({ states });
    expect(await call('saltutil.sync_all')).toMatchObject({
      modules: ['modules.a', 'modules.lib.b'],
      utils: ['utils.u'],
      states: [],
      beacons: [],
    });
    const folder = join(ctx.opts.get('extension_modules'), 'modules');
    expect(statSync(join(folder, 'a.js')).mode & 0o777).toBe(0o600);
    expect(await call('saltutil.sync_modules')).toEqual([]);
    expect(await call('saltutil.list_extmods')).toEqual({ modules: ['a', 'lib.b'], utils: ['u'] });
    expect(await call('a.f')).toBe(1);
    rmSync(join(fleet.states, '_modules'), { recursive: true });
    expect(await call('saltutil.sync_modules')).toEqual([]);
    expect(existsSync(join(folder, 'lib'))).toBe(false);
    await expect(call('a.f')).rejects.toThrow("'a.f' is not available");
  });

  test('honours the lists of the options, and those of the call instead', async () => {
    const states = { '_modules/a.js': one, '_modules/b.js': one, '_modules/c.js': one };
    const config = { extmod_whitelist: { modules: ['a', 'b'] }, extmod_blacklist: { modules: ['b'] } };
    const { call } = await masterless({ states, config });
    expect(await call('saltutil.sync_modules')).toEqual(['modules.a']);
    expect(await call('saltutil.sync_modules', [], { extmod_whitelist: 'b,c' })).toEqual(['modules.c']);
  });

  test('takes the environments that the top file assigns, and the last one wins', async () => {
    const root = tempFolder({
      'base/top.sls': "{base: {'*': [x]}, dev: {'*': [x]}, other: {nobody: [x]}}",
      ...Object.fromEntries(
        ['base', 'dev', 'other'].map((env) => [`${env}/_modules/a.js`, jsModule({ f: `() => '${env}'` })]),
      ),
    });
    const file_roots = Object.fromEntries(['base', 'dev', 'other'].map((env) => [env, [join(root, env)]]));
    const { call } = await synced({}, { file_roots });
    expect(await call('a.f')).toBe('dev');
    await call('saltutil.sync_modules', ['dev,other']);
    expect(await call('a.f')).toBe('other');
  });

  test('names the modules of a kind that cannot run', async () => {
    const { call, warnings } = await synced({ '_matchers/kafka.py': '' });
    expect(warnings.join()).toContain('_matchers/kafka.py');
    await expect(call('saltutil.sync_matchers')).rejects.toThrow('_matchers/kafka.py');
  });

  test('a highstate syncs first unless told not to, and state.sls only if asked', async () => {
    const states = { 'top.sls': "base: {'*': [s]}", 's.sls': "n{{ salt['a.f']() }}: test.nop", '_modules/a.js': one };
    expect(byId(await (await masterless({ states })).call('state.apply'))).toHaveProperty('n1');
    const { call } = await masterless({ states, config: { autoload_dynamic_modules: false } });
    expect((await call('state.apply')).join()).toContain("'a.f' is not available");
    expect(byId(await call('state.sls', ['s'], { sync_mods: 'modules' }))).toHaveProperty('n1');
  });
});

describe('functions', () => {
  test('take and give values, and ordinary data too', async () => {
    const { ctx, call } = await synced({
      '_modules/a.js': jsModule({
        data: '() => ({ f: 1.5, whole: new Float(1), t: new Tuple([1]), big: 2n ** 64n, none: undefined, m: new Map([[80, [2]]]) })',
        kind: '({ args }) => [args[0] instanceof Dict, JSON.stringify(plain(args[0]))]',
        relay: "(_, ctx) => ctx.call('grains.get', ['absent'], { default: { a: 0.5 } })",
        context: '(_, ctx) => Object.keys(ctx).sort()',
        cycle: '() => { const a = []; a.push(a); return a; }',
        endless: "(_, ctx) => ctx.call('a.endless')",
        forgot: "(_, ctx) => [ctx.call('test.ping')]",
      }),
    });
    expect(repr(await ctx.call('a.data'))).toBe(
      "{'f': 1.5, 'whole': 1.0, 't': (1,), 'big': 18446744073709551616, 'none': None, 'm': {80: [2]}}",
    );
    expect(await call('a.kind', [{ k: [1.5] }])).toEqual([true, '{"k":[1.5]}']);
    expect(await call('a.relay')).toEqual({ a: 0.5 });
    expect(await call('a.context')).toEqual(['call', 'grains', 'log', 'pillar', 'signal']);
    await expect(call('a.cycle')).rejects.toThrow('holds itself');
    await expect(call('a.endless')).rejects.toThrow('nested more than 100 deep');
    await expect(call('a.forgot')).rejects.toThrow('`await` missing');
  });

  test("share the program's errors, binding and documentation", async () => {
    const { call } = await synced({
      '_modules/site.js': example('_modules/site.js'),
      '_modules/a.js': jsModule({ no: "() => { throw new CommandError('no'); }" }),
    });
    await expect(call('a.no')).rejects.toBeInstanceOf(CommandError);
    await expect(call('site.label')).rejects.toBeInstanceOf(ArgumentError);
    await expect(call('site.lable')).rejects.toThrow("Did you mean 'site.label'");
    expect((await call('sys.doc', ['site']))['site.label']).toContain('Use capitals');
  });

  test('replace a built-in function and leave the rest of its module', async () => {
    const { call } = await synced({ '_modules/test.js': jsModule({ echo: "() => 'mine'" }) });
    expect([await call('test.echo', ['x']), await call('test.ping')]).toEqual(['mine', true]);
    expect(await call('sys.list_functions', ['test'])).toEqual(expect.arrayContaining(['test.echo', 'test.ping']));
  });

  test('may be CommonJS, saved on Windows, and import files that change', async () => {
    const { call, fleet } = await synced({
      '_modules/a.js': jsModule({ f: '() => n' }, "import { n } from './lib/n.js';"),
      '_modules/lib/n.js': 'export const n = 1;',
      '_modules/b.cjs':
        "\ufeffconst { defineFunction } = require('saltpan');\r\n" +
        "exports.f = defineFunction({ summary: '', params: {}, run: () => require('./b.json').é });\r\n",
      '_modules/b.json': '{"é": "ü"}',
    });
    expect([await call('a.f'), await call('b.f')]).toEqual([1, 'ü']);
    writeTree(fleet.states, { '_modules/lib/n.js': 'export const n = 2;' });
    await call('saltutil.sync_modules');
    expect(await call('a.f')).toBe(2);
  });

  test('a broken module is named and harms no other', async () => {
    const { call } = await synced({
      '_modules/syntax.js': '\nexport const = ;',
      '_modules/test.js': "throw new Error('boom');",
      '_modules/empty.js': 'export function f() {}',
      '_modules/good.js': jsModule({ f: '() => 1' }),
    });
    await expect(call('syntax.f')).rejects.toThrow(/_modules\/syntax.js failed to load: SyntaxError.*\(2:/);
    await expect(call('test.mine')).rejects.toThrow('_modules/test.js failed to load: Error: boom');
    await expect(call('empty.f')).rejects.toThrow('exports nothing made with defineFunction');
    expect([await call('good.f'), await call('test.ping')]).toEqual([1, true]);
    expect(await call('sys.list_modules', ['good', 'syntax', 'empty', 'test'])).toEqual(['good', 'test']);
  });

  test('are found in module_dirs without a sync', async () => {
    const folder = tempFolder({ 'a.js': jsModule({ f: '() => 1' }) });
    expect(await (await masterless({ config: { module_dirs: [folder] } })).call('a.f')).toBe(1);
  });
});

describe('states', () => {
  const replacing = (fun: string, answer: string) => {
    const [module, member] = fun.split('.');
    const source = `import { defineFunction, p } from 'saltpan';
      export const ${member} = defineFunction({ summary: '', params: { args: p.rest(''), more: p.extra('') }, run: ${answer} });`;
    return { [`_modules/${module}.js`]: source };
  };

  test.each([
    ['user.add', 'user.present', {}],
    ['group.add', 'group.present', {}],
    ['aliases.set_target', 'alias.present', { target: 'root' }],
    ['sysctl.persist', 'sysctl.present', { value: 1 }],
    ['locale.set_locale', 'locale.system', {}],
    ['git.clone', 'git.cloned', { target: '/proc/no-such-thing' }],
  ])("a tree's %s serves %s, and its False is a failure", async (fun, state, kwargs) => {
    const { call } = await synced(replacing(fun, '() => false'));
    const [entry] = Object.values(byId(await call('state.single', [state, 'no-such-thing'], kwargs)));
    expect(entry).toMatchObject({ result: false, comment: expect.stringContaining(`${fun} returned False`) });
  });

  test("a built-in state warns of the tree's function that it does not call, and of no other", async () => {
    const { call } = await synced({
      ...replacing('hosts.rm_host', '() => true'),
      ...replacing('file.mine', '() => 1'),
    });
    const run = async (...args: string[]) => Object.values(byId(await call('state.single', args, { test: true })))[0];
    const host = await call('state.single', ['host.absent', 'no-such-thing'], { ip: '192.0.2.1', test: true });
    expect(byId(host)['no-such-thing'].warnings).toEqual([expect.stringContaining("tree's own hosts.rm_host,")]);
    expect((await run('file.exists', '/')).warnings).toBeUndefined();
  });

  test('plan in a dry run, apply once, and then settle', async () => {
    const { call, work } = await synced({ '_states/banner.js': example('_states/banner.js') });
    const file = join(work, 'banner');
    const run = async (test) => byId(await call('state.single', ['banner.shown', file], { text: 'hi', test }))[file];
    expect(await run(true)).toMatchObject({ result: null, changes: { old: null, new: 'hi' } });
    expect(existsSync(file)).toBe(false);
    expect(await run(false)).toMatchObject({ result: true, comment: 'The banner was written' });
    expect(readFileSync(file, 'utf8')).toBe('hi\n');
    expect((await run(false)).changes).toEqual({});
  });

  test('react to a watch, fail alone when malformed, and load again after reload_modules', async () => {
    const state = (name, fields) =>
      `export const ${name} = defineState({ summary: '', params: { name: p.str('') }, ${fields} });`;
    const head = "import { defineState, p, settled, pending } from 'saltpan'; import { readFileSync } from 'node:fs';";
    const { call } = await synced({
      '_states/s.js': [
        head,
        state('watching', "plan: () => settled('idle'), planWatch: (_, __, site) => settled('woke ' + site.id)"),
        state('noplan', 'plan: () => true'),
        state('noreport', "plan: () => pending('', {}, () => ({ result: true }))"),
      ].join('\n'),
      '_states/late.js': `${head} const text = readFileSync('@WORK@/needed', 'utf8'); ${state('ok', 'plan: () => settled(text)')}`,
      'x.sls': `
        early: late.ok
        place: {file.managed: [name: '@WORK@/needed', contents: here, reload_modules: true]}
        later: late.ok
        w: {s.watching: [watch: [place]]}
        a: s.noplan
        b: s.noreport`,
    });
    expect(byId(await call('state.apply', ['x']))).toMatchObject({
      early: { result: false, comment: expect.stringContaining('_states/late.js failed to load') },
      later: { result: true, comment: 'here\n' },
      w: { comment: 'woke w' },
      a: { result: false, comment: expect.stringContaining('The plan of s.noplan must return') },
      b: { result: false, comment: expect.stringContaining('not present: changes, comment') },
    });
  });
});

test('a grain module that throws or exits loses only its own grains', async () => {
  const { ctx, fleet, call } = await masterless({ grains: { fixed: 'config' } });
  writeTree(fleet.states, {
    '_grains/a.js': jsModule({ bad: "() => { throw new Error('boom'); }", good: "() => ({ a: 1, fixed: 'module' })" }),
    '_grains/b.js': jsModule({ f: '() => process.exit(3)' }),
    '_grains/d.js': jsModule({ f: "(_, ctx) => ({ d: ctx.grains.get('a') + 1 })" }),
  });
  await call('saltutil.sync_grains');
  const errors: string[] = [];
  const grains = await loadGrains(ctx.opts, { ...silentLogger, error: (message) => void errors.push(message) });
  expect(['a', 'd', 'fixed'].map((name) => grains.get(name))).toEqual([1, 2, 'config']);
  expect(errors).toEqual([
    "The function 'bad' in _grains/a.js gave no grains: boom",
    '_grains/b.js gave no grains: its process ended with status 3',
  ]);
});

test('a grain module that hangs is given up on', async () => {
  const { ctx } = await synced({ '_grains/a.js': jsModule({ f: '() => new Promise(() => {})' }) });
  const errors: string[] = [];
  const opts = ctx.opts.with(dict({ custom_grains_timeout: new Float(0.5) }));
  const grains = await loadGrains(opts, { ...silentLogger, error: (message) => void errors.push(message) });
  expect([grains.get('id'), errors]).toEqual(['web1', ['_grains/a.js gave no grains: it took over 0.5 seconds']]);
});

describe('without Python', () => {
  test('only what needs it fails, and names the program', async () => {
    const states = { '_modules/site.py': 'def f(): pass', 'p.sls': '#!py\ndef run(): return {}' };
    const { call } = await synced(states, { python_executable: '/nonexistent/python3' });
    expect(await call('test.ping')).toBe(true);
    await expect(call('site.f')).rejects.toThrow(
      /_modules\/site.py failed to load.*'\/nonexistent\/python3' cannot be run/,
    );
    expect((await call('state.apply', ['p'])).join()).toContain("'/nonexistent/python3' cannot be run");
  });

  test.each(['\n', '\r\n'])("a module's possible names are read from its text, with %j line ends", (end) => {
    const lines = ['__virtualname__ = "pkg"', 'def __virtual__():', '    if x:', '', '# why', "        return 'apt'"];
    const source = [...lines, "    return False, 'not on this one'", 'def f():', "    return 'cmd'"].join(end);
    const path = join(tempFolder({ 'mine.py': source }), 'mine.py');
    expect(possibleNames({ kind: 'modules', language: 'python', label: '', stem: 'mine', path })).toEqual([
      'mine',
      'pkg',
      'apt',
    ]);
  });
});
