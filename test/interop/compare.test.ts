import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, type Node, OUR_TOOLS, saltTools } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const SECRET = 'hunter2-secret';
const SAME = `
include: [lib]
extend:
  base-dir: {file.directory: [dir_mode: 750]}
exclude: [id: unwanted]
conf:
  file.managed:
    - name: {{ opts.root_dir }}/applied
    - source: [salt://absent.j2, salt://same.j2]
    - template: jinja
    - context: {port: 80, ratio: 1.0, day: 2020-01-02, ports: {443: yes}}
    - extra: variable
    - require: [sls: lib]
    - watch_in: [cmd: reload]
    - listen_in: [cmd: reload]
tree: {file.recurse: [name: /nowhere, source: 'salt://tree', template: jinja, use: [file: base-dir]]}
reload: {cmd.wait: [name: 'touch {{ opts.root_dir }}/applied', onlyif: 'touch {{ opts.root_dir }}/applied']}
several: {test.nop: [names: [b, a, c: [order: 1]], require_in: [conf]]}
drain: {cmd.run: [name: 'echo {{ pillar.db.password }}', prereq: [file: conf]]}
rescue: {test.nop: [onfail: [cmd: drain]]}
follows: {file.exists: [name: /, watch: [test: several], onchanges_in: [test: final]]}
app: {docker_container.running: [image: app, watch: [file: conf]]}
script: {cmd.script: [name: 'salt://tree/sub/a one', template: jinja]}
secret: {file.managed: [name: /nowhere4, contents_pillar: 'db:password', template: jinja]}
final: {test.nop: [order: last]}
`;
/** Only Salt has this grain. */
const IS_SALT = "{% set is_salt = 'pythonexecutable' in grains %}";
const DIFFERENT = `${IS_SALT}
login: {cmd.run: [name: 'login {{ pillar.db.password }} {{ is_salt }}', timeout: {{ 1 if is_salt else 1.0 }}]}
{{ 'old-' ~ pillar.db.password if is_salt else 'new' }}: test.nop
first: {test.nop: [order: {{ 1 if is_salt else 3 }}]}
second: {test.nop: [order: 2]}
conf: {file.managed: [name: /nowhere, source: 'salt://different.j2', template: jinja]}
inline: {file.managed: [name: /nowhere2, contents: "{% raw %}{{ grains['pythonexecutable'] }}{% endraw %}", template: jinja]}
script: {cmd.script: [name: 'salt://different.j2 one', template: jinja]}
append: {file.append: [name: /nowhere, sources: ['salt://different.j2'], template: jinja]}
lines: {file.managed: [name: /nowhere3, contents: [a, "{% raw %}{{ 'pythonexecutable' in grains }}{% endraw %}"], template: jinja]}
grain: {file.managed: [name: /nowhere4, contents_grains: pythonexecutable]}
neither: {file.managed: [name: /nowhere5, contents: '{% raw %}{{ nothing }}{% endraw %}', template: jinja]}
remote: {file.managed: [name: /nowhere6, source: 'http://127.0.0.1:1/a', skip_verify: True, template: jinja]}
read: {module.run: [xml.get_value: [a, b]]}
`;

const fleet = new Fleet({
  states: {
    'top.sls': "base: {'*': [same]}",
    'same.sls': SAME,
    'lib.sls': 'base-dir: {file.directory: [name: /nowhere3, user: root]}\nunwanted: test.nop',
    'same.j2': '{{ port }} {{ ratio }} {{ extra }} {{ salt["pillar.get"]("db:password") }} {{ name }}\n',
    'tree/sub/a': '{{ pillar.db }}\n',
  },
  pillar: { 'top.sls': "base: {'*': [db]}", 'db.sls': `db: {password: ${SECRET}}` },
});
let master: Node;

