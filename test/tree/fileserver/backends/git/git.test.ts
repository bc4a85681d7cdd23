import { execFile, spawnSync } from 'node:child_process';
import { chmodSync, readdirSync, readFileSync, renameSync, statSync } from 'node:fs';
import { createServer, type RequestListener } from 'node:http';
import { createServer as createTlsServer } from 'node:https';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { afterAll, afterEach, describe, expect, onTestFinished, test, vi } from 'vitest';
import { connectToMaster } from '../../../../../src/client/connect.js';
import { loadConfig } from '../../../../../src/config/load.js';
import { Lock } from '../../../../../src/core/lock.js';
import { silentLogger } from '../../../../../src/core/logger.js';
import { Memo } from '../../../../../src/plugin/context.js';
import { compilePillarFor, runnerContext } from '../../../../../src/runtime/local.js';
import { runMasterCall } from '../../../../../src/runtime/run-function.js';
import { applyPlugins, checkNamedPlugins } from '../../../../../src/tree/config-plugins.js';
import { mirrorOf, mirrorsFolder } from '../../../../../src/tree/fileserver/backends/git/mirror.js';
import { fileRemotes } from '../../../../../src/tree/fileserver/backends/git/remotes.js';
import { localFileClient } from '../../../../../src/tree/fileserver/local-client.js';
import { openFileServer } from '../../../../../src/tree/fileserver/server.js';
import { Dict } from '../../../../../src/value/value.js';
import { Fleet } from '../../../../support/fleet.js';
import { makeFolder, removeFolder, tempFolder, writeTree } from '../../../../support/folders.js';
import { masterless } from '../../../../support/masterless.js';
import { toPlain } from '../../../../support/values.js';
import { repositoryAt } from './repository.js';
import { SURVEY, scenarios } from './scenarios.js';

afterEach(() => void vi.unstubAllEnvs());

/** A master's view of files and pillar, in this process. */
async function masterWith(config: object, trees = {}) {
  const { configDir } = await Fleet.forTest(trees).master({ ...config });
  const { opts } = await loadConfig('master', configDir, undefined, { applyPlugins });
  const errors: string[] = [];
  const log = { ...silentLogger, error: (line: string) => void errors.push(line) };
  const host = { opts, log, signal: new AbortController().signal, caches: new Memo() };
  const files = localFileClient(openFileServer(host));
  const mirror = () => mirrorOf(host, fileRemotes(opts)[0].origin);
  return {
    host,
    errors,
    files,
    mirror,
    update: () => mirror().update(host),
    read: async (path: string, saltenv = 'base') => (await files.read(saltenv, path))?.toString(),
    pillar: async (id = 'web1', pillarenv: string | null = null) =>
      toPlain(await compilePillarFor(host, id, { grains: new Dict(), saltenv: null, pillarenv })),
  };
}

const gitfs = (remote: unknown) => ({ fileserver_backend: ['gitfs'], gitfs_remotes: [remote] });

function repositoryWith(files: Record<string, string>, links = {}) {
  const repository = repositoryAt(join(tempFolder(), 'origin'));
  repository.commit(files, links);
  return repository;
}

/** Git's plain HTTP protocol, for one user. */
function serveTo(login: string, repository: string, ...[request, response]: Parameters<RequestListener>) {
  if (request.headers.authorization !== `Basic ${btoa(login)}`) {
    return response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
  }
  const path = join(repository, '.git', request.url?.replace(/\?.*/, '') ?? '');
  return statSync(path, { throwIfNoEntry: false }) ? response.end(readFileSync(path)) : response.writeHead(404).end();
}

