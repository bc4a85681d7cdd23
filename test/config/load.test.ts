import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { nameInHosts } from '../../src/config/identity.js';
import { loadConfig } from '../../src/config/load.js';
import { applyPlugins } from '../../src/tree/config-plugins.js';
import { repr } from '../../src/value/repr.js';
import { dict } from '../../src/value/value.js';
import { tempFolder, writeTree } from '../support/folders.js';

/** `@DIR@` in a file stands for the folder. */
function folderWith(files) {
  const folder = tempFolder();
  for (const [name, content] of Object.entries(files)) {
    writeTree(folder, { [name]: typeof content === 'string' ? content.replaceAll('@DIR@', folder) : content });
  }
  return folder;
}

async function load(role, files, overrides = {}) {
  const folder = folderWith(files);
  const { opts, warnings } = await loadConfig(role, folder, dict({ id: 'node', ...overrides }), { applyPlugins });
  return { opts, folder, warnings: warnings.map((warning) => warning.replaceAll(`${folder}/`, '')) };
}

describe('files', () => {
  test("without any, each role has Salt's defaults", async () => {
    const [master, minion] = [await load('master', {}), await load('minion', { minion: '# nothing\n' })];
    expect([master.opts.get('pki_dir'), minion.opts.get('pki_dir')]).toEqual([
      '/etc/salt/pki/master',
      '/etc/salt/pki/minion',
    ]);
    expect(minion.opts.data.get('recon_max')).toBe(10000);
    expect(master.warnings).toEqual([]);
  });

  test("a default that Salt's opts lack does not hide pillar from config.get", async () => {
    const { opts } = await load('minion', {});
    expect(['timeout', 'mine_functions', 'log_format'].filter((name) => opts.data.has(name))).toEqual([]);
    expect(opts.get('timeout')).toBe(5);
  });

  test('includes merge with each other and replace keys of the main file; flags win', async () => {
    const { opts, warnings } = await load(
      'minion',
      {
        minion: 'grains: {main: 1}\nmaster: a\ninclude: [extra/*, absent]\nlog_level: info',
        'minion.d/1.conf': 'grains: {roles: [a]}\nmaster: b',
        'minion.d/2.conf': 'grains: {roles: [b]}',
        'minion.d/.swap.conf': 'grains: [',
        'minion.d/3.conf.bak': 'grains: [',
        'extra/one': 'include: ../deep',
        deep: 'master: c',
      },
      { log_level: 'debug' },
    );
    expect(repr(opts.value('grains'))).toBe("{'roles': ['a', 'b']}");
    expect([opts.value('master'), opts.get('log_level')]).toEqual(['c', 'debug']);
    expect(warnings).toEqual(["minion: The include 'absent' matches no files."]);
  });

  test.each([
    ['JSON', '{"ret_port": 7, "motto": "é"}'],
    ['a flow mapping', '{ret_port: "7", motto: é}'],
    ['CRLF and a byte order mark', '\ufeff# c\r\nret_port: 7\r\nmotto: é\r\n'],
    ['UTF-16', Buffer.from('\ufeffret_port: 7\nmotto: é\n', 'utf16le')],
  ])('may be %s', async (_, master) => {
    const { opts, warnings } = await load('master', { master });
    expect([opts.value('ret_port'), opts.data.get('motto'), warnings]).toEqual([7, 'é', []]);
  });

  test('the environment can name the folder', async () => {
    onTestFinished(() => vi.unstubAllEnvs());
    vi.stubEnv('SALT_CONFIG_DIR', folderWith({ master: 'timeout: 9' }));
    expect((await loadConfig('master')).opts.get('timeout')).toBe(9);
  });

  test('a folder that is not there is an error', async () => {
    await expect(loadConfig('master', join(folderWith({}), 'typo'))).rejects.toThrow('typo is not a folder');
  });
});

