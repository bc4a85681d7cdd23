import { spawnSync } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { join, relative } from 'node:path';
import { expect, test } from 'vitest';
import { reviewConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { blockersOf } from '../../src/migrate/check.js';
import { pack } from '../../src/protocol/codec.js';
import { runnerContext } from '../../src/runtime/local.js';
import { runFunction } from '../../src/runtime/run-function.js';
import { dict } from '../../src/value/value.js';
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

async function blockedFiles(role: 'master' | 'minion', dir: string) {
  const { opts } = await reviewConfig(role, join(dir, 'c'));
  const ctx = await runnerContext({ opts, log: silentLogger, signal: new AbortController().signal });
  return (await blockersOf(role, ctx)).map((blocker) => relative(dir, String(blocker.get('file'))));
}

test("a daemon's own blockers are those in what it runs itself", async () => {
  const unsupported = 'pool:\n  zpool.present: []\n';
  const dir = installation({
    'c/master': 'salt_fallback: False\nreactor: [{a: [salt://react.sls]}]\n',
    'c/roster': 'web1: 192.0.2.1\n',
    's/web.sls': unsupported,
    's/orch.sls': `step:\n  salt.state: [{tgt: '*'}]\n${unsupported}`,
    's/react.sls': '{{ 1 | no_such_filter }}\n',
    'p/app.sls': '{{ 1 | no_such_filter }}\n',
    'synced/modules/own.py': 'def facts():\n    return 1\n',
    'synced/modules/fast.so': '',
  });
  const minion = `salt_fallback: False\nextension_modules: ${dir}/synced\nmine_functions: {own.facts: []}\n`;
  writeTree(dir, { 'c/minion': minion, 'c/minion.d/mine.conf': 'schedule: {a: {function: zpool.list, hours: 1}}\n' });
  expect(await blockedFiles('master', dir)).toEqual(['p/app.sls', 's/orch.sls', 's/react.sls']);
  expect(await blockedFiles('minion', dir)).toEqual(['c/minion.d/mine.conf', 'synced/modules/fast.so']);
  writeTree(dir, { 'c/minion': `salt_fallback: False\nfile_client: local\nfile_roots: {base: [${dir}/s]}\n` });
  expect(await blockedFiles('minion', dir)).toContain('s/web.sls');
});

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
app:
  selinux.module:
    - version: {{ version }}
`;

test.each([
  ['as written', STATES],
  ['with CRLF and a byte order mark', `\ufeff${STATES.replaceAll('\n', '\r\n')}`],
])('finds states and arguments in every form and branch, %s', async (_, text) => {
  expect(await check({ 's/web.sls': text })).toEqual(
    starting(
      "blockers s/web.sls:5 The state 'lxd_container.running' is not supported. An installed Salt can serve it.$",
      "blockers s/web.sls:7 The state 'file.manged' is not in Saltpan, in Salt or in the tree. Did you mean 'managed'",
      "blockers s/web.sls:10 The state 'bower.installed'",
      "blockers s/web.sls:12 The state 'file.shortcut'",
      "blockers s/web.sls:22 The function 'zpool.status'",
      "blockers s/web.sls:27 The function 'mssql.tsql_query'",
      "blockers s/web.sls:30 The function 'zfs.list'",
      "blockers s/web.sls:37 selinux.module: The argument 'version' is not supported",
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
  's/p.sls': '#!py\nimport salt.client, salt.netapi\n',
  's/_states/site.js': 'export const states = {};',
  's/a.sls': '{{ salt.acme.list() }}{{ salt.acme.lost() }}\na:\n  site.present:\n    - anything: 1\n',
};

test("knows a tree's own modules, and what they import", async () => {
  expect(await check(OWN)).toEqual(
    starting(
      "blockers s/_modules/acme_mod.py:4 The import 'salt.utils.files'",
      "blockers s/_modules/acme_mod.py:14 The function 'zpool.status'",
      "blockers s/_runners/r.py:2 The utility 'files.fopen'",
      "blockers s/a.sls:1 The function 'acme.lost' is not in Saltpan, in Salt or in the tree. Did you mean 'list'",
      "blockers s/p.sls:2 The import 'salt.netapi'",
      "warnings s/_modules/acme_mod.py:7 The import 'salt.crypt'.* under a `try`",
      "warnings s/_modules/acme_mod.py:10 Salt's packages carry 'yaml'",
    ),
  );
  expect((await check(OWN, 'salt_installed=True')).filter((line) => line.includes('import'))).toEqual(
    starting("blockers s/p.sls:2 The import 'salt.netapi' is for Salt's own master"),
  );
});

test("counts Salt's clients as working in what the master runs", async () => {
  const uses = 'import salt.client\nfrom salt import runner, wheel\nsalt.client.LocalClient()\nsalt.client.Caller()\n';
  const tree = {
    's/_runners/r.py': `${uses}import salt.utils.minions\n`,
    's/_engines/e.py': uses,
    's/_modules/m.py': uses,
  };
  expect(await check(tree, 'salt_installed=False')).toEqual(
    starting(
      "blockers s/_modules/m.py:3 In code that a minion runs, 'LocalClient' works only where",
      "blockers s/_runners/r.py:4 On the master, 'Caller' works only where",
      "blockers s/_runners/r.py:5 The import 'salt.utils.minions' works only where",
    ),
  );
  expect(await check(tree, 'salt_installed=True')).toEqual(
    starting("warnings s/_modules/m.py:3 In code that a minion runs, 'LocalClient' needs 'python_client'"),
  );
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
    "blockers salt://a.sls?saltenv=base:1 The state 'bower.installed' is not supported. An installed Salt can serve it.",
    "blockers salt://a.sls?saltenv=dev:1 The state 'pecl.installed' is not supported. An installed Salt can serve it.",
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
      "blockers s/a.sls:4 There is no provider 'apt' for 'pkg'. The known ones are apkpkg, aptpkg, pacmanpkg, site, yumpkg, zypperpkg.",
      "blockers s/a.sls:9 There is no provider 'runit' for 'service'.",
    ),
  );
});

test("tells a slip from a name of Salt's that is lacking, and judges a computed name by what it could be", async () => {
  const sls = `a: pgk.installed
b: nonesuch.present
c: zpool.present
d:
  postgres_{{ kind }}.present: []
e:
  mongodb_{{ kind }}.present: []
f:
  {{ kind }}_user:
    - present
{{ salt['zfs.' ~ what]() }} {{ salt['grains.' ~ what]() }}
  host_{{ name }}:
    file.exists: []
`;
  expect(await check({ 's/a.sls': sls, 's/react.sls': 'a:\n  local.{{ fun }}: []\n' })).toEqual([
    "blockers s/a.sls:1 The state 'pgk.installed' is not in Saltpan, in Salt or in the tree. Did you mean 'pkg.installed'?",
    "blockers s/a.sls:2 The state 'nonesuch.present' is not in Saltpan, in Salt or in the tree.",
    "blockers s/a.sls:3 The state 'zpool.present' is not supported. An installed Salt can serve it.",
    "blockers s/a.sls:7 The state 'mongodb_{{ }}.present' is not supported, whatever the template puts in.",
    "blockers s/a.sls:11 The function 'zfs.{{ }}' is not supported, whatever the template puts in.",
    ...starting(
      'unjudged s/a.sls:5',
      'unjudged s/a.sls:9',
      'unjudged s/a.sls:11',
      'unjudged s/a.sls:12',
      'unjudged s/react.sls:2',
    ),
  ]);
});

const REQUISITES = `a:
  pkg.installed:
    - name: nginx
  require:
    - file: b
b:
  file.exists:
    - require:
      - pkg: nginx
      - pkg: a
      - a
      - user: anyone
      - cmd: one
      - file: /etc/*
      - sls: other
    - onchanges:
      - service: nginx
      - gone
`;

test('finds the requisites that Salt 3006 bears with and 3008 does not', async () => {
  const other =
    '{% macro one(x) %}\nany{{ x }}:\n  user.present\n{% endmacro %}\nc:\n  cmd.run:\n    - names: [one, two]\n';
  const tree = { 's/a.sls': REQUISITES, 's/other.sls': other };
  const on = (saltversion: string) => ({
    'root/var/cache/salt/master/minions/web1/data.p': pack(dict({ grains: dict({ saltversion }) })),
  });
  const faults = [
    "s/a.sls:4 The require is not among a state's arguments.",
    "s/a.sls:17 The onchanges 'service: nginx' names no state",
    "s/a.sls:18 The onchanges 'gone' names no state",
  ];
  expect(await check({ ...tree, ...on('3006.9') })).toEqual(starting(...faults.map((fault) => `blockers ${fault}`)));
  expect(await check({ ...tree, ...on('3008.1') })).toEqual(starting(...faults.map((fault) => `warnings ${fault}`)));
  expect(await check(tree)).toEqual(starting(...faults.map((fault, at) => `${at ? 'warnings' : 'blockers'} ${fault}`)));
  for (const unread of [{ 's/py.sls': '#!py\n' }, { 's/b.sls': 'include:\n  - formula\n' }]) {
    expect(await check({ ...tree, ...on('3006.9'), ...unread })).toEqual(
      starting(`blockers ${faults[0]}`, 'warnings s/a.sls:17 .* not read', 'warnings s/a.sls:18 .* not read'),
    );
  }
});

test('names each family of the fleet that has no provider of packages', async () => {
  const cached = {
    'minions/old/data.p': pack(dict({ grains: dict({ os_family: 'Void' }), pillar: dict() })),
    'minions/fine/data.p': pack(dict({ grains: dict({ os_family: 'Debian' }) })),
    'minions/silent/mine.p': pack(dict()),
    'grains/new.p': pack(dict({ os_family: 'NixOS' })),
    'grains/desk.p': pack(dict({ os_family: 'Windows' })),
  };
  const tree = {
    ...Object.fromEntries(Object.entries(cached).map(([name, data]) => [`root/var/cache/salt/master/${name}`, data])),
    'c/minion': 'master: 127.0.0.1\ngrains: {os_family: Slackware}\n',
    's/top.sls': "base:\n  'G@os_family:Gentoo and not G@os_family:Mandriva': [a]\n  'os_family:Red*': [a]\n",
    's/a.sls': "{% if grains['os_family'] in ['RedHat', 'Solus'] %}\na: pkg.installed\n{% endif %}\n",
  };
  const lacking = (family: string) => `The pkg states have no provider for the family '${family}'.`;
  expect(await check(tree)).toEqual([
    `blockers c/master:null ${lacking('Void')} The minion 'old' is of that family.`,
    `blockers c/master:null ${lacking('NixOS')} The minion 'new' is of that family.`,
    `blockers c/minion:2 ${lacking('Slackware')} This minion is of that family.`,
    `blockers s/top.sls:2 ${lacking('Gentoo')} A top file targets it.`,
    ...starting(`warnings c/master:null ${lacking('Windows')}.* not Linux`, `warnings s/a.sls:1 ${lacking('Solus')}`),
  ]);
  expect(await check({ ...tree, 's/a.sls': 'a: file.exists\n' })).toEqual([]);
  expect(await check({ ...tree, 's/_modules/xbps.py': "__virtualname__ = 'pkg'\n" })).toEqual([]);
});

test('names the states that the package provider of a family in the fleet lacks', async () => {
  const tree = {
    's/top.sls': "base:\n  'os_family:Arch': [a]\n  'os_family:Alpine': [a]\n  'os_family:RedHat': [a]\n",
    's/a.sls': 'a: pkg.held\nb: pkg.installed\nc: pkg.group_installed\nd: pkgrepo.absent\n',
  };
  const lacking = (line: number, family: string, states: string[]) =>
    states.map((state) => `warnings s/top.sls:${line} The state '${state}' does not work for the family '${family}'`);
  expect(await check(tree)).toEqual(
    starting(
      ...lacking(2, 'Arch', ['pkg.held', 'pkgrepo.absent']),
      ...lacking(3, 'Alpine', ['pkg.held', 'pkg.group_installed', 'pkgrepo.absent']),
    ),
  );
  expect(await check({ 's/a.sls': "{% if grains.os_family != 'Arch' %}\na: pkg.held\n{% endif %}\n" })).toEqual([]);
});

test('names the returners that a config would feed in vain', async () => {
  const tree = {
    'c/master': 'event_return: [pgjsonb, syslog]\n',
    'c/minion': 'return: syslog,mysql\nschedule: {a: {function: test.ping, hours: 1, returner: [redis]}}\n',
    's/a.sls': '',
  };
  expect(await check(tree)).toEqual(
    starting(
      "blockers c/master:4 The returner 'syslog' does not take events",
      "blockers c/minion:1 The returner 'mysql' is not supported",
      "blockers c/minion:2 The scheduled job 'a': The returner 'redis'",
    ),
  );
});

test("judges a tree's returners, beacons and engines by the function that would be called", async () => {
  const tree = {
    'c/master':
      'event_return: ledger\nmaster_job_cache: ledger\nengines: [stalekey, reactor, {bot: {engine_module: chat}}]\n',
    'c/minion':
      'return: [ledger, syslog]\nengines: [pulse, idle]\nbeacons: {counter: []}\ndisable_returners: [syslog]\n',
    's/_returners/ledger.py': 'def returner(ret):\n    pass\n',
    's/_beacons/counter.js': '',
    's/_engines/mine.py': "__virtualname__ = 'pulse'\ndef start():\n    pass\n",
    's/_engines/idle.py': 'def run():\n    pass\n',
    's/a.sls': 'job:\n  schedule.present:\n    - function: test.ping\n    - returner: ledger,carbon,{{ pillar.r }}\n',
    'p/a.sls': 'schedule:\n  job:\n    function: test.ping\n    returner:\n      - ledger\n      - splunk\n',
  };
  expect((await check(tree)).sort()).toEqual(
    starting(
      "blockers c/master:4 The returner 'ledger' has no function 'event_return'",
      "blockers c/master:6 Salt's engine 'stalekey' works only in Salt's own master",
      "blockers c/master:6 The engine 'chat' is not supported",
      "blockers c/minion:1 The returner 'syslog' is listed in 'disable_returners'",
      "blockers c/minion:2 The engine 'idle' has no function 'start'",
      "blockers p/a.sls:4 The returner 'splunk' is not supported",
      "blockers s/a.sls:4 The returner 'carbon' is not supported",
      "warnings c/master:5 The returner 'ledger' is only in the tree. Run `salt-run saltutil.sync_returners`",
    ),
  );
});

test('finds rosters, and the states and cron jobs that install or run Salt itself', async () => {
  const sls = `salt-minion: pkg.installed
tools:
  pkg.latest:
    - pkgs:
      - salt-lint
      - salt-master: 3006.9
nightly:
  cron.present:
    - name: /usr/bin/salt-call state.apply
script:
  cmd.run:
    - name: |
        cd /srv
        salt '*' test.ping
quiet:
  cmd.run:
    - name: chown salt /srv/salt && systemctl restart salt-minion
`;
  expect(
    await check({
      's/a.sls': sls,
      's/files/cron': '# salt-call x\n*/5 * * * * root salt-run jobs.active\n',
      'c/roster': '# web1:\n#   host: 192.0.2.1\n',
      'c/roster.d/lab': '# Lab\nweb2: 192.0.2.2\n',
    }),
  ).toEqual(
    starting(
      'blockers c/roster.d/lab:2 There is no salt-ssh',
      'warnings s/a.sls:1 pkg.installed installs Salt itself',
      'warnings s/a.sls:6 pkg.latest installs Salt itself',
      'warnings s/a.sls:9 cron.present runs salt-call',
      'warnings s/a.sls:12 cmd.run runs salt\\.',
      'warnings s/files/cron:2 A cron job runs salt-run',
    ),
  );
});

