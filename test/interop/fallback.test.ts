import { execFileSync, spawn } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { Fleet, freePort, OUR_TOOLS, SALT_SERIES, saltTools, until } from '../support/fleet.js';
import { type Tree, writeTree } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { byId } from '../tree/extensions/sources.js';

const onThrowawayHost = existsSync('/run/throwaway-host/layers');

function withSalt(series: string) {
  return { python_executable: join(saltTools(series), 'python3') };
}

async function minionWith(series: string, setup: Parameters<typeof masterless>[0] = {}) {
  const minion = await masterless({ ...setup, config: { ...withSalt(series), ...setup.config } });
  onTestFinished(() => minion.ctx.memo.release());
  return minion;
}

function sh(script: string) {
  return execFileSync('bash', ['-ec', script], { encoding: 'utf8', stdio: 'pipe' });
}

/** States that are not built in. `at` and `ufw` load only once the same run has installed their packages. */
const GAPS = (work: string, port: number) => `
packages: {pkg.installed: [pkgs: [at, ufw], install_recommends: False]}
no-job: {at.absent: [tag: nightly, require: [pkg: packages]]}
firewall: {ufw.disabled: [require: [pkg: packages]]}
route: {ufw.route_present: [action: allow, dport: 8080, proto: tcp, require: [pkg: packages]]}
no-route: {ufw.route_absent: [action: allow, dport: 23, proto: tcp, require: [pkg: packages]]}
rule: {ufw.rule_present: [action: allow, dport: 8443, proto: tcp, require: [pkg: packages]]}
no-rule: {ufw.rule_absent: [action: allow, dport: 23, proto: tcp, require: [pkg: packages]]}
kept: {redis.string: [value: here, host: 127.0.0.1, port: ${port}]}
stale: {redis.absent: [host: 127.0.0.1, port: ${port}]}
open: {firewall.check: [name: 127.0.0.1, port: ${port}, proto: tcp]}
no-such-program: {process.absent: []}
about: {highstate_doc.note: [contents: Managed by the tree]}
touch ${work}/reloaded: {cmd.run: [onchanges: [ufw: rule]]}
`;

const ONLY_IN: Record<string, (work: string) => string> = {
  '3006': (work) => `
port: {xml.value_present: [name: ${work}/app.xml, xpath: ./port, value: '8080']}
hosts: {sqlite3.table_present: [db: ${work}/app.db, schema: [name TEXT, role TEXT]]}
web1: {sqlite3.row_present: [db: ${work}/app.db, table: hosts, data: {name: web1, role: web}, where_sql: name='web1']}
`,
  '3008': (work) => `
${work}/id.pub: {ssh_pki.public_key_managed: [public_key_source: ${work}/../id, mode: '0640']}
`,
};