async function listen(handler: RequestListener, tls?: object) {
  const server = tls ? createTlsServer(tls, handler) : createServer(handler);
  onTestFinished(() => void server.close().closeAllConnections());
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  return `127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe('as Salt 3008 answers', () => {
  const folder = makeFolder();
  afterAll(() => removeFolder(folder));
  const recorded = JSON.parse(readFileSync(new URL('../../../../fixtures/git/salt.json', import.meta.url), 'utf8'));
  // Salt serves the links of a fallback without listing them, which is not copied.
  for (const env of ['qa', 'master']) recorded.fallback.files[env].links = ['sub/link'];

  test.each(Object.entries(scenarios(folder)))('%s', async (name, config) => {
    const { call } = await masterless({ config: { ...config, cachedir: join(folder, 'cache') } });
    const answer = await call('slsutil.renderer', [], { string: SURVEY, default_renderer: 'jinja' });
    expect(JSON.parse(String(answer))).toEqual(recorded[name]);
  });
});

describe('gitfs', () => {
  test('serves modes and exact bytes, and follows links only within the repository', async () => {
    const secret = join(tempFolder({ secret: 'key' }), 'secret');
    const links = { in: 'd/run.sh', dir: 'd', out: secret, up: `${'../'.repeat(12)}${secret}`, loop: 'loop', top: '/' };
    const repository = repositoryWith({ 'd/run.sh': '$Id$\n', '.gitattributes': '* eol=crlf ident' }, links);
    const { update, files, read } = await masterWith(gitfs(repository.url));
    await update();
    expect([await read('in'), await read('dir/run.sh')]).toEqual(['$Id$\n', '$Id$\n']);
    expect((await files.stat('base', 'in'))?.mode).toBe(0o755);
    for (const path of ['out', 'up', 'loop', `top${secret}`, secret, '../refs'])
      expect(await read(path)).toBeUndefined();
    expect(await files.files('base')).toEqual(['.gitattributes', 'd/run.sh', 'in']);
  });

  test('keeps environments apart, and takes none as a path or option (CVE-2023-20898, CVE-2025-22240)', async () => {
    const repository = repositoryWith({ 'pub/f': 'base', private: 'no' });
    for (const name of ['a/b', 'a_b']) repository.branch(name, { 'pub/f': name });
    const { update, read, files, mirror } = await masterWith({ ...gitfs(repository.url), gitfs_root: 'pub' });
    await update();
    const envs = ['a/b', 'a_b', 'base', repository.git('rev-parse', '--short=9', 'a_b')];
    expect(await Promise.all(envs.map((env) => read('f', env)))).toEqual(['a/b', 'a_b', 'base', 'a_b']);
    const before = readdirSync(mirror().folder, { recursive: true });
    for (const env of ['..', '../../repository', '/', '--help', 'master~0', 'master:pub', '', 'abcdef012']) {
      expect([await read('f', env), await files.files(env)]).toEqual([undefined, []]);
    }
    expect(await read('../private')).toBeUndefined();
    expect(readdirSync(mirror().folder, { recursive: true })).toEqual(before);
    expect(statSync(mirror().folder).mode & 0o777).toBe(0o700);
  });

  test('follows changes, fetches one at a time, survives a killed fetch, and removes old files', async () => {
    const repository = repositoryWith({ f: 'v0' });
    repository.git('branch', 'gone');
    const { update, read, files, mirror } = await masterWith(gitfs(repository.url));
    vi.stubEnv('GIT_OBJECT_DIRECTORY', join(repository.path, 'as in a hook'));
    expect((await Promise.all([update(), update()])).sort()).toEqual(['changed', 'unchanged']);
    writeTree(mirror().folder, { 'repository/refs/remotes/origin/master.lock': '' });
    const lock = new Lock(join(mirror().folder, 'lock'));
    lock.transfer(lock.draw({}), spawnSync('true').pid);
    repository.git('branch', '-D', 'gone');
    for (const version of [1, 2, 3]) {
      repository.commit({ f: `v${version}` });
      expect(await read('f')).toBe(`v${version - 1}`);
      expect(await update()).toBe('changed');
    }
    expect([await read('f'), await files.envs()]).toEqual(['v3', ['base']]);
    expect(readdirSync(join(mirror().folder, 'files'))).toHaveLength(2);
  });

  test('logs in over HTTP, and shows the password to no argument list, file or log', async () => {
    const repository = repositoryWith({ f: 'private' });
    repository.git('update-server-info');
    const password = `s3cret $(x) "'@:`;
    let commandLines = '';
    const host = await listen(async (request, response) => {
      commandLines += (await promisify(execFile)('ps', ['-eww', '-o', 'args'])).stdout;
      serveTo(`ann:${password}`, repository.path, request, response);
    });
    const login = [{ user: 'ann' }, { password }, { insecure_auth: true }];
    for (const remote of [{ [`http://${host}/`]: login }, `http://ann:${encodeURIComponent(password)}@${host}/`]) {
      const { update, read, mirror } = await masterWith(gitfs(remote));
      expect([await update(), await read('f')]).toEqual(['changed', 'private']);
      expect(readFileSync(join(mirror().folder, 'repository/config'), 'utf8')).not.toContain('s3cret');
    }
    const { update, errors } = await masterWith(gitfs(`http://ann:s3cret-wrong@${host}/`));
    expect(await update()).toBe('failed');
    expect(errors.join()).toMatch(/There is no copy to serve.*Authentication failed/);
    expect(commandLines).toContain(`http://${host}/`);
    expect(errors.join() + commandLines).not.toContain('s3cret');
  });

  test("checks an HTTPS server's certificate before it logs in, unless ssl_verify is off", async () => {
    const [repository, folder] = [repositoryWith({ f: 'sealed' }), tempFolder()];
    repository.git('update-server-info');
    await (await masterless()).call('tls.create_self_signed_cert', [], { CN: '127.0.0.1', cacert_path: folder });
    const [crt, key] = ['crt', 'key'].map((ending) => join(folder, `tls/certs/127.0.0.1.${ending}`));
    let requests = 0;
    const host = await listen(
      (request, response) => {
        requests++;
        serveTo('ann:s3cret', repository.path, request, response);
      },
      { cert: readFileSync(crt), key: readFileSync(key) },
    );
    const remote = (...more: object[]) =>
      masterWith(gitfs({ [`https://${host}/`]: [{ user: 'ann' }, { password: 's3cret' }, ...more] }));
    vi.stubEnv('GIT_SSL_NO_VERIFY', '1');
    const [strict, lax] = [await remote(), await remote({ ssl_verify: false })];
    expect([await strict.update(), requests]).toEqual(['failed', 0]);
    expect(strict.errors.join()).toMatch(/certificate/i);
    expect([await lax.update(), await lax.read('f')]).toEqual(['changed', 'sealed']);
    vi.stubEnv('GIT_SSL_CAINFO', crt);
    expect([await strict.update(), await strict.read('f')]).toEqual(['changed', 'sealed']);
  });

  test('clear_cache replaces a damaged copy but keeps that of a remote that is down, and clear_lock spares a live lock', async () => {
    const repository = repositoryWith({ f: 'v0' });
    const { host, update, read, mirror } = await masterWith(gitfs(repository.url));
    const run = async (fun: string, ...arg: string[]) => {
      const { value, retcode } = await runMasterCall(await runnerContext(host), { client: 'runner', fun, arg });
      return [toPlain(value), retcode];
    };
    await update();
    removeFolder(join(mirror().folder, 'repository/objects'));
    expect(await update()).toBe('failed');
    expect(await run('fileserver.clear_cache')).toEqual([{ cleared: [expect.stringContaining(repository.url)] }, 0]);
    renameSync(repository.path, `${repository.path}.down`);
    expect(await run('fileserver.clear_cache')).toEqual([{ errors: [expect.stringContaining('was kept')] }, 1]);
    expect(await read('f')).toBe('v0');
    const lock = new Lock(join(mirror().folder, 'lock'));
    const ticket = lock.draw({});
    expect(await run('fileserver.clear_lock')).toEqual(['No locks were removed', 0]);
    lock.transfer(ticket, spawnSync('true').pid);
    expect(await run('cache.clear_git_lock', 'gitfs')).toEqual([{ cleared: [expect.stringContaining('Removed')] }, 0]);
    renameSync(`${repository.path}.down`, repository.path);
    repository.commit({ f: 'v1' });
    expect(await run('fileserver.lock', 'backend=-roots')).toEqual([{ locked: [expect.stringContaining('Set')] }, 0]);
    expect([await run('fileserver.update'), await read('f')]).toEqual([[false, 1], 'v0']);
    await run('fileserver.clear_lock', 'remote=file://*');
    expect([await run('fileserver.update', 'backend=roots,git'), await read('f')]).toEqual([[true, 0], 'v1']);
  });

  test('a depth leaves older commits out, and still follows changes', async () => {
    const repository = repositoryWith({ f: 'v0' });
    const first = repository.git('rev-parse', 'HEAD');
    repository.commit({ f: 'v1' });
    const { update, read } = await masterWith(gitfs({ [repository.url]: [{ depth: 1 }] }));
    expect([await update(), await read('f'), await read('f', first)]).toEqual(['changed', 'v1', undefined]);
    repository.commit({ f: 'v2' });
    expect([await update(), await read('f')]).toEqual(['changed', 'v2']);
  });

  test('hands ssh the key and its passphrase', async () => {
    const repository = repositoryWith({ f: 'by ssh' });
    const ssh = `#!/bin/sh
      [ "$2" = "/keys/it's mine" ] && [ "$("$SSH_ASKPASS" 'Enter passphrase')" = 'open $esame' ] || exit 9
      for last; do :; done; exec sh -c "$last"`;
    const bin = tempFolder({ ssh });
    chmodSync(join(bin, 'ssh'), 0o755);
    vi.stubEnv('PATH', `${bin}:${process.env.PATH}`);
    const settings = [{ privkey: "/keys/it's mine" }, { passphrase: 'open $esame' }];
    const { update, read } = await masterWith(gitfs({ [`git@127.0.0.1:${repository.path}`]: settings }));
    expect([await update(), await read('f')]).toEqual(['changed', 'by ssh']);
  });

  test.each([
    ['--upload-pack=true', 'is not a path'],
    ['ext::true', 'is not a path'],
    [{ 'http://127.0.0.1/r': [{ user: 'a' }, { password: 's3cret' }] }, "set 'insecure_auth'"],
    [{ 'https://a:s3cret@127.0.0.1/r': [{ mountpont: 'x' }] }, /<redacted>@127.* 'mountpont' is not supported/],
    [{ '/r': [{ ref_types: ['twig'] }] }, "not 'twig'"],
    [{ '/r': [{ ssl_verify: 'maybe' }] }, "'ssl_verify' must be True or False"],
    [{ '/r': 'root' }, 'must be a list'],
  ])('refuses the remote %j', async (remote, fault) => {
    const { mirror } = await masterWith(gitfs(remote));
    expect(mirror).toThrow(fault);
  });

  test('another backend stops the master and is named', async () => {
    await expect(masterWith({ fileserver_backend: ['roots', 's3fs'] })).rejects.toThrow("names 's3fs'");
  });
});

