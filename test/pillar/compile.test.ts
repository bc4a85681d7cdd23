import { expect, test } from 'vitest';
import { silentLogger } from '../../src/core/logger.js';
import { Memo } from '../../src/plugin/context.js';
import { compilePillarFor } from '../../src/runtime/local.js';
import { masterless } from '../support/masterless.js';
import { toDict, toPlain } from '../support/values.js';

/** Compiles a pillar tree as a master does. */
async function master(pillar, config = {}) {
  const { ctx } = await masterless({ pillar });
  const logged = { warn: [], error: [] };
  const log = { ...silentLogger, warn: (text) => logged.warn.push(text), error: (text) => logged.error.push(text) };
  const opts = ctx.opts.with(toDict({ __role: 'master', ...config }));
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

test("a file sees the data so far, but nothing sees the minion's override", async () => {
  const { compile } = await master({
    'top.sls': "base:\n  '*': [a, b]\n  'I@app:port:2': [secret]\n",
    'secret.sls': 'secret: 1\n',
    'a.sls': 'app: {host: a, port: 1}\n',
    'b.sls': "url: {{ pillar.app.host }}/{{ salt['pillar.get']('app:port') }}\n",
  });
  expect(await compile('web1', {}, { app: { port: 2 } })).toEqual({ app: { host: 'a', port: 2 }, url: 'a/1' });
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
