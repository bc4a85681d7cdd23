import { existsSync, mkdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { AuditLog } from '../../src/client/audit.js';
import { loadConfig } from '../../src/config/load.js';
import { silentLogger } from '../../src/core/logger.js';
import { auditedCall } from '../../src/master/jobs/audited-calls.js';
import { toWireArgs } from '../../src/plugin/wire-args.js';
import { dumpJson, parseJson } from '../../src/value/json.js';
import { dict } from '../../src/value/value.js';
import { credentials, openApi } from '../api/support.js';
import { auditEntries, Fleet, until } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';

const ANN = process.getuid?.() === 0 ? { user: 'sudo_ann' } : { user: userInfo().username, sudoer: 'ann' };

test('keys, jobs, runners and refusals are recorded with their user, whether or not the master runs', async () => {
  const fleet = Fleet.forTest();
  const master = await fleet.master({ auto_accept: false, publisher_acl_blacklist: { modules: ['cmd.*'] } });
  const asAnn = (tool: string, ...args: string[]) =>
    master.launch(tool, args, { env: { ...process.env, SUDO_USER: 'ann' } }).done;
  await master.start();
  await fleet.minion(master, 'web1').start();
  await until(() => existsSync(join(master.root, 'pki/minions_pre/web1')));
  writeFileSync(join(master.root, 'pki/minions_pre/db1'), readFileSync(join(master.root, 'pki/minions_pre/web1')));
  const fingerprint = (await master.json('salt-key', '-f', 'web1')).minions_pre.web1;
  await asAnn('salt-key', '-y', '-a', 'web1');
  const forged = 'one\n{"event":"forged"}\x1b[2J\x7f';
  const { stdout } = await asAnn('salt', '--async', 'web*', 'test.arg', forged, 'password=hunter2');
  await asAnn('salt', 'web1', 'cmd.run', 'id');
  await asAnn('salt-run', 'salt.cmd', 'saltutil.wheel', 'key.reject', 'db1');
  await master.kill();
  await asAnn('salt-key', '-y', '-d', 'web1');
  await asAnn('salt-run', 'test.arg');

  const path = join(master.root, 'var/log/salt/audit.jsonl');
  expect(auditEntries(master.root)).toMatchObject([
    { version: 1, event: 'key', ...ANN, act: 'accept', id: 'web1', fingerprint, was: 'pending' },
    {
      event: 'job',
      ...ANN,
      jid: /\d{20}/.exec(stdout)?.[0],
      calls: [{ fun: 'test.arg', args: [forged], kwargs: { password: 'REDACTED' } }],
      tgt: 'web*',
      minions: ['web1'],
    },
    { event: 'refusal', ...ANN, reason: expect.stringContaining('cmd.run is in publisher_acl_blacklist') },
    { event: 'runner', ...ANN, calls: [{ fun: 'salt.cmd' }] },
    { event: 'wheel', user: ANN.user, calls: [{ fun: 'key.reject', args: ['db1'] }] },
    { event: 'key', user: ANN.user, act: 'reject', id: 'db1', fingerprint },
    { event: 'key', ...ANN, act: 'delete', id: 'web1', fingerprint, was: 'accepted' },
    { event: 'runner', user: ANN.user, calls: [{ fun: 'test.arg' }] },
  ]);
  expect(readFileSync(path, 'utf8')).toMatch(/^[ -~\n]*$/);
  expect(statSync(path).mode & 0o777).toBe(0o600);
});

test('a key that the master accepts by itself is recorded, and so is one that it then denies', async () => {
  const fleet = Fleet.forTest();
  const master = await (await fleet.master()).start();
  await fleet.minion(master, 'web1').start();
  await expect.poll(() => auditEntries(master.root)).toMatchObject([{ event: 'key', via: 'autosign', id: 'web1' }]);
  await fleet.minion(master, 'other', { id: 'web1' }).start();
  await expect.poll(() => auditEntries(master.root)[1]).toMatchObject({ kind: 'key-denied', minion: 'web1' });
});

test('logins through salt-api are recorded with their source, and never with their password or token', async () => {
  const { send, login, bench } = await openApi();
  const session = await login();
  await send('/login', credentials('ci', 'a wrong guess'));
  await send('/', { client: 'runner', fun: 'test.arg' }, session);
  const entries = auditEntries(bench.opts.get('root_dir'));
  expect(entries).toMatchObject([
    { event: 'login', user: 'ci', eauth: 'sharedsecret', source: '127.0.0.1' },
    { event: 'refusal', kind: 'operator', reason: expect.stringContaining('for user ci from 127.0.0.1') },
    { event: 'refusal', kind: 'http' },
    { event: 'refusal', user: 'ci', via: 'external_auth', reason: expect.stringContaining('test.arg') },
    { event: 'refusal', kind: 'http' },
  ]);
  for (const secret of ['sesame', 'wrong guess', session['X-Auth-Token']]) {
    expect(JSON.stringify(entries)).not.toContain(secret);
  }
});

async function openAudit() {
  const root = tempFolder();
  const errors: string[] = [];
  const { opts } = await loadConfig('master', root, dict({ root_dir: root, id: 'salt' }));
  return { root, errors, audit: new AuditLog(opts, { ...silentLogger, error: (text) => void errors.push(text) }) };
}

test("a flood of refusals is counted, and hides no other user's", async () => {
  const { root, audit } = await openAudit();
  for (let sent = 0; sent < 1000; sent++) audit.refusal({}, 'operator', 'x'.repeat(9999));
  audit.refusal({ user: 'bob' }, 'operator', 'No.');
  audit.countSkipped();
  const entries = auditEntries(root);
  expect(entries[0].reason).toHaveLength(500);
  expect(entries.slice(100)).toMatchObject([{ user: 'bob', reason: 'No.' }, { skipped: 900 }]);
});

test('a link in the place of the log is not followed, and the failure is reported once', async () => {
  const { root, audit, errors } = await openAudit();
  mkdirSync(join(root, 'var/log/salt'), { recursive: true });
  symlinkSync(join(root, 'target'), join(root, 'var/log/salt/audit.jsonl'));
  for (const id of ['a', 'b']) audit.key({}, 'delete', id, undefined);
  expect(errors).toEqual([expect.stringContaining("Cannot write to 'audit_log': ELOOP")]);
  expect(existsSync(join(root, 'target'))).toBe(false);
});

test.each([
  ['shadow.set_password', ['ann', '$6$x'], {}, { args: ['ann', 'REDACTED'] }],
  ['mysql.user_create', ['app', 'localhost', 'pw'], {}, { args: ['app', 'REDACTED', 'REDACTED'] }],
  ['state.apply', ['web'], { pillar: { a: 1 }, test: true }, { kwargs: { pillar: 'REDACTED', test: true } }],
  ['state.high', [{ u: { user: [{ password: 'x' }] } }], {}, { args: [{ u: { user: ['<1 items>'] } }] }],
  ['grains.setvals', [{ api_key: 'x', role: 'web' }], {}, { args: [{ api_key: 'REDACTED', role: 'web' }] }],
  ['cp.recv', [], { files: { '/a': 'x' }, dest: '/b' }, { kwargs: { files: 'REDACTED', dest: '/b' } }],
  ['cp.recv_chunked', [], { chunk: 'eA==', dest: '/b' }, { kwargs: { chunk: 'REDACTED', dest: '/b' } }],
  ['shadow.gen_password', ['pw'], {}, { args: ['REDACTED'] }],
  ['pillar_roots.write', ['a: pw'], { path: 'a.sls' }, { args: ['REDACTED'], kwargs: { path: 'a.sls' } }],
  ['environ.setval', ['API_TOKEN', 'x'], {}, { args: ['API_TOKEN', 'REDACTED'] }],
  ['grains.setval', ['role', 'web'], {}, { args: ['role', 'web'] }],
  ['salt.cmd', ['sdb.set', 'sdb://a/b', 'x'], {}, { args: ['sdb.set', 'sdb://a/b', 'REDACTED'] }],
  ['salt.execute', ['db*', 'shadow.set_password'], { arg: ['ann', 'x'] }, { kwargs: { arg: 'REDACTED' } }],
  ['salt.execute', ['secrets1', 'cmd.run'], { arg: ['id'] }, { kwargs: { arg: ['id'] } }],
  [
    'http.query',
    [],
    { header_dict: { Authorization: 'x' } },
    { kwargs: { header_dict: { Authorization: 'REDACTED' } } },
  ],
  ['test.arg', ['token=abc', 'a=b'], {}, { args: ['token=REDACTED', 'a=b'] }],
  ['cmd.run', ['x'.repeat(5000), 'y'], {}, { args: [`${'x'.repeat(4094)}<906 more>`, '<1 more>'] }],
])('the arguments of %s are recorded without secrets, and bounded', (fun, args, kwargs, expected) => {
  const arg = toWireArgs({ args: parseJson(JSON.stringify(args)), kwargs: parseJson(JSON.stringify(kwargs)) });
  expect(JSON.parse(dumpJson(auditedCall({ fun, arg })))).toMatchObject(expected);
});
