import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { reviewConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { runnerContext } from '../../src/runtime/local.js';
import { runFunction } from '../../src/runtime/run-function.js';
import { Fleet } from '../support/fleet.js';
import { type Tree, writeTree } from '../support/folders.js';
import { toPlain } from '../support/values.js';

function installation(tree: Tree) {
  const { dir } = Fleet.forTest();
  const master = `root_dir: ${dir}/root\nfile_roots: {base: [${dir}/s]}\npillar_roots: {base: [${dir}/p]}\n`;
  writeTree(dir, { ...tree, 'c/master': master + (tree['c/master'] ?? '') });
  return dir;
}

/** Each finding as `level file:line message`. */
async function check(tree: Tree, ...args: string[]) {
  const dir = installation(tree);
  const { opts } = await reviewConfig('master', join(dir, 'c'));
  const ctx = await runnerContext({ opts, log: silentLogger, signal: new AbortController().signal });
  const { value, retcode } = await runFunction(ctx, 'migrate.check', args, ctx.catalog.runners);
  const report = toPlain(value) as Record<string, { file: string; line: number; message: string }[]>;
  expect(retcode).toBe(Number(report.blockers.length > 0));
  return ['blockers', 'warnings', 'unjudged'].flatMap((level) =>
    report[level].map(
      ({ file, line, message }) => `${level} ${file.startsWith('/') ? relative(dir, file) : file}:${line} ${message}`,
    ),
  );
}

const starting = (...starts: string[]) => starts.map((start) => expect.stringMatching(`^${start}`));

const STATES = `include:
  - other.thing
{% for site in pillar.sites %}
{{ site }}:
  lxd_container.running:
    - image: x
  file:
    - manged
{%- endfor %}
short: bower.installed
/etc/x:
  {% if grains.id %}file.exists{% else %}file.shortcut{% endif %}: []
/etc/y:
  file.managed:
    - contents: |
        pecl.installed:
          - port: 22:22
{{ more | indent(8) }}
    - mod: 600
    - selinux: {{ label }}
    - unless:
      - fun: zpool.status
flow: {cmd.run: [{nmae: ls}]}
extend:
  old:
    module.run:
      - name: mssql.tsql_query
  new:
    module.wait:
      - zfs.list: []
computed:
  file.{{ what }}: []
windows:
  chocolatey.installed: []
`;

test.each([
  ['as written', STATES],
  ['with CRLF and a byte order mark', `\ufeff${STATES.replaceAll('\n', '\r\n')}`],
])('finds states and arguments in every form and branch, %s', async (_, text) => {
  expect(await check({ 's/web.sls': text })).toEqual(
    starting(
      "blockers s/web.sls:5 The state 'lxd_container.running' is not supported.$",
      "blockers s/web.sls:7 The state 'file.manged' is not supported. Did you mean 'managed'",
      "blockers s/web.sls:10 The state 'bower.installed'",
      "blockers s/web.sls:12 The state 'file.shortcut'",
      "blockers s/web.sls:20 file.managed: The argument 'selinux' is not supported",
      "blockers s/web.sls:22 The function 'zpool.status'",
      "blockers s/web.sls:27 The function 'mssql.tsql_query'",
      "blockers s/web.sls:30 The function 'zfs.list'",
      "warnings s/web.sls:19 file.managed: The argument 'mod' is unknown and has no effect. Did you mean 'mode'",
      "warnings s/web.sls:23 cmd.run: The argument 'nmae'",
      "warnings s/web.sls:34 The state 'chocolatey.installed' is not supported. It is not for Linux",
      "unjudged s/web.sls:32 A template computes the state 'file.{{ }}'",
    ),
  );
});

test('follows states to their templates and macros, and runs none of them', async () => {
  const { dir } = Fleet.forTest();
  const found = await check({
    's/top.sls': "base:\n  'web.example':\n    - web.init\n",
    's/web/init.sls': `{% from tpldir ~ '/lib.txt' import site %}{{ salt['cmd.run']('touch ${dir}/ran') }}
a:
  file.managed:
    - source: salt://{{ slspath }}/site.conf
    - template: jinja
    - port: 80
b:
  file.managed:
    - template: mako
`,
    's/web/lib.txt': '{% macro site(name) %}\n{{ name }}:\n  tomcat.wait:\n    - name: x\n{% endmacro %}',
    's/web/site.conf': `{{ salt.consul.get('x') }}
{% if x is shiny %}{{ x | to_nice_json }}{% endif %}
{% if 'ldap.search' in salt %}{{ salt['ldap.search']() }}{% endif %}
{{ salt[name]() }} {{ salt['no.such'] is defined }}
{{ salt['grains.get']('a', defualt=1) }}`,
    's/web/page.html': '{{ x | naturaltime }}',
    's/web/chart.tpl': '{{ .Values.x }}',
    's/tag.sls': '\n{% trans %}x{% endtrans %}',
    's/broken.sls': '{% if %}',
    's/objects.sls': '#!pyobjects\nFile.managed("/x")',
  });
  expect(found).toEqual(
    starting(
      "blockers s/objects.sls:1 The renderer 'pyobjects'",
      "blockers s/tag.sls:2 The Jinja tag 'trans'",
      "blockers s/web/init.sls:9 The renderer 'mako'",
      "blockers s/web/lib.txt:3 The state 'tomcat.wait'",
      "blockers s/web/site.conf:1 The function 'consul.get'",
      "blockers s/web/site.conf:2 The Jinja test 'shiny'",
      "blockers s/web/site.conf:2 The Jinja filter 'to_nice_json'",
      "blockers s/web/site.conf:5 grains.get: The argument 'defualt' is unknown. Did you mean 'default'",
      "warnings s/web/page.html:1 The Jinja filter 'naturaltime'.* if the file is used as a template",
      "warnings s/web/site.conf:3 The function 'ldap.search'.* asks first",
      'unjudged s/broken.sls:1 The file was not checked. Jinja syntax error',
      "unjudged s/web/site.conf:4 A template computes a function's name",
    ),
  );
  expect(existsSync(join(dir, 'ran'))).toBe(false);
});

test('warns of values that YAML changes, and not of those that mean what they say', async () => {
  const quiet =
    "enabled: no\nmode: 0644\nports: ['22:22', 80:80]\nratio: 1.0\nminute: 05\nv: {{ a }}.10\nt: |\n  1.10\n";
  expect(
    await check({
      'p/a.sls': `${quiet}ssh:\n  - 22:22 # forwarded\nversion: 1.10\ncountries: [SE, NO]\npin: 0644\non: push\n`,
      's/map.jinja': "{% import_yaml tpldir ~ '/defaults.yaml' as d %}{% load_yaml as e %}\nphp: 8.10\n{% endload %}",
      's/x/defaults.yaml': 'at: 12:30',
      's/x/served.yaml': 'at: 12:30',
    }),
  ).toEqual(
    starting(
      'warnings p/a.sls:10 22:22 is read as 1342',
      'warnings p/a.sls:11 1.10 is read as 1.1,',
      'warnings p/a.sls:12 NO is read as False',
      'warnings p/a.sls:13 0644 is read as 644',
      'warnings p/a.sls:14 on is read as True',
      'warnings s/map.jinja:2 8.10 is read as 8.1,',
      'warnings s/x/defaults.yaml:1 12:30 is read as 750',
    ),
  );
});

const OWN: Tree = {
  's/_modules/acme_mod.py': `"""
import salt.utils.prose
"""
import os, salt.utils.files
from salt.exceptions import CommandExecutionError
try:
    from salt import crypt
except ImportError:
    pass
import yaml
__virtualname__ = "acme"
__func_alias__ = {"list_": "list"}
def list_():
    return __salt__["zpool.status"]() + __salt__["cmd.run"]("ls")
`,
  's/_utils/kit.py': 'def tool():\n    pass\n',
  's/_runners/r.py': 'def go():\n    __salt__["jobs.active"](__utils__["kit.tool"], __utils__["files.fopen"])\n',
  's/p.sls': '#!py\nimport salt.client\n',
  's/_states/site.js': 'export const states = {};',
  's/a.sls': '{{ salt.acme.list() }}{{ salt.acme.lost() }}\na:\n  site.present:\n    - anything: 1\n',
};

test("knows a tree's own modules, and what they import", async () => {
  expect(await check(OWN)).toEqual(
    starting(
      "blockers s/_modules/acme_mod.py:4 The import 'salt.utils.files'",
      "blockers s/_modules/acme_mod.py:14 The function 'zpool.status'",
      "blockers s/_runners/r.py:2 The utility 'files.fopen'",
      "blockers s/a.sls:1 The function 'acme.lost' is not supported. Did you mean 'list'",
      "blockers s/p.sls:2 The import 'salt.client'",
      "warnings s/_modules/acme_mod.py:7 The import 'salt.crypt'.* under a `try`",
      "warnings s/_modules/acme_mod.py:10 Salt's packages carry 'yaml'",
    ),
  );
  expect((await check(OWN, 'salt_installed=True')).filter((line) => line.includes('import'))).toEqual([]);
});

test('judges the beacons and scheduled functions of configs, pillar and states, and reactor files anywhere', async () => {
  const { dir } = Fleet.forTest();
  writeTree(dir, { 'new.sls': 'tell:\n  runner.slack.post: []\n' });
  const tree = {
    'c/master': `schedule: {a: {function: cloud.query, hours: 1}, b: {function: manage.up, days: 1}}\nreactor: [x: [${dir}/*.sls]]\n`,
    'c/minion': [
      'master: 127.0.0.1',
      'beacons: {load: [], journald: [], watcher: [beacon_module: inotify]}',
      'schedule: {enabled: true, a: {function: zpool.list, hours: 1}, b: {function: test.ping, cron: never}}',
    ].join('\n'),
    'p/a.sls': 'beacons:\n  smartos_vmadm: []\n  service: []\nschedule:\n  a:\n    function: zfs.list\n',
    's/a.sls': 'adb:\n  beacon.present: []\nb:\n  schedule.present:\n    - function: zpool.scrub\n',
  };
  const found = await check(tree);
  expect(found.filter((line) => !line.includes('new.sls'))).toEqual(
    starting(
      "blockers c/master:4 The runner 'cloud.query'",
      "blockers c/minion:2 The beacon 'journald'",
      "blockers c/minion:3 The function 'zpool.list'",
      "blockers c/minion:3 The scheduled job 'b': 'never' is not a cron",
      "blockers p/a.sls:2 The beacon 'smartos_vmadm'",
      "blockers p/a.sls:6 The function 'zfs.list'",
      "blockers s/a.sls:1 The beacon 'adb'",
      "blockers s/a.sls:5 The function 'zpool.scrub'",
    ),
  );
  expect(found).toContainEqual(expect.stringContaining("new.sls:2 The runner 'slack.post'"));
});

test('reads states and pillar from git, and says what it left out', async () => {
  const { dir: repo } = Fleet.forTest();
  const commit = (branch: string, files: Tree) => {
    writeTree(repo, files);
    const script = `git init -q && git checkout -qb ${branch} && git add *.sls && git -c user.name=a -c user.email=a@b commit -qm x`;
    expect(spawnSync('sh', ['-c', script], { cwd: repo }).status).toBe(0);
  };
  commit('master', { 'a.sls': 'a: bower.installed\n' });
  commit('dev', { 'a.sls': 'a: pecl.installed\n' });
  commit('pillar', { 'a.sls': 'version: 1.10\n' });
  const config = `fileserver_backend: [gitfs]\ngitfs_remotes: [${repo}, ${repo}/gone]\next_pillar: [git: [absent ${repo}: [fallback: pillar]]]\n`;
  expect(await check({ 'c/master': config }, 'saltenvs=dev')).toEqual([
    "blockers salt://a.sls?saltenv=base:1 The state 'bower.installed' is not supported.",
    "blockers salt://a.sls?saltenv=dev:1 The state 'pecl.installed' is not supported.",
    expect.stringMatching(`^warnings absent ${repo} a.sls:1 1.10 is read as 1.1`),
    `unjudged c/master:5 The remote ${repo}/gone could not be fetched.`,
    expect.stringContaining('Branches and tags that were not read: 1.'),
  ]);
  const faulty = `fileserver_backend: [roots, gitfs]\ngitfs_remotes: [${repo}: [bogus: 1]]\n`;
  expect(await check({ 'c/master': faulty, 's/a.sls': 'a: bower.installed\n' })).toEqual(
    starting("blockers c/master:5 The gitfs remote .* 'bogus'", "blockers s/a.sls:1 The state 'bower"),
  );
});

test("warns of a tree's own functions that the built-in states do not call", async () => {
  const tree = {
    's/_modules/myapt.py': "__virtualname__ = 'pkg'\ndef install(): pass\ndef list_pkgs(): pass\ndef extra(): pass\n",
    's/_modules/cron.js': 'export const set_job = 1;\n',
  };
  expect(await check(tree)).toEqual(
    starting("warnings s/_modules/cron.js:null The cron states do not call the tree's own cron.set_job,"),
  );
});

test('a provider must be built in or in the tree, and its functions and arguments count as supported', async () => {
  const sls = `{% set v = salt['parcel.send']() %}
a: {pkg.installed: [provider: aptpkg]}
b: {pkg.installed: [provider: site, flavour: mint]}
c: {pkg.installed: [provider: apt]}
d:
  cmd.run:
    - provider:
      - cmd: cmdmod
      - service: runit
`;
  const tree = {
    's/a.sls': sls,
    's/_modules/site.py': 'def send(): pass\n',
    'c/minion': 'id: web1\nproviders: {parcel: site, user: pw_user}\n',
  };
  expect(await check(tree)).toEqual(
    starting(
      "blockers c/minion:2 There is no provider 'pw_user' for 'user'. The known ones are site, useradd.",
      "blockers s/a.sls:4 There is no provider 'apt' for 'pkg'. The known ones are aptpkg, site, yumpkg, zypperpkg.",
      "blockers s/a.sls:9 There is no provider 'runit' for 'service'.",
    ),
  );
});

test('a tree that is supported has no findings, and an empty one is not passed in silence', async () => {
  const sls = "{% set v = salt['pkg.version']('x') %}\na:\n  cmd.run:\n    - name: ls\n    - require: [{file: b}]\n";
  expect(await check({ 's/a.sls': sls })).toEqual([]);
  expect(await check({})).toEqual(starting('unjudged c/master:2 The state and pillar trees have no files'));
});

test('the command reports a config that stops every other, with no master, and writes nothing', async () => {
  const dir = installation({
    'c/master': 'order_masters: True\ntimeout: soon\n',
    'c/minion.d/mine.conf': 'master: 127.0.0.1\nsudo_user: bob\nmine_functions:\n  zpool.status: []\n',
    's/a.sls': 'a: bower.installed\nb: bower.installed\n',
  });
  const before = readdirSync(dir, { recursive: true });
  const run = (...args: string[]) =>
    spawnSync(join(import.meta.dirname, '../../bin/salt-run'), ['-c', join(dir, 'c'), ...args], { encoding: 'utf8' });
  const text = run('migrate.check');
  expect(text.status).toBe(1);
  expect(text.stdout).toContain(`  The state 'bower.installed' is not supported.\n      ${dir}/s/a.sls:1, 2\n`);
  expect(text.stdout).toContain('Files: 1. Blockers: 6. Warnings: 0. Not judged: 0.');
  const { blockers } = JSON.parse(run('migrate.check', '--out', 'json').stdout);
  expect(blockers.slice(0, 4)).toMatchObject([
    { kind: 'option', file: `${dir}/c/master`, line: 4, message: expect.stringContaining('order_masters') },
    { kind: 'option', file: `${dir}/c/master`, line: 5 },
    { kind: 'option', file: `${dir}/c/minion.d/mine.conf`, line: 2 },
    { kind: 'function', file: `${dir}/c/minion.d/mine.conf`, line: 3 },
  ]);
  expect(run('manage.up').stderr).toContain('order_masters');
  expect(readdirSync(dir, { recursive: true })).toEqual(before);
});
