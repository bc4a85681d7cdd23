import { execFileSync, spawnSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { runners } from '../../../src/builtin/pillar/runners.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';
import { repositoryAt } from '../../tree/fileserver/backends/git/repository.js';

/** The top file names each file that is called by one letter, in order. */
async function explainer(files, config = {}) {
  const listed = Object.keys(files).flatMap((name) => /^(\w)\.sls$/.exec(name)?.[1] ?? []);
  const { ctx, call, fleet } = await masterless({
    pillar: { 'top.sls': `base: {'*': [${listed}]}`, ...files },
    config,
  });
  const master = { ask: async () => new Map([['web1', ctx.grains]]) };
  return async (key, kwargs = {}) => {
    const outcome = await runners.explain.run(
      { args: ['web1', key], kwargs: toDict(kwargs) },
      ctx.derive({ fleet: master }),
    );
    const answer = JSON.parse(JSON.stringify(toPlain(outcome.value)).replaceAll(`${fleet.pillar}/`, ''));
    if (!kwargs.pillarenv) expect(answer.value ?? 'unset').toEqual(await call('pillar.get', [key, 'unset'], kwargs));
    const lines = answer.sources.map(({ source, outcome: verdict, by }) => [source, verdict, by].join(' ').trim());
    return { ...answer, lines, retcode: outcome.retcode };
  };
}

test('the last file wins a key, and a mapping is explained entry by entry', async () => {
  const explain = await explainer({
    'a.sls': 'app:\n  port: 80\n  name: shop\n  80: http\nempty: {}\n',
    'b.sls': '\ufeff# Web\r\napp:\r\n  port: 8080\r\n',
  });
  expect(await explain('app:port')).toMatchObject({
    value: 8080,
    notes: [],
    lines: ['a.sls:2 overridden b.sls:3', 'b.sls:3 won'],
    sources: [{ key: 'app:port', value: 80, saltenv: 'base', via: ['top.sls:1'] }, { value: 8080 }],
  });
  expect(await explain('app')).toMatchObject({
    notes: [],
    lines: ['a.sls:2 overridden b.sls:3', 'a.sls:3 won', 'a.sls:4 won', 'b.sls:3 won'],
  });
  expect((await explain('app/80', { delimiter: '/' })).sources).toMatchObject([{ key: 'app/80', source: 'a.sls:4' }]);
  expect(await explain('empty')).toMatchObject({ notes: [], lines: ['a.sls:5 won'] });
  for (const key of ['app:prot', 'app.port', 'port'])
    expect((await explain(key)).notes).toEqual([`Nothing sets '${key}' for this minion. Did you mean 'app:port'?`]);
});

test('lines are those of the source through Jinja and anchors, and what is not known is said', async () => {
  const explain = await explainer({
    'a.sls': `{% from 'macros.j2' import site %}{% import_yaml 'data.yaml' as data %}
{% for n in range(3) %}
host{{ n }}:
  id: {{ n }}
{% endfor %}
{{ site() }}
{% include 'part.j2' %}
printed: {{ data | json }}
base: &base
  size: 1
  kind: x
copy:
  <<: *base
  kind: y
`,
    'b.sls': '#!toml\nplain = 1\n',
    'c.sls': "{% do pillar.update({'sneaked': 1}) %}",
    'macros.j2': '{% macro site() %}\nsite: one\n{% endmacro %}',
    'part.j2': '\n\npart: 1\n',
    'data.yaml': 'inner: 1',
  });
  const sourceOf = async (key) => (await explain(key)).sources[0];
  expect(await sourceOf('host2:id')).toEqual({
    key: 'host2:id',
    source: 'a.sls:4',
    saltenv: 'base',
    value: 2,
    outcome: 'won',
    via: ['top.sls:1'],
  });
  expect(await sourceOf('site')).toMatchObject({ source: 'macros.j2:2', via: ['a.sls:6', 'top.sls:1'] });
  expect(await sourceOf('part')).toMatchObject({ source: 'part.j2:3', via: ['a.sls:7', 'top.sls:1'] });
  expect(await sourceOf('printed:inner')).toMatchObject({
    source: 'a.sls:8',
    note: expect.stringMatching(/expression/),
  });
  expect((await explain('copy')).lines).toEqual(['a.sls:10 won', 'a.sls:14 won']);
  expect(await sourceOf('plain')).toMatchObject({ source: 'b.sls', note: 'Its renderer gives no line numbers.' });
  expect(await explain('sneaked')).toMatchObject({
    value: 1,
    lines: [],
    notes: [expect.stringMatching(/pillar.update/)],
  });
});

test('pillar.explain follows an include with key and defaults, in the order that is configured', async () => {
  const files = {
    'a.sls': 'include:\n  - db:\n      key: apps:shop\n      defaults: {port: 1}\napps: {shop: {port: 2}}\n',
    'db.sls': 'include: [deeper]\nport: {{ port }}\n',
    'deeper.sls': 'port: 0\n',
  };
  expect(await (await explainer(files))('apps:shop:port')).toMatchObject({
    lines: ['deeper.sls:1 overridden db.sls:2', 'db.sls:2 overridden a.sls:5', 'a.sls:5 won'],
    sources: [{ via: ['db.sls:1'] }, { value: 1, via: ['a.sls:2'] }, {}],
  });
  const reversed = await explainer(files, { pillar_includes_override_sls: true });
  expect((await reversed('apps:shop:port')).lines.at(-1)).toBe('deeper.sls:1 won');
});

test('a replaced parent is named, and the last file to set a key need not win it', async () => {
  const explain = await explainer({
    'a.sls': 'app:\n  port: 1\ndb:\n  port: 1\n',
    'b.sls': 'include: [port, none]\ndb: {name: x}\n\napp: disabled\n',
    'port.sls': 'db: {port: 2}',
    'none.sls': 'db: null',
  });
  expect(await explain('app:port')).toMatchObject({
    lines: ['a.sls:2 overridden b.sls:4', 'b.sls:4 won'],
    notes: ["'app' is not a mapping, and holds no 'port'."],
  });
  expect(await explain('db:port')).toMatchObject({
    value: 1,
    lines: ['a.sls:4 won', 'port.sls:1 overridden none.sls:1', 'none.sls:1 overridden b.sls:2'],
  });
});

test('lists and merge strategies', async () => {
  const files = { 'a.sls': 'app:\n  pkgs:\n    - vim\n  old: 1\n', 'b.sls': 'app:\n  pkgs:\n    - vim\n    - git\n' };
  expect((await (await explainer(files))('app:pkgs')).lines).toEqual(['a.sls:2 overridden b.sls:2', 'b.sls:2 won']);
  const joined = await explainer(files, { pillar_merge_lists: true });
  expect((await joined('app:pkgs')).lines).toEqual(['a.sls:2 merged', 'b.sls:2 merged']);
  expect(await joined('app:pkgs:1')).toMatchObject({ value: 'git', lines: ['b.sls:4 won'], notes: [] });
  const overwritten = await explainer(files, { pillar_source_merging_strategy: 'overwrite' });
  expect(await overwritten('app:old')).toMatchObject({
    lines: ['a.sls:4 overridden b.sls:1'],
    notes: ["'app:old' was set, but a later source replaced what held it."],
  });
  const aggregated = await explainer(
    { 'a.sls': '#!yamlex\nl: !aggregate [1]\n', 'b.sls': '#!yamlex\nl: !aggregate [2]\n' },
    { pillar_source_merging_strategy: 'aggregate' },
  );
  expect(await aggregated('l')).toMatchObject({ value: [1, 2], lines: ['a.sls:2 merged', 'b.sls:2 merged'] });
});

test('external sources, git and the pillar option take their turns', async () => {
  const repository = repositoryAt(join(tempFolder(), 'repository'));
  repository.commit({ 'top.sls': "base: {'*': [g]}", 'g.sls': '\nn: git\n' });
  const config = {
    pillar: { n: 'option' },
    ext_pillar: [{ cmd_yaml: 'echo n: cmd' }, { git: [`master ${repository.url}`] }],
  };
  const git = `g.sls:2 in the git remote 'master ${repository.url}'`;
  const explain = await explainer({ 'a.sls': 'n: roots' }, config);
  expect((await explain('n')).lines).toEqual([
    `the option 'pillar' overridden ${git}`,
    'a.sls:1 overridden ext_pillar 1 (cmd_yaml)',
    `ext_pillar 1 (cmd_yaml) overridden ${git}`,
    `${git} won`,
  ]);
  const first = await explainer({ 'a.sls': 'n: roots' }, { ...config, ext_pillar_first: true });
  expect((await first('n')).lines.at(-1)).toBe('a.sls:1 won');
});

test('environments are named, and a file that fails makes the answer fail', async () => {
  const dir = tempFolder();
  writeTree(dir, {
    'base/top.sls': "base: {'*': [a, missing]}",
    'base/a.sls': 'n: 1',
    'dev/top.sls': "dev: {'*': [a]}",
    'dev/a.sls': '\nn: 2',
  });
  const explain = await explainer({}, { pillar_roots: { base: [`${dir}/base`], dev: [`${dir}/dev`] } });
  expect(await explain('n')).toMatchObject({
    retcode: 1,
    errors: [expect.stringContaining("'missing'")],
    lines: [`${dir}/base/a.sls:1 overridden ${dir}/dev/a.sls:2`, `${dir}/dev/a.sls:2 won`],
  });
  expect(await explain('n', { pillarenv: 'dev' })).toMatchObject({ retcode: 0, sources: [{ saltenv: 'dev' }] });
});

test.runIf(spawnSync('gpg', ['--version']).status === 0)('a value under GPG has its line', async () => {
  const home = tempFolder();
  chmodSync(home, 0o700);
  onTestFinished(() => void spawnSync('gpgconf', ['--homedir', home, '--kill', 'all']));
  const gpg = (args, input = '') =>
    execFileSync('gpg', ['--homedir', home, '--batch', ...args], { input, stdio: 'pipe' }).toString();
  gpg(['--passphrase', '', '--quick-generate-key', 'pillar', 'future-default', 'default', 'never']);
  const message = JSON.stringify(gpg(['--armor', '--encrypt', '--recipient', 'pillar'], 'open'));
  const explain = await explainer({ 'a.sls': `#!yaml|gpg\nword: ${message}` }, { gpg_keydir: home });
  expect(await explain('word')).toMatchObject({ value: 'open', lines: ['a.sls:2 won'] });
});