// These install packages and edit /etc.
describe.runIf(onThrowawayHost)('on a host that can be thrown away', () => {
  test.each(['3006', '3008'])(
    'the states that Salt %s and extensions fill in give its results',
    { timeout: 600_000 },
    async (series) => {
      const fleet = Fleet.forTest();
      const [work, port] = [join(fleet.dir, 'work'), await freePort()];
      writeTree(fleet.states, { 'gaps.sls': GAPS(work, port) + ONLY_IN[series](work) });
      sh('apt-get -qq install --no-install-recommends redis-server openssh-client');
      sh(`ssh-keygen -q -t ed25519 -N '' -C '' -f ${fleet.dir}/id`);
      const redis = spawn('redis-server', ['--port', String(port), '--bind', '127.0.0.1', '--save', ''], {
        cwd: fleet.dir,
        stdio: 'ignore',
      });
      onTestFinished(() => void redis.kill());
      await until(() => sh(`redis-cli -p ${port} ping || true`).includes('PONG'));
      const threeRuns = async (id: string, tools: string) => {
        sh(`apt-get -qq purge at ufw; redis-cli -p ${port} flushall; redis-cli -p ${port} set stale 1`);
        rmSync(work, { recursive: true, force: true });
        writeTree(work, { 'app.xml': '<app><port>80</port></app>' });
        const node = fleet.masterless(id, tools === OUR_TOOLS ? withSalt(`${series}-extended`) : {}, { tools });
        const runs = [];
        for (const dry of [true, false, false]) {
          const results = Object.entries((await node.json('salt-call', 'state.apply', 'gaps', `test=${dry}`)).local);
          expect(results.filter(([key, one]) => key.startsWith('pkg_') && one.result === false)).toEqual([]);
          const gaps = results.filter(([key]) => !/^(pkg|cmd)_/.test(key));
          // What follows the first line of a missing state's comment is each product's own explanation.
          const comment = (text: string) => text.replace(/.*(State '\S+' was not found in SLS 'gaps').*/s, '$1');
          runs.push(
            Object.fromEntries(gaps.map(([key, one]) => [key, [one.result, comment(one.comment), one.changes]])),
          );
        }
        return { runs, reloaded: existsSync(join(work, 'reloaded')) };
      };
      const theirs = await threeRuns('theirs', saltTools(`${series}-extended`));
      const applied = Object.entries(theirs.runs[1]);
      expect(applied.filter(([, [result]]) => result !== true)).toEqual([]);
      expect(new Set(applied.map(([key]) => key.replace(/\|.*\|/s, ''))).size).toBeGreaterThanOrEqual(12);
      expect(theirs.reloaded).toBe(true);
      expect(await threeRuns('ours', OUR_TOOLS)).toEqual(theirs);
    },
  );

  test("Salt's packaged Python is found by itself, and runs a tree's module that imports Salt", async () => {
    // Other test files count on there being none, so this one has an /opt of its own.
    const fleet = Fleet.forTest();
    writeTree(fleet.states, {
      '_modules/site.py': 'import salt.utils.platform\ndef linux(): return salt.utils.platform.is_linux()',
      '_modules/plain.py': "import sys\ndef both(): return [sys.executable, __salt__['site.linux']()]",
    });
    mkdirSync(join(fleet.dir, 'opt/saltstack'), { recursive: true });
    symlinkSync(join(saltTools('3006'), '..'), join(fleet.dir, 'opt/saltstack/salt'));
    const { configDir } = fleet.masterless('web1');
    const call = (words: string) => {
      const command = `mount --bind ${fleet.dir}/opt/saltstack /opt/saltstack; ${OUR_TOOLS}/salt-call -c ${configDir} --out=json ${words}`;
      return JSON.parse(sh(`mkdir -p /opt/saltstack; unshare --mount sh -ec '${command}'`)).local;
    };
    call('saltutil.sync_modules');
    expect(call('sqlite3.sqlite_version')).toMatch(/^3\./);
    expect(call('plain.both')).toEqual([expect.not.stringContaining('/opt/saltstack'), true]);
  });
});

