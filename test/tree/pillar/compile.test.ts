import { expect, test } from 'vitest';
import { Opts } from '../../../src/config/opts.js';
import { silentLogger } from '../../../src/core/logger.js';
import { Memo } from '../../../src/plugin/context.js';
import { compilePillarFor } from '../../../src/runtime/local.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';

/** Compiles a pillar tree as a master does. */
async function master(pillar, config = {}) {
  const { ctx } = await masterless({ pillar });
  const logged = { warn: [], error: [] };
  const log = { ...silentLogger, warn: (text) => logged.warn.push(text), error: (text) => logged.error.push(text) };
  const opts = new Opts('master', ctx.opts.with(toDict(config)).data);
  const host = { opts, log, signal: ctx.signal, caches: new Memo() };
  const compile = async (id, grains = {}, override = {}) =>
    toPlain(
      await compilePillarFor(host, id, {
        grains: toDict(grains),
        saltenv: null,
        pillarenv: null,
        override: toDict(override),
      }),
    );
  return { compile, logged };
}

const BROKEN = { 'top.sls': "base:\n  '*': [secrets]\n", 'secrets.sls': 'password: hunter2: oops\n' };

test("the details of a render error stay in the master's log", async () => {
  const { compile, logged } = await master(BROKEN);
  expect(await compile('web1')).toEqual({
    _errors: ["Rendering SLS 'secrets' failed. Please see master log for details."],
  });
  expect(logged.error).toEqual([expect.stringMatching(/web1.*secrets.sls, line 1.*hunter2/s)]);
});

test('a broken top file is not quoted to the minion either', async () => {
  const { compile } = await master({ 'top.sls': 'base: secret-host: oops\n' });
  expect(await compile('web1')).toEqual({ _errors: [expect.not.stringContaining('secret-host')] });
});

test('the details are given without pillar_safe_render_error, and when masterless', async () => {
  const { compile } = await master(BROKEN, { pillar_safe_render_error: false });
  expect((await compile('web1'))._errors[0]).toContain('secrets.sls, line 1');
  const { ctx } = await masterless({ pillar: BROKEN });
  expect(toPlain(ctx.pillar)._errors[0]).toContain('secrets.sls, line 1');
});

const READS_PORT = "seen: {{ [pillar.get('port', 0), salt['pillar.get']('port', 0)] }}\n";

test("a file sees neither the files before it nor the minion's override", async () => {
  const { compile } = await master({
    'top.sls': "base:\n  '*': [a, b]\n  'I@port:2': [secret]\n",
    'secret.sls': 'secret: 1\n',
    'a.sls': 'port: 1\n',
    'b.sls': READS_PORT,
  });
  expect(await compile('web1', {}, { port: 2 })).toEqual({ port: 2, seen: [0, 0] });
});

test('a file sees an external pillar that comes first', async () => {
  const config = { ext_pillar_first: true, ext_pillar: [{ cmd_yaml: 'echo port: 3' }] };
  const { compile } = await master({ 'top.sls': "base:\n  '*': [a]\n", 'a.sls': READS_PORT }, config);
  expect(await compile('web1')).toEqual({ port: 3, seen: [3, 3] });
});

test('imports come from the pillar tree, and salt:// is the state tree', async () => {
  const { ctx } = await masterless({
    states: { 'where.txt': 'states', 'data.sls': "{% import_text 'where.txt' as where %}nested: {{ where }}" },
    pillar: {
      'top.sls': "base:\n  '*': [a]\n",
      'where.txt': 'pillar',
      'a.sls': `{% import_text 'where.txt' as where %}
imported: {{ where }}
fetched: {{ salt['cp.get_file_str']('salt://where.txt') }}
rendered: {{ salt['slsutil.renderer']('salt://data.sls') | json }}`,
    },
  });
  expect(toPlain(ctx.pillar)).toEqual({ imported: 'pillar', fetched: 'states', rendered: { nested: 'states' } });
});

test("an include's options that are not indented below its name are an error", async () => {
  const { compile, logged } = await master({
    'top.sls': "base:\n  '*': [a]\n",
    'a.sls': 'include:\n  - b:\n    key: under\n',
    'b.sls': 'x: 1\n',
  });
  expect(await compile('web1')).toEqual({ _errors: [expect.stringContaining("Indent 'defaults' and 'key'")] });
  expect(logged.error).toEqual([expect.stringContaining('a.sls, line 2')]);
});

test("the strategy 'none' does not join lists", async () => {
  const tree = { 'top.sls': "base:\n  '*': [a, b]\n", 'a.sls': 'x: [1]\n', 'b.sls': 'x: [2]\n' };
  const { compile } = await master(tree, { pillar_source_merging_strategy: 'none', pillar_merge_lists: true });
  expect(await compile('web1')).toEqual({ x: [2] });
});

test('merging into one user of a YAML anchor leaves the others alone', async () => {
  const { compile } = await master({
    'top.sls': "base:\n  '*': [a, b]\n",
    'a.sls': 'one: &shared {x: 1}\ntwo: *shared\n',
    'b.sls': 'one: {x: 2}\n',
  });
  expect(await compile('web1')).toEqual({ one: { x: 2 }, two: { x: 1 } });
});

test('one file can be included twice with different defaults', async () => {
  const include = (name) => `  - user: {defaults: {name: ${name}}, key: ${name}}\n`;
  const { compile } = await master({
    'top.sls': "base:\n  '*': [a]\n",
    'a.sls': `include:\n${include('ann')}${include('bob')}`,
    'user.sls': 'home: /home/{{ name }}\n',
  });
  expect(await compile('web1')).toEqual({ ann: { home: '/home/ann' }, bob: { home: '/home/bob' } });
});

test('selecting by grain, also through a nodegroup, gets one warning', async () => {
  const { compile, logged } = await master(
    {
      'top.sls': "base:\n  'web*': [a]\n  'G@role:db': [a]\n  dbs:\n    - match: nodegroup\n    - a\n",
      'a.sls': 'k: v',
    },
    { nodegroups: { dbs: 'P@role:db.*' } },
  );
  expect(await compile('db1', { role: 'db' })).toEqual({ k: 'v' });
  expect(await compile('db2')).toEqual({});
  expect(logged.warn).toEqual([expect.stringMatching(/selects by grain: 'G@role:db', 'dbs'\..*line 3/s)]);
});

test("the config's own pillar lies beneath the files and the override, and is not changed by them", async () => {
  const tree = { 'top.sls': "base:\n  'web*': [app]\n", 'app.sls': 'app: {port: 8080}\n' };
  const { compile } = await master(tree, { pillar: { app: { port: 80, user: 'www' }, site: 'east' } });
  expect(await compile('web1', {}, { site: 'west' })).toEqual({ app: { port: 8080, user: 'www' }, site: 'west' });
  expect(await compile('db1')).toEqual({ app: { port: 80, user: 'www' }, site: 'east' });
});