describe('checks', () => {
  test('every fault is reported at once, with its file and line', async () => {
    const { message } = await load('master', {
      master: '# ports\nret_port: 70000\nauto_accept: "False"\ntransport: ws\n',
      'master.d/a.conf': 'timeout: 1\next_pillar: [secret]\nfile_roots: {base: /srv}\ninterface: sdb://a/b',
      'master.d/b.conf': 'a: b: c',
      'master.d/c.conf/file': '',
      'master.d/d.conf': '- list',
      'master.d/e.conf': 'include: e.conf',
      'master.d/f.conf': Buffer.from('a: \xe9', 'latin1'),
    }).catch((error) => error);
    for (const part of [
      'has 11 faults',
      "master, line 2: The option 'ret_port' must be a port number, not 70000.",
      "master, line 3: The option 'auto_accept' must be True or False, not 'False'.",
      "master, line 4: The option 'transport' must be one of zeromq, tcp",
      "a.conf, line 2: The option 'ext_pillar' must be a list",
      "a.conf, line 3: The option 'file_roots' must be a mapping from each environment to a list",
      "a.conf, line 4: An sdb:// reference in 'interface' could not be looked up: sdb://a/b has no value.",
      'b.conf, line 1, column 5',
      'c.conf: EISDIR',
      'd.conf must hold lines of the form',
      'include each other',
      'f.conf is not UTF-8',
    ]) {
      expect(message).toContain(part);
    }
    expect(message).not.toContain('secret');
  });

  test.each([
    ['{x509_v2: true}', 0],
    ['{x509_v2: false}', 1],
    ['{x509_v2: true, other: true}', 1],
  ])('features: %s gets %i warnings', async (features, count) => {
    expect((await load('minion', { minion: `features: ${features}` })).warnings).toHaveLength(count);
  });

  test('an option that does nothing, or a near miss, gets one warning', async () => {
    const { opts, warnings } = await load('minion', {
      minion: 'recon_max: 5\nmaster_fingre: ab\nroles: [web]\ntier: 1',
    });
    expect(warnings).toEqual([
      expect.stringContaining("minion, line 1: The option 'recon_max' has no effect."),
      expect.stringMatching(/^minion, line 2: 'master_fingre' .* Did you mean 'master_finger'\?$/),
    ]);
    expect(opts.data.get('roles')).toEqual(['web']);
  });

  test('what asks for nothing passes, such as the schedule file that Salt leaves behind', async () => {
    const { opts, warnings } = await load('minion', {
      minion:
        'fileserver_backend: [roots]\next_pillar:\nssl: False\nalways_verify_signature: True\ngrains:\nfile_roots:\n',
      'minion.d/_schedule.conf': 'schedule:\n  __mine_interval: {enabled: true, function: mine.update, minutes: 60}\n',
    });
    expect(warnings).toEqual([]);
    expect(opts.get('file_roots').get('base')).toContain('/srv/salt');
  });

  test('older names and forms are read', async () => {
    const { opts } = await load('master', { master: 'keep_jobs: 2\nenvironment: dev\nnodegroups: [{a: x}, {b: y}]' });
    expect([opts.get('keep_jobs_seconds'), opts.get('saltenv')]).toEqual([7200, 'dev']);
    expect(repr(opts.value('nodegroups'))).toBe("{'a': 'x', 'b': 'y'}");
  });
});

describe('paths', () => {
  test('root_dir goes in front once, and not in front of file_roots', async () => {
    const { opts, folder } = await load('master', {
      master: `root_dir: @DIR@\ncachedir: @DIR@/c\npidfile: run/pid\nlog_dir: /logs\nfile_roots: {1: [/srv, '@DIR@/f/*']}`,
      'f/b/init.sls': '',
      'f/a/init.sls': '',
    });
    expect(['pki_dir', 'cachedir', 'pidfile', 'log_file'].map((name) => opts.get(name))).toEqual(
      ['etc/salt/pki/master', 'c', 'run/pid', 'logs/master'].map((path) => join(folder, path)),
    );
    expect(opts.get('file_roots').get('1')).toEqual(['/srv', join(folder, 'f/a'), join(folder, 'f/b')]);
  });

  test('a long sock_dir moves into cachedir, and folders can carry the ID', async () => {
    const minion = `cachedir: /c\nsock_dir: /${'s'.repeat(30)}\nappend_minionid_config_dirs: [cachedir]`;
    expect((await load('minion', { minion })).opts.get('sock_dir')).toBe('/c/node/.salt-unix');
  });
});