describe.each(SALT_SERIES)('with Salt %s', (series) => {
  /** Salt's loader also reads `extension_modules`, but only these folders stand for an installed extension. */
  function extension(files: Tree) {
    const { dir } = Fleet.forTest();
    const inPackage = Object.entries(files).map(([name, text]) => [`acme_ext/${name}`, text]);
    writeTree(dir, {
      ...Object.fromEntries(inPackage),
      'acme_ext/__init__.py': '',
      'acme_ext-1.dist-info/METADATA': 'Metadata-Version: 2.1\nName: acme-ext\nVersion: 1\n',
      'acme_ext-1.dist-info/entry_points.txt': '[salt.loader]\nacme = acme_ext\n',
      python: `#!/bin/sh\nPYTHONPATH=${dir} exec ${withSalt(series).python_executable} "$@"\n`,
    });
    sh(`chmod +x ${dir}/python`);
    return { dir, config: { python_executable: join(dir, 'python') } };
  }

  const LEDGER = {
    'modules/ledger.py': `
def status(command):
    __salt__['cmd.run'](command)
    return __context__['retcode']
def secret(): return [__salt__['config.get']('db:password'), __salt__['pillar.get']('db:password'), __pillar__['db']['password']]
def mark(value):
    __salt__['grains.setval']('mark', value)
    return __grains__['mark']
def render(path):
    return __salt__['file.apply_template_on_contents'](__salt__['cp.get_file_str'](path), 'jinja', None, None, 'base')
def dry(): return __opts__['test']
def user(): return __salt__['cmd.run']('id -un', cwd='/')`,
    'states/ledger.py': `
def entry(name, text):
    return __states__['file.managed'](name, contents=text)
def seen(name):
    return {'name': name, 'result': True, 'comment': '%s %s %s' % (len(__running__), len(__lowstate__), __salt__['ledger.dry']()), 'changes': {}}
def user(name):
    return {'name': name, 'result': True, 'comment': __salt__['ledger.user'](), 'changes': {}}
def mod_watch(name, sfun=None, **kwargs):
    return {'name': name, 'result': True, 'comment': 'reacted in ' + sfun, 'changes': {'reacted': True}}`,
    'runners/ledger.py': "def total(a, b): return [a + b, __salt__['test.arg'](1)['args']]",
  };

  test("an extension's state takes part in requisites, watch, prereq and dry runs", async () => {
    const it = `
before: {cmd.run: [name: test ! -e @WORK@/entry, prereq: [ledger: entry]]}
entry: {ledger.entry: [name: @WORK@/entry, text: "__slot__:salt:ledger.render(salt://greeting.j2)"]}
watcher: {ledger.seen: [watch: [ledger: entry]]}
last: {ledger.seen: [require: [watcher]]}`;
    const states = {
      'it.sls': it,
      'greeting.j2': "{% from 'map.j2' import who %}hello {{ who }}",
      'map.j2': '{% set who = grains.id %}',
    };
    const { call, work } = await minionWith(series, { states, files: { other: '' }, config: extension(LEDGER).config });
    const apply = async (dry: boolean) => byId(await call('state.apply', ['it'], { test: dry }));
    expect(await apply(true)).toMatchObject({
      before: { result: null },
      entry: { result: null },
      last: { comment: '3 5 True' },
    });
    expect(existsSync(join(work, 'entry'))).toBe(false);
    expect(await apply(false)).toMatchObject({
      before: { changes: { retcode: 0 } },
      watcher: { comment: 'reacted in seen' },
      last: { comment: '3 5 False' },
    });
    expect(readFileSync(join(work, 'entry'), 'utf8')).toBe('hello web1\n');
    expect(await apply(false)).toMatchObject({ before: { changes: {} }, watcher: { changes: {} } });
  });

  test("its functions call Salt's, and see the minion's own data", async () => {
    const pillar = { 'top.sls': "base: {'*': [db]}", 'db.sls': 'db: {password: hunter2}' };
    const states = { 'it.sls': "{{ salt.ledger.status('false') }}-{{ salt['ledger.mark']('set') }}: test.nop" };
    const { call } = await minionWith(series, { pillar, states, config: extension(LEDGER).config });
    expect(await call('ledger.secret')).toEqual(['hunter2', 'hunter2', 'hunter2']);
    expect(Object.keys(await call('state.show_sls', ['it']))).toEqual(['1-set']);
    expect(await call('grains.get', ['mark'])).toBe('set');
    expect((await call('sys.doc', ['ledger.dry']))['ledger.dry']).toContain(`Served by Salt ${series}.`);
    await expect(call('ledger.dyr')).rejects.toThrow("Did you mean 'ledger.dry'?");
  });

  test.runIf(process.getuid?.() === 0)("its commands run as a state's runas, and the next state's do not", async () => {
    const it = `
theirs: {ledger.user: [runas: nobody]}
called: {module.run: [ledger.user: [], runas: nobody]}
next: ledger.user`;
    const { call } = await minionWith(series, { states: { 'it.sls': it }, config: extension(LEDGER).config });
    expect(byId(await call('state.apply', ['it']))).toMatchObject({
      theirs: { comment: 'nobody' },
      called: { changes: { 'ledger.user': 'nobody' } },
      next: { comment: 'root' },
    });
  });

  test("its states call only those that 'whitelist_state_modules' lists", async () => {
    const config = { ...extension(LEDGER).config, whitelist_state_modules: ['ledger'] };
    const { call, work } = await minionWith(series, { files: { other: '' }, config });
    const results = await call('state.single', ['ledger.entry', join(work, 'entry')], { text: 'x' });
    expect(Object.values(results)).toMatchObject([{ result: false, comment: expect.stringContaining('file.managed') }]);
    expect(existsSync(join(work, 'entry'))).toBe(false);
  });

  test("its functions leave the status of a tree's function that calls them", async () => {
    const source = `
def kept():
    __salt__['cmd.run']('exit 3', python_shell=True)
    __salt__['ledger.dry']()
    return __context__['retcode']`;
    const { call } = await minionWith(series, {
      states: { '_modules/a.py': source },
      config: extension(LEDGER).config,
    });
    await call('saltutil.sync_modules');
    expect(await call('a.kept')).toBe(3);
  });

  test('an extension that the run installs serves its later states', async () => {
    const { dir, config } = extension({ 'states/other.py': '' });
    const it = `
early: {ledger.seen: []}
install: {file.managed: [name: ${dir}/acme_ext/states/ledger.py, source: salt://ledger.py]}
late: {ledger.seen: [watch: [file: install]]}`;
    const source = LEDGER['states/ledger.py'].replace("__salt__['ledger.dry']()", '0');
    const { call } = await minionWith(series, { states: { 'it.sls': it, 'ledger.py': source }, config });
    expect(byId(await call('state.apply', ['it']))).toMatchObject({
      early: { result: false },
      late: { comment: 'reacted in seen' },
    });
  });

  test('serves a minion and the runners of a master', async () => {
    const fleet = Fleet.forTest();
    const { config } = extension(LEDGER);
    writeTree(fleet.states, {
      'greeting.j2': "{% from 'map.j2' import who %}{{ who }}",
      'map.j2': '{% set who = grains.id %}',
    });
    const { master } = await fleet.running(['web1'], config, config);
    expect(await master.json('salt', '-t', '60', 'web1', 'ledger.render', 'salt://greeting.j2')).toEqual({
      web1: 'web1',
    });
    expect(await master.json('salt-run', 'ledger.total', '1', '2')).toEqual([3, [1]]);
  });
});

