import { type ChildProcess, spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { until } from '../support/fleet.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const DATA = '/srv/test-mysql';
const OPTIONS = ['--no-defaults', '--user=mysql', `--datadir=${DATA}`, '--innodb-log-file-size=4M'];
const config = { 'mysql.unix_socket': `${DATA}/socket` };
const ODD = `o'd"d\\! ;\`é`;
let server: ChildProcess;

beforeAll(async () => {
  installPackages('mariadb-server');
  sh(`mariadb-install-db ${OPTIONS.join(' ')} --skip-test-db --skip-name-resolve`);
  // In this mode a backslash is no escape, and names are shown in double quotes.
  const mode = '--sql-mode=NO_BACKSLASH_ESCAPES,ANSI_QUOTES,NO_AUTO_CREATE_USER';
  server = spawn('mariadbd', [...OPTIONS, `--socket=${DATA}/socket`, '--skip-networking', mode], { stdio: 'ignore' });
  await until(() => existsSync(`${DATA}/socket`));
});
afterAll(async () => {
  server.kill('SIGKILL');
  await once(server, 'exit');
  sh(`rm -r ${DATA}`);
});

test('names and passwords with quotes stay text', async () => {
  const { call, converge } = await stateRunner({ config });
  const password = ` s3cret#'"\\n\n\\`;
  for (const [fun, kwargs] of [
    ['mysql_database.present', { character_set: 'utf8' }],
    ['mysql_user.present', { password }],
    ['mysql_grants.present', { grant: 'ALL', database: `${ODD}.*`.replace('\\', '\\\\'), user: ODD }],
  ] as const) {
    await converge(fun, { name: ODD, ...kwargs });
  }
  const login = { connection_user: ODD, connection_pass: password };
  expect((await call('mysql.query', [ODD, 'select database(), null'], login)).results).toEqual([[ODD, null]]);
});

test('grants are compared by what they allow', async () => {
  const { call, apply } = await stateRunner({ config });
  await call('mysql.query', [
    'mysql',
    'create database g_1; create table g_1.t (a int, b int); create user g@localhost',
  ]);
  const changes = async (fun: string, grant: string, more = {}) => {
    const run = await apply(`mysql_grants.${fun}`, { name: 'g', grant, database: 'g_1.*', user: 'g', ...more });
    expect(run.result, run.comment).toBe(true);
    return 'g' in run.changes;
  };
  const onDatabase = async () => (await call('mysql.user_grants', ['g'])).filter((line: string) => line.includes('_1'));

  expect([await changes('present', 'ALL'), await changes('present', 'select')]).toEqual([true, false]);
  expect(await changes('present', 'select', { grant_option: true })).toBe(true);
  for (const first of [true, false]) {
    expect(await changes('present', 'select, drop', { revoke_first: true })).toBe(first);
  }
  expect(await onDatabase()).toEqual([expect.stringMatching(/^GRANT SELECT, DROP ON .g\\_1.\.\* TO .g.@.localhost.$/)]);
  expect([await changes('absent', 'drop, insert'), await changes('absent', 'ALL')]).toEqual([true, true]);
  expect(await onDatabase()).toEqual([]);

  for (const [grant, more] of [
    ['select (A, b), insert', { database: 'g_1.t' }],
    ['select', { database: '`g\\_%`.*', escape: false }],
    ['all', { database: '*.*' }],
    ['usage', { database: '*.*', ssl_option: [{ SSL: true }, { SUBJECT: "/CN=o'g" }] }],
  ] as const) {
    expect([await changes('present', grant, more), await changes('present', grant, more)], grant).toEqual([
      true,
      false,
    ]);
  }
});

test("a query may hold a procedure, and a script stops at a failure and cannot use the client's shell", async () => {
  const files = {
    'a.sql': 'delimiter //\ncreate procedure two() begin select 2; end//\ncall two()//',
    'b.sql': '\\! touch /srv/test-mysql/ran',
  };
  const { call, work } = await stateRunner({
    config,
    files: { ...files, 'c.sql': 'select nope; drop procedure one;' },
  });
  await call('mysql.db_create', ['q']);
  await call('mysql.query', ['q', 'create procedure one() begin select 1; end']);
  expect((await call('mysql.file_query', ['q', `${work}/a.sql`])).results).toEqual([[['2']]]);
  await expect(call('mysql.file_query', ['q', `${work}/b.sql`])).rejects.toThrow();
  expect(existsSync(`${DATA}/ran`)).toBe(false);
  await expect(call('mysql.file_query', ['q', `${work}/c.sql`])).rejects.toThrow(/^MySQL Error 1054: Unknown column/);
  expect((await call('mysql.query', ['q', 'call one()'])).results).toEqual([['1']]);
});

test("a salted password is not taken as set because another host's account has it", async () => {
  const { call, apply } = await stateRunner({ config });
  await call('mysql.query', ['mysql', "install soname 'auth_ed25519'"]);
  const set = async (host: string, password: string) =>
    (await apply('mysql_user.present', { name: 'app', host, password, auth_plugin: 'ed25519' })).changes.app;
  expect([await set('localhost', 'old'), await set('%', 'old')]).toEqual(['Present', 'Present']);
  expect([await set('localhost', 'new'), await set('%', 'new')]).toEqual(['Updated', 'Updated']);
  expect(await set('LocalHost', 'new')).toBeUndefined();
  await call('mysql.user_remove', ['app', 'localhost']);
  expect(await set('%', 'new')).toBeUndefined();
  const admits = (password: string) => call('mysql.verify_login', ['app', password]);
  expect([await admits('old'), await admits('new')]).toEqual([false, true]);
});

test('an account with unix_socket and a password has both', async () => {
  const { call, apply, converge } = await stateRunner({ config });
  const admits = (password: string) => call('mysql.verify_login', ['both', password]);
  const shown = async () => (await call('mysql.query', ['mysql', 'show create user `both`@localhost'])).results[0][0];
  await converge('mysql_user.present', { name: 'both', password: 'old' });
  for (const password of ['old', 'new']) {
    await converge('mysql_user.present', { name: 'both', password, unix_socket: true });
    expect([await admits(password), await admits('wrong')]).toEqual([true, false]);
    expect(await shown()).toContain('unix_socket');
  }
  await converge('mysql_user.present', { name: 'both', unix_socket: true });
  expect(await admits('new')).toBe(false);
  expect(await apply('mysql_user.present', { name: 'both', password: 'x', auth_plugin: 'unix_socket' })).toMatchObject({
    result: false,
    comment: expect.stringContaining('takes no password'),
  });
});

test('a refused change names the cause and not the password', async () => {
  const { apply } = await stateRunner({ config });
  const { result, comment } = await apply('mysql_user.present', { name: 'p', password: 's3cret', auth_plugin: 'none' });
  expect([result, comment]).toEqual([
    false,
    "Failed to create user p@localhost (MySQL Error 1524: Plugin 'none' is not loaded)",
  ]);
});

test('with no server, a dry run predicts and a real run fails with the cause', async () => {
  const { apply } = await stateRunner({ config: { 'mysql.unix_socket': `${DATA}/none` } });
  expect((await apply('mysql_database.present', { name: 'shop' }, true)).result).toBe(null);
  expect((await apply('mysql_database.absent', { name: 'shop' })).comment).toMatch(/^MySQL Error 2002: .*none/);
});

test("the state that sets the connecting user's password goes on working", async () => {
  const { call, apply } = await stateRunner({ config });
  await call('mysql.user_create', ['admin'], { allow_passwordless: true });
  await call('mysql.grant_add', ['ALL', '*.*', 'admin']);
  const kwargs = { password: 'new', connection_user: 'admin' };
  expect((await apply('mysql_user.present', { name: 'admin', ...kwargs })).changes).toEqual({ admin: 'Updated' });
  expect((await apply('mysql_user.present', { name: 'admin', ...kwargs })).comment).toContain(
    'with the desired password',
  );
});