test('does not take other top files, example pillars and imported data for states', async () => {
  const data = 'site:\n  users:\n    - alice\n';
  const tree = {
    's/prod-top.sls': 'prod:\n  web1:\n    - nginx\n',
    's/lab.sls': 'base:\n  web1:\n    - nginx\n',
    's/web/pillar.example.sls': data,
    's/defaults.sls': data,
    's/web/init.sls': "{% import_yaml 'defaults.sls' as defaults %}",
    's/pillar/store.sls': 'a:\n  zpool:\n    - present\n',
    's/slip.sls': data,
  };
  expect(await check(tree)).toEqual(
    starting(
      "blockers s/pillar/store.sls:2 The state 'zpool.present'",
      "blockers s/slip.sls:2 The state 'users.alice'",
    ),
  );
});

test.each([
  ["grains['saltversioninfo'] < [2017, 7]", [4]],
  ["'2015.8.3' <= grains.saltversion < '2015.8.8'", [4]],
  ["salt['grains.get']('saltversion').startswith('2016') and pillar.x", [4]],
  ['not major < 3000', [2]],
  ["grains.get('saltversioninfo')[0] >= 3000 or pillar.x", [2]],
  ['grains.saltversioninfo >= [3000] and pillar.x', [2, 4]],
  ['grains.saltversioninfo >= 3000', [2, 4]],
  ['False', [2, 4]],
])('reads only the branch that this version takes of %s', async (condition, lines) => {
  const start = `{% set major = grains.saltversioninfo[0] %}{% if ${condition} %}`;
  const sls = `${start}\na: zpool.present\n{% else %}\na: zpool.absent\n{% endif %}`;
  expect(await check({ 's/a.sls': sls })).toEqual(starting(...lines.map((line) => `blockers s/a.sls:${line} `)));
});