describe('what Salt serves', () => {
  test('is never a built-in name, nor one that needs its own daemon', async () => {
    const { call } = await minionWith('3006');
    expect((await call('sys.doc', ['file.read']))['file.read']).not.toContain('Served by');
    await expect(call('saltutil.regen_keys')).rejects.toThrow("'saltutil.regen_keys' is not available.");
  });

  test('does not stand in for a built-in state whose module is disabled', async () => {
    const { call, work } = await minionWith('3006', { files: { old: '' }, config: { disable_modules: ['file'] } });
    const results = await call('state.single', ['file.rename', join(work, 'new')], { source: join(work, 'old') });
    expect(JSON.stringify(results)).toContain("'file' is in 'disable_modules'");
    expect(existsSync(join(work, 'old'))).toBe(true);
  });

  test('is listed whole by sys.doc, from one process', async () => {
    const { dir } = Fleet.forTest();
    writeTree(dir, {
      python: `#!/bin/sh\necho "$*" >>${dir}/starts\nexec ${withSalt('3006').python_executable} "$@"\n`,
    });
    sh(`chmod +x ${dir}/python`);
    const { call } = await minionWith('3006', { config: { python_executable: join(dir, 'python') } });
    await call('test.ping');
    await call('state.single', ['test.nop', 'quiet']);
    expect(existsSync(join(dir, 'starts'))).toBe(false);
    await expect(call('test.pnig')).rejects.toThrow("Did you mean 'test.ping'?");
    await expect(call('pkg.nosuch')).rejects.toThrow('is not available');
    expect(readFileSync(join(dir, 'starts'), 'utf8')).not.toContain('helper.py');
    const docs = await call('sys.doc');
    expect(docs['xml.get_value']).toContain('Served by Salt 3006.');
    expect(await call('test.provider', ['sqlite3'])).toBe('sqlite3');
    expect(readFileSync(join(dir, 'starts'), 'utf8').match(/\w+\.py/g)).toEqual(['find_salt.py', 'helper.py']);
  });

  test('includes a provider that is named', async () => {
    const { call } = await minionWith('3006', {
      config: { providers: { service: 'dummyproxy_service', digest: 'hashutil' } },
    });
    expect(await call('test.provider', ['service'])).toBe('dummyproxy_service');
    expect(await call('digest.base64_b64encode', ['a'])).toBe('YQ==');
  });

  test.each([
    [{ salt_fallback: false }, "'salt_fallback' is off"],
    [{ disable_modules: ['sqlite3'] }, "'sqlite3.version' is not available."],
    [{ whitelist_modules: ['test'] }, "Its module is not in 'whitelist_modules'."],
  ])('is refused under %j', async (config, message) => {
    const { node } = await minionWith('3006', { config });
    const { status, stderr } = await node.run('salt-call', 'sqlite3.version');
    expect([status > 0, stderr]).toEqual([true, expect.stringContaining(message)]);
  });

  test('may need an extension, and the error says so', async () => {
    const { call } = await minionWith('3008');
    await expect(call('memcached.status')).rejects.toThrow(
      /nor the installed Salt 3008\.\d+ has it.*salt-pip install saltext/,
    );
  });

  test("comes with Salt's reason when its module declines", async () => {
    const { call } = await minionWith('3006');
    await expect(call('zpool.list')).rejects.toThrow(/In Salt 3006\.\d+, 'zpool' __virtual__ returned False: /);
  });

  test('is a warning of migrate.check, and no blocker', async () => {
    const fleet = Fleet.forTest();
    writeTree(fleet.states, {
      'it.sls': "a: xml.value_present\nb: xml.value_gone\n{% do salt['saltutil.regen_keys']() %}",
    });
    const report = await (await fleet.master(withSalt('3006'))).json('salt-run', 'migrate.check');
    expect(report.warnings).toMatchObject([
      { line: 1, message: expect.stringContaining("'xml.value_present' is served by Salt 3006.") },
    ]);
    expect(report.blockers).toMatchObject([{ line: 2 }, { line: 3 }]);
  });
});