describe('ext_pillar', () => {
  const pillar = { 'top.sls': "base: {'*': [a]}", 'a.sls': "who: roots\nsaw: {{ pillar.get('who', 'nothing') }}" };
  const ext_pillar = [{ cmd_yaml: 'echo who: command' }];

  test.each([
    [{}, { who: 'command', saw: 'nothing' }],
    [{ ext_pillar_first: true }, { who: 'roots', saw: 'command' }],
    [{ exclude_ext_pillar: ['cmd_yaml'] }, { who: 'roots', saw: 'nothing' }],
  ])('merges in order with %j', async (config, expected) => {
    expect(await (await masterWith({ ext_pillar, ...config }, { pillar })).pillar()).toEqual(expected);
  });

  test.each([
    [{ cmd_yaml: 'echo s3cret >&2; exit 3' }, 'status 3: s3cret'],
    [{ cmd_yaml: 'echo just words' }, 'not a mapping'],
    [{ cmd_json: 'echo {s3cret' }, "the command's output"],
    [{ cmd_json: '/no/such/program' }, 'not installed'],
    [{ git: ['master /no/such/repository'] }, 'never been fetched'],
  ])('%j is a pillar error whose detail stays on the master', async (source, detail) => {
    const master = await masterWith({ ext_pillar: [source] });
    const summary = `Failed to load ext_pillar ${Object.keys(source)}. Please see master log for details.`;
    expect(await master.pillar()).toEqual({ _errors: [summary] });
    expect(master.errors.join()).toContain(detail);
  });

  test("a minion's ID is never shell text or an option (CVE-2025-22237)", async () => {
    const inline = await masterWith({ ext_pillar: [{ cmd_yaml: 'echo id: %s' }] });
    const byVariable = await masterWith({
      ext_pillar: [{ cmd_yaml: `printf 'id: |-\\n  '; printenv SALT_MINION_ID` }],
    });
    for (const id of ['a;echo b: c', '$(echo x)', '-n', "it's", 'a b']) {
      expect(await inline.pillar(id)).toEqual({ _errors: [expect.stringContaining('cmd_yaml')] });
      expect(await byVariable.pillar(id)).toEqual({ id });
    }
    expect(await inline.pillar('wéb-1.example.com')).toEqual({ id: 'wéb-1.example.com' });
  });

  test('a minion cannot name a commit as its pillar environment, and a missing branch is an error', async () => {
    const repository = repositoryWith({ 'top.sls': "{{ saltenv | tojson }}: {'*': [a]}", 'a.sls': 'old: secret' });
    const master = await masterWith({ ...gitfs(repository.url), ext_pillar: [{ git: [`__env__ ${repository.url}`] }] });
    await master.update();
    expect(await master.pillar()).toEqual({ old: 'secret' });
    expect(await master.pillar('web1', repository.git('rev-parse', 'HEAD'))).toEqual({});
    const { ctx } = await masterless({ config: { ext_pillar: [{ git: [`typo ${repository.url}`] }] } });
    expect(ctx.pillar.get('_errors')).toEqual([expect.stringContaining("has no branch or tag 'typo'")]);
  });

  test('cmd_yamlex stops the master and is named', async () => {
    const { host } = await masterWith({ ext_pillar: [{ cmd_yamlex: 'true' }], salt_fallback: false });
    await expect(checkNamedPlugins(host)).rejects.toThrow("The external pillar 'cmd_yamlex'");
  });
});