test("leaves a template's own variable called salt alone, for as long as it lasts", async () => {
  const template = `{{ salt.master.port }}
{% for salt in salts %}{{ salt.value.strip() }}{% endfor %}
{% macro hash(salt) %}{{ salt['a.b'] }}{% endmacro %}
{% if x %}{% set salt = salt['zfs.list']() %}{% endif %}
{{ salt.minion.get('id') }}`;
  expect(await check({ 's/a.jinja': template })).toEqual(starting("blockers s/a.jinja:4 The function 'zfs.list'"));
});

test('a tree that is supported has no findings, and an empty one is not passed in silence', async () => {
  const sls =
    "{% set v = salt['pkg.version']('x') %}\na:\n  cmd.run:\n    - name: ls\n    - require: [{file: b}]\nb: file.exists\n";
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
  expect(text.stdout).toContain(
    `  The state 'bower.installed' is not supported. An installed Salt can serve it.\n      ${dir}/s/a.sls:1, 2\n`,
  );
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

test('judges the plugins that a config names', async () => {
  const master =
    'kv: {driver: etcd}\nosenv: {driver: env}\ndocker: {driver: overlay2}\next_pillar: [stack: a, mongo: b]\nmaster_tops: {ext_nodes: a, cobbler: b}\n';
  expect(await check({ 'c/master': master, 's/a.sls': 'a: test.nop' })).toEqual(
    starting(
      "blockers c/master:4 The sdb driver 'etcd' is not supported",
      "blockers c/master:7 The external pillar 'mongo' is not supported",
      "blockers c/master:8 The master top 'cobbler' is not supported",
    ),
  );
});

test("mod_watch counts as supported where it names a state's reaction", async () => {
  const sls = `a: {service.mod_watch: [sfun: running, reload: true]}
b: {test.mod_watch: []}
c: {service.mod_watch: []}
d: {file.mod_watch: [sfun: managed]}
`;
  expect(await check({ 's/a.sls': sls })).toEqual(
    starting(
      "blockers s/a.sls:3 The state 'service.mod_watch' needs an 'sfun'",
      "blockers s/a.sls:4 The state 'file.mod_watch'",
    ),
  );
});

test("counts the tree's own data plugins and Jinja filters, and says which the master has yet to sync", async () => {
  const filters =
    "@jinja_filter('shout')\ndef a(text): pass\n@jinja_test()\ndef loud(text): pass\n# @jinja_filter('whisper')\n";
  const found = await check({
    'c/master': 'kv: {driver: ini}\next_pillar: [cmdb: a]\nrenderer: jinja|lines\n',
    's/_sdb/ini.py': '',
    's/_pillar/cmdb.py': '',
    's/_renderers/lines.py': '',
    's/_output/csv.py': '',
    's/_modules/site.py': filters,
    's/a.sls': '#!jinja|yaml\na: {file.managed: [template: lines]}\n{{ 1 | shout is loud }}\n{{ 1 | whisper }}',
    's/b.sls': '#!line\n',
    's/c.sls': 'not YAML: [',
  });
  expect(found).toEqual(
    starting(
      "blockers s/a.sls:2 The template engine 'lines' is not available",
      "blockers s/a.sls:4 The Jinja filter 'whisper'",
      "blockers s/b.sls:1 The renderer 'line' is not supported",
      "warnings c/master:4 The sdb driver 'ini' is only in the tree. Run `salt-run saltutil.sync_sdb`",
      "warnings c/master:5 The external pillar 'cmdb' is only in the tree. Run `salt-run saltutil.sync_pillar`",
      "warnings c/master:6 The renderer 'lines' is only in the tree. Run `salt-run saltutil.sync_renderers`",
      "unjudged s/c.sls:1 The file was not checked, as only the renderer 'lines' can read it",
    ),
  );
});