beforeAll(async () => {
  const [dev, broken] = ['dev', 'broken'].map((name) => join(fleet.dir, name));
  writeTree(dev, {
    'top.sls': "dev: {'*': [different]}",
    'different.sls': DIFFERENT,
    'different.j2': `${IS_SALT}same\n{{ pillar.db.password }} {{ is_salt }}\n`,
  });
  writeTree(broken, { 'top.sls': "broken: {'*': [bad]}", 'bad.sls': 'a: [{{ pillar.db.password }}\nb: }' });
  const file_roots = { base: [fleet.states], dev: [dev], broken: [broken] };
  master = await (await fleet.master({ file_roots })).start();
  const withUs = { PATH: `${OUR_TOOLS}:${process.env.PATH}` };
  const base = { saltenv: 'base' };
  await Promise.all([
    fleet.minion(master, 'before', base, { tools: saltTools('3006') }).start(withUs),
    fleet.minion(master, 'bare', base, { tools: saltTools() }).start({ PATH: '/usr/bin:/bin' }),
    fleet.minion(master, 'after', { ...base, python_executable: join(saltTools(), 'python') }).start(),
    fleet.minion(master, 'alone', { ...base, python_executable: '/nowhere' }).start(),
    fleet.minion(master, 'offline').run('salt-call', 'test.ping'),
  ]);
  await master.untilAnswering('before', 'bare', 'after', 'alone');
}, 200_000);
afterAll(() => fleet.close());

async function compare(...args: string[]) {
  const { status, stdout, stderr } = await master.run('salt-run', '--out=json', 'migrate.compare', ...args);
  expect(stdout, stderr).not.toBe('');
  return { status, ...JSON.parse(stdout) };
}

test('minions are compared before and after their switch, and nothing is applied', async () => {
  const { status, ready, minions } = await compare('*', 'batch=3', 'timeout=10');
  expect(minions).toMatchObject({
    before: { states: 14, findings: [] },
    after: { states: 14, findings: [] },
    bare: { findings: [{ kind: 'not_installed', message: expect.stringMatching(/^Saltpan is not/) }] },
    alone: { findings: [{ kind: 'not_installed', message: expect.stringMatching(/^Salt is not/) }] },
    offline: { findings: [{ kind: 'no_answer' }] },
  });
  expect([status, ready]).toEqual([1, ['after', 'before']]);
  expect(fleet.nodes.filter(({ root }) => existsSync(join(root, 'applied')))).toEqual([]);
  expect((await master.json('salt-run', 'cache.grains', 'after')).after).not.toHaveProperty('pythonexecutable');
}, 200_000);

test('differences and errors are named, and pillar stays out of the report and the job history', async () => {
  const { minions } = await compare('before,after', 'tgt_type=list', 'saltenv=dev');
  const places = ({ findings }) => findings.map(({ kind, sls, id, argument }) => `${kind} ${sls} ${id} ${argument}`);
  const common = [
    'argument different login name',
    'argument different login timeout',
    'only_salt different old-<pillar db:password> null',
    'only_saltpan different new null',
    'order different first null',
    'argument different grain contents_grains',
    'template different conf source',
    'saltpan_error different inline contents',
    'template different script source',
    'template different append source',
    'template different lines contents',
    'not_compared different neither contents',
    'not_compared different remote source',
  ];
  expect(places(minions.after)).toEqual(common);
  expect(places(minions.before)).toEqual(['unsupported different read null', ...common]);
  const { stdout } = await master.run('salt-run', 'migrate.compare', 'after', 'saltenv=broken');
  expect(stdout).toMatch(/^Not ready: after\n {2}Under Salt: .*bad.*\n {2}Under Saltpan: .*bad.*\n\nReady: 0 of 1.\n$/);
  for (const name of ['saltpan.db', 'saltpan.db-wal']) {
    const stored = readFileSync(join(master.root, 'cache', name), 'latin1');
    // The store has each minion's pillar, in which the secret follows its key.
    expect(stored.match(new RegExp(`(?<!password.)${SECRET}`, 'gs'))).toBeNull();
  }
}, 200_000);

test('with values=True they are shown, and the exit status is 0 only when all are ready', async () => {
  const node = fleet.masterless('local', { python_executable: join(saltTools('3007'), 'python') });
  const [{ stdout }, local] = await Promise.all([
    master.run('salt-run', 'migrate.compare', 'after', 'saltenv=dev', 'values=True'),
    node.run('salt-call', 'migrate.compare'),
  ]);
  expect(stdout).toContain(
    '  login (cmd.run in different), argument timeout\n      It is int under Salt, and float under Saltpan.\n' +
      '      Salt:    1\n      Saltpan: 1.0\n',
  );
  expect(stdout).toContain(`first in line 2.\n      Salt:    '${SECRET} True\\n'\n`);
  expect(local).toMatchObject({ status: 0 });
  const misspelt = await node.run('salt-call', 'migrate.compare', 'saltenv=bsae');
  expect(misspelt).toMatchObject({ status: 1, stdout: expect.stringContaining("no environment 'bsae'") });
}, 200_000);
