import { type ChildProcess, spawn } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { Fleet, freePort, type Node, OUR_TOOLS, saltTools, until } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';

const INSTALLED = join(homedir(), '.cache/salt-reference');
const SALTEXT = join(INSTALLED, 'saltext-vault');
const ROOT_TOKEN = 'root-token';
const POLICIES = {
  'saltstack/minions': 'path "secret/data/shared" { capabilities = ["read"] }',
  'saltstack/web1': 'path "secret/data/minions/web1*" { capabilities = ["read"] }',
  role_web: 'path "secret/data/roles/*" { capabilities = ["read"] }',
  updater: 'path "secret/data/updated" { capabilities = ["read", "update"] }',
};
const SECRETS = {
  shared: { word: 'common', port: 80 },
  'minions/web1': { own: 'one', nested: { a: 1 } },
  'minions/web2': { own: 'two' },
  'roles/web': { nested: { b: 2 } },
  updated: { a: 1 },
};

const servers: ChildProcess[] = [];
let url = '';

async function startVault(...flags: string[]) {
  const [own, port] = [join(INSTALLED, 'vault/bin/vault'), await freePort()];
  const dev = ['-dev-no-store-token', `-dev-root-token-id=${ROOT_TOKEN}`, `-dev-listen-address=127.0.0.1:${port}`];
  const server = spawn(existsSync(own) ? own : 'vault', ['server', ...flags, ...dev], {
    stdio: ['ignore', 'pipe', 'ignore'],
  });
  servers.push(server);
  let output = '';
  server.stdout.on('data', (text) => {
    output += text;
  });
  await until(() => output.includes('Root Token'));
  return `127.0.0.1:${port}`;
}