test('a master follows its remote, and serves the last good copy across a restart', { timeout: 120_000 }, async () => {
  const fleet = Fleet.forTest({ states: { shared: 'roots' } });
  const repository = repositoryWith({ shared: 'git', f: 'one', 'top.sls': "base: {'*': [p]}", 'p.sls': 'n: 1' });
  const master = await fleet.master({
    fileserver_backend: ['roots', 'gitfs'],
    gitfs_remotes: [repository.url],
    ext_pillar: [{ git: [`master ${repository.url}`] }],
    fileserver_events: true,
  });
  const copies = mirrorsFolder((await loadConfig('master', master.configDir)).opts);
  writeTree(copies, { 'of a remote that is no longer used/refs': '' });
  await master.start();
  const minion = fleet.minion(master, 'web1');
  const template = "{{ salt.cp.get_file_str('salt://shared') }} {{ salt.cp.get_file_str('salt://f') }} {{ pillar.n }}";
  const seen = async () =>
    (await minion.json('salt-call', 'slsutil.renderer', `string=. ${template}`, 'default_renderer=jinja')).local;
  expect(await seen()).toBe('. roots one 1');
  expect(readdirSync(copies)).toHaveLength(1);

  repository.commit({ f: 'two', 'p.sls': 'n: 2' });
  expect(await master.json('salt-run', 'git_pillar.update')).toEqual({ [`master ${repository.url}`]: true });
  expect(await master.json('salt-run', 'fileserver.update')).toBe(true);
  expect(await seen()).toBe('. roots two 2');

  await master.kill('SIGTERM');
  renameSync(repository.path, `${repository.path}.down`);
  master.configure({ gitfs_update_interval: 1 });
  await master.start();
  expect(await seen()).toBe('. roots two 2');
  await expect.poll(() => master.logs(), { timeout: 20_000 }).toContain('The last good copy stays in service');
  expect(await master.run('salt-run', 'fileserver.update')).toMatchObject({ status: 1 });

  const client = await connectToMaster((await loadConfig('master', master.configDir)).opts);
  const updates = await client.follow('salt/fileserver/gitfs/update', new AbortController().signal);
  repositoryAt(`${repository.path}.down`).commit({ f: 'three' });
  renameSync(`${repository.path}.down`, repository.path);
  for await (const { data } of updates) if (data.get('changed')) break;
  expect(await seen()).toBe('. roots three 2');
});