describe("the minion's ID", () => {
  const idOf = async (folder) => (await loadConfig('minion', folder)).opts.value('id');

  test('is text, with append_domain added', async () => {
    expect(await idOf(folderWith({ minion: 'id: 42\nappend_domain: example.com' }))).toBe('42.example.com');
  });

  test('comes from the file that an earlier run kept', async () => {
    expect(await idOf(folderWith({ minion: 'root_dir: @DIR@', 'etc/salt/minion_id': '\ufeffweb1\r\n' }))).toBe('web1');
  });

  test('is kept once it has been discovered', async () => {
    const folder = folderWith({ minion: 'root_dir: @DIR@\nminion_id_lowercase: True\nminion_id_remove_domain: True' });
    const id = await idOf(folder);
    expect(id).toMatch(/^[^A-Z.]+$/);
    expect(readFileSync(join(folder, 'etc/salt/minion_id'), 'utf8')).toBe(id);
  });

  test('is the first dotted name in the hosts file', () => {
    const hosts = '127.0.0.1 localhost\n# 10.0.0.1 old.example.com web1\n10.0.0.2\tweb1 web1.example.com # ours\n';
    expect(nameInHosts(hosts, 'web1')).toBe('web1.example.com');
    expect(nameInHosts(hosts, 'web2')).toBeUndefined();
  });
});

test.each([
  ['key_type', 'rsa', 'mldsa87'],
  ['symmetric_algorithm', 'aes-192-cbc-hmac-sha256', 'aes-256-gcm-sha384'],
  ['encryption_algorithm', 'OAEP-SHA1', 'MLKEM1024-HKDF-SHA384'],
  ['signing_algorithm', 'PKCS1v15-SHA1', 'MLDSA87-NONE'],
])('a stronger %s than ours is refused, not passed over', async (name, ours, stronger) => {
  expect((await load('minion', { minion: `${name}: ${ours}` })).warnings).toEqual([]);
  await expect(load('minion', { minion: `${name}: ${stronger}` })).rejects.toThrow(`The option '${name}'`);
});

test.each(['minion', 'master'])("a %s's own key_type is kept, unless it comes with Salt's algorithm", async (role) => {
  const { opts, warnings } = await load(role, { [role]: 'key_type: ed25519\nsymmetric_algorithm: AES256' });
  expect([opts.data.get('key_type'), warnings]).toEqual(['ed25519', []]);
  // A default would hide a grain or pillar value of that name from config.get.
  expect((await load(role, { [role]: '' })).opts.data.has('key_type')).toBe(false);
  const forSalt = 'key_type: ed25519\nsigning_algorithm: ED25519-NONE';
  await expect(load(role, { [role]: forSalt })).rejects.toThrow("The option 'signing_algorithm'");
});

test.each([
  ['minion', 'pub_ret: False', 'salt-call', false],
  ['minion', 'pub_ret: False', 'daemon', true],
  ['minion', 'transport: ws\nssl: {a: b}\nlocal: True', 'salt-call', false],
  ['minion', 'ssl: {a: b}', 'salt-call', true],
  ['minion', 'sudo_user: salt\nlocal: True', 'salt-call', true],
  ['master', 'require_minion_sign_messages: True', 'salt-run', false],
  ['master', 'decrypt_pillar: [a]', 'salt-run', true],
  ['master', 'decrypt_pillar: [a]\next_pillar: [{mongo: {}}]\nkey_pass: a', 'client', false],
  ['master', 'decrypt_pillar: [a]', 'salt-key', false],
  ['master', 'key_pass: a', 'salt-key', true],
] as const)('whether a %s config with %j stops a %s is %s', async (role, text, program, stops) => {
  const loading = loadConfig(role, folderWith({ [role]: text }), dict({ id: 'node' }), { program });
  if (stops) await expect(loading).rejects.toThrow('not supported');
  else expect((await loading).warnings[0]).toContain('the daemon would not start');
});