async function api(path: string, body?: object) {
  const method = body ? 'POST' : 'GET';
  const response = await fetch(`${url}/v1/${path}`, {
    method,
    headers: { 'x-vault-token': ROOT_TOKEN },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(text);
  return text && JSON.parse(text);
}

/** A new store of version 2 refuses requests for a moment. */
const untilWritten = (path: string, body: object) => until(() => api(path, body).catch(() => false));
const vaultConfig = (more = {}) => ({ server: { url }, auth: { token: ROOT_TOKEN }, ...more });

async function call(node: Node, ...args: string[]) {
  return (await node.json('salt-call', ...args)).local;
}

describe.skipIf(!existsSync(SALTEXT))('Vault, from scripts/install-vault', { timeout: 300_000 }, () => {
  beforeAll(async () => {
    vi.stubEnv('PYTHONPATH', SALTEXT);
    url = `http://${await startVault('-dev')}`;
    for (const [name, policy] of Object.entries(POLICIES)) await api(`sys/policy/${name}`, { policy });
    for (const [path, data] of Object.entries(SECRETS)) await untilWritten(`secret/data/${path}`, { data });
  });

  afterAll(() => {
    vi.unstubAllEnvs();
    for (const server of servers) server.kill('SIGKILL');
  });

  test.each(['1', '2'])(
    "the functions and sdb give saltext.vault's results in a store of version %s",
    async (version) => {
      const calls = [
        "vault.write_secret(m ~ '/a', x=1, y={'z': 1.5, 'w': 'é'})",
        "vault.write_raw(m ~ '/d/b c', {'k': 'v'})",
        "vault.patch_secret(m ~ '/a', y={'z': none}, n=2)",
        "vault.patch_raw(m ~ '/a', {'r': [1]})",
        "vault.patch_secret(m ~ '/absent', n=2)",
        "vault.read_secret(m ~ '/a')",
        "vault.read_secret(m ~ '/d/b c', 'k')",
        "vault.read_secret(m ~ '/data/a', default='none')",
        "vault.read_secret(m ~ '/a', metadata=true)",
        "vault.read_secret(m ~ '/a', version=1, default='none')",
        "vault.read_secret(m ~ '/a', 'absent', default=none)",
        'vault.list_secrets(m)',
        "vault.list_secrets(m ~ '/d', keys_only=true)",
        "vault.list_secrets(m ~ '/absent', default=[])",
        "sdb.get('sdb://whole/' ~ m ~ '/a/x')",
        "sdb.get('sdb://whole/' ~ m ~ '/a?y')",
        "sdb.get('sdb://whole/' ~ m ~ '/a')",
        "sdb.get('sdb://whole/' ~ m ~ '/d/b c')",
        "sdb.get('sdb://whole/' ~ m ~ '/a/absent')",
        "sdb.get('sdb://whole/' ~ m ~ '/absent/x')",
        "sdb.set('sdb://patching/' ~ m ~ '/s/one', 1)",
        "sdb.get_or_set_hash('sdb://patching/' ~ m ~ '/s/two', 2, 'z')",
        "vault.read_secret(m ~ '/s')",
        "sdb.set('sdb://whole/' ~ m ~ '/s/three', 3)",
        "vault.read_secret(m ~ '/s')",
        "vault.delete_secret(m ~ '/a', 1)",
        "vault.destroy_secret(m ~ '/s')",
        "vault.read_secret_meta(m ~ '/s')",
        "vault.delete_secret(m ~ '/a')",
        "vault.read_secret_meta(m ~ '/a')",
        "vault.delete_secret(m ~ '/a', all_versions=true)",
        "vault.read_secret(m ~ '/a', version=2, default='none')",
        "vault.wipe_secret(m ~ '/d/b c')",
        'vault.clear_cache()',
        'vault.list_secrets(m, default=[])',
        "vault.query('GET', 'auth/token/lookup-self').data.policies",
        "vault.query('POST', 'sys/policy/unused', {'policy': '# empty'})",
      ];
      const lines = calls.map((text, at) => `"${at} ${text.split('(')[0]}": {{ salt.${text} | json }}`);
      const fleet = Fleet.forTest({ states: { 'calls.sls': `{% set m = opts.mount %}\n${lines.join('\n')}` } });
      const results = async (name: string, tools: string) => {
        const mount = name + version;
        await api(`sys/mounts/${mount}`, { type: 'kv', options: { version } });
        if (version === '2') await until(() => api(`${mount}/config`).catch(() => false));
        const profiles = { whole: { driver: 'vault' }, patching: { driver: 'vault', patch: true } };
        const node = fleet.masterless(name, { mount, vault: vaultConfig(), ...profiles }, { tools });
        const text = JSON.stringify(await call(node, 'slsutil.renderer', 'salt://calls.sls'));
        return JSON.parse(
          text
            .replace(/\d{4}-\d\d-\d\dT[\d:.]+Z/g, 'TIME')
            .replace(/"(accessor|client_id|entity_id)":"[^"]*"/g, '"$1":""'),
        );
      };
      const [ours, salts] = [await results('ours', OUR_TOOLS), await results('salts', saltTools())];
      expect(ours['5 vault.read_secret']).toEqual({ x: 1, y: { w: 'é' }, n: 2, r: [1] });
      expect(ours).toEqual(salts);
    },
  );

  const TREES = {
    pillar: {
      'top.sls': "base: {'*': [roles, inline]}",
      'roles.sls': 'roles: [web, absent]',
      'inline.sls': "inline: {{ salt['vault.read_secret']('secret/shared', 'port') }}",
    },
    states: {
      'reads.sls': `
        own: {{ salt['vault.read_secret']('secret/minions/web1', 'own') }}
        other: {{ salt['vault.read_secret']('secret/minions/web2', 'own', default='refused') }}
        role: {{ salt['sdb.get']('sdb://secrets/secret/roles/web/nested') | json }}
        token: {{ salt['vault.query']('GET', 'auth/token/lookup-self').data.policies | json }}
        pillar: {{ [pillar.own, pillar.inline, pillar.by_role.nested.b, pillar.nested.a] | json }}`,
    },
  };
  const READS = {
    own: 'one',
    other: 'refused',
    role: { b: 2 },
    token: ['default', 'role_absent', 'role_web', 'saltstack/minions', 'saltstack/web1'],
    pillar: ['one', 80, 2, 1],
  };
  const masterConfig = (more = {}) => ({
    vault: vaultConfig({
      policies: { assign: ['saltstack/minions', 'saltstack/{minion}', 'role_{pillar[roles]}'] },
      ...more,
    }),
    peer_run: { '.*': ['vault.get_config', 'vault.generate_new_token'] },
    ext_pillar: [
      { vault: 'secret/minions/{minion}' },
      { vault: { conf: 'path=secret/roles/{pillar[roles]}', nesting_key: 'by_role' } },
    ],
  });

  test.each([
    ['our', 'our', {}],
    ['our', "Salt's", {}],
    ['our', "Salt's", { issue: { wrap: false, token: { params: { num_uses: 2 } } } }],
    // saltext.vault would keep the policies that it chose before the minion had a pillar.
    ["Salt's", 'our', { policies: { assign: READS.token.slice(1) } }],
  ])('%s master gives %s minion a token with its own policies, given %j', async (masterKind, minionKind, more) => {
    const [masterTools, tools] = [masterKind, minionKind].map((kind) => (kind === 'our' ? OUR_TOOLS : saltTools()));
    const fleet = Fleet.forTest(TREES);
    const master = await (await fleet.master(masterConfig(more), { tools: masterTools })).start();
    const minion = fleet.minion(master, 'web1', { secrets: { driver: 'vault' } }, { tools });
    expect(await call(minion, 'slsutil.renderer', 'salt://reads.sls')).toEqual(READS);
  });

  test('a token goes only to its own minion and is not stored, and a refusal fails only that pillar', async () => {
    const fleet = Fleet.forTest(TREES);
    const config = { ...masterConfig({ issue: { wrap: false } }), peer_run: { 'web.*': ['vault.generate_token'] } };
    const { master, minions } = await fleet.running(['web1', 'web2'], config);
    expect(await master.json('salt', 'web1', 'vault.read_secret', 'secret/minions/web1', 'own')).toEqual({
      web1: 'one',
    });
    expect(await master.json('salt-run', 'vault.show_policies', 'web1')).toEqual([
      'saltstack/minions',
      'saltstack/web1',
      'role_web',
      'role_absent',
    ]);
    const ask = (id: string) => call(minions[1], 'publish.runner', 'vault.generate_token', `arg=[${id}, copied]`);
    expect(await ask('web1')).toEqual({ error: expect.stringContaining('Only the minion web1') });
    const { token } = await ask('web2');
    expect((await api('auth/token/lookup', { token })).data).toMatchObject({
      num_uses: 1,
      meta: { 'saltstack-minion': 'web2' },
    });
    const jobs = Object.keys(await master.json('salt-run', 'jobs.list_jobs', 'search_function=runner.vault.*'));
    expect(JSON.stringify(await master.json('salt-run', 'jobs.lookup_jid', jobs.sort().at(-1) ?? ''))).toContain(
      'is not kept',
    );
    const pillars = await master.json('salt', '*', 'pillar.items');
    expect([pillars.web1._errors, pillars.web2._errors]).toEqual([
      undefined,
      [expect.stringContaining('Failed to load ext_pillar vault')],
    ]);
    expect(master.logs()).toContain('secret/minions/web2: VaultPermissionDeniedError');
    expect(master.logs()).not.toMatch(/hvs\.|root-token/);
    const outsider = await fleet.minion(master, 'db1').run('salt-call', 'vault.read_secret', 'secret/shared');
    expect(outsider).toMatchObject({
      status: 1,
      stderr: expect.stringContaining("'peer_run' must allow vault.get_config"),
    });
  });

  test("a master with no policy for a minion makes no token, which would have the master's own", async () => {
    const fleet = Fleet.forTest();
    const vault = vaultConfig({ policies: ['{pillar[absent]}', ''] });
    const master = await fleet.master({
      vault,
      ext_pillar: [{ vault: 'path=secret/shared' }],
      pillar_safe_render_error: false,
    });
    await master.start();
    expect(await master.json('salt-run', 'pillar.show_pillar', 'web1')).toEqual({
      _errors: [expect.stringContaining('No policies matched minion')],
    });
  });

  test('an AppRole from the environment signs in, also for a value of the config, and patches without that capability', async () => {
    await api('sys/auth/approle', { type: 'approle' });
    await api('auth/approle/role/node', { token_policies: ['saltstack/minions', 'updater'], token_num_uses: 2 });
    vi.stubEnv('VAULT_TEST_SECRET_ID', (await api('auth/approle/role/node/secret-id', {})).data.secret_id);
    const { role_id } = (await api('auth/approle/role/node/role-id')).data;
    const vault = { url, auth: { method: 'approle', role_id, secret_id: 'sdb://osenv/VAULT_TEST_SECRET_ID' } };
    const config = {
      loop_interval: 'sdb://secrets/secret/shared/port',
      secrets: { driver: 'vault' },
      vault,
      osenv: { driver: 'env' },
    };
    const { ctx, call } = await masterless({ config });
    expect(ctx.opts.data.get('loop_interval')).toBe(80);
    expect(await call('vault.patch_secret', ['secret/updated'], { b: 2 })).toMatchObject({ version: 2 });
    expect(await call('vault.read_secret', ['secret/updated'])).toEqual({ a: 1, b: 2 });
  });

  test('a token that is about to expire is renewed', async () => {
    const token = (await api('auth/token/create', { ttl: '10m', policies: ['saltstack/minions'] })).auth.client_token;
    const auth = { token, token_lifecycle: { minimum_ttl: '1h', renew_increment: '5h' } };
    await (await masterless({ config: { vault: vaultConfig({ auth }) } })).call('vault.read_secret', ['secret/shared']);
    expect((await api('auth/token/lookup', { token })).data.ttl).toBeGreaterThan(3600);
  });

  test('each failure says why, and fails a pillar', async () => {
    const closed = { server: { url: `http://127.0.0.1:${await freePort()}` }, client: { max_retries: 1 } };
    for (const [more, path, reason] of [
      [closed, 'secret/shared', 'ECONNREFUSED'],
      [{ auth: { token: 'wrong' } }, 'secret/shared', 'Configured token cannot be verified'],
      [{ auth: {} }, 'secret/shared', 'auth:token is required'],
      [{ auth: { method: 'wrapped_token' } }, 'secret/shared', "'wrapped_token' is not supported"],
      [{}, 'unmounted/shared', 'VaultPermissionDeniedError'],
      [{}, 'secret/../sys/policy', "may not hold '.' or '..'"],
    ] as const) {
      const { ctx, call } = await masterless({ config: { vault: vaultConfig(more), ext_pillar: [{ vault: path }] } });
      await expect(call('vault.read_secret', [path])).rejects.toThrow(reason);
      expect(ctx.pillar.get('_errors')).toEqual([expect.stringContaining(reason)]);
    }
  });

  test("Vault's certificate is checked against a file or the text of an authority", async () => {
    const folder = tempFolder();
    const secure = `https://${await startVault('-dev-tls', `-dev-tls-cert-dir=${folder}`)}`;
    const authority = join(folder, 'vault-ca.pem');
    const query = async (verify?: string | boolean) => {
      const vault = vaultConfig({ server: { url: secure, verify }, client: { max_retries: 0 } });
      return (await masterless({ config: { vault } })).call('vault.query', ['GET', 'sys/seal-status']);
    };
    for (const verify of [authority, readFileSync(authority, 'utf8'), false])
      expect(await query(verify)).toMatchObject({ sealed: false });
    await expect(query()).rejects.toThrow('certificate');
  });
});
