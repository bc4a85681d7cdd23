import { chmodSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { writeTree } from '../support/folders.js';
import { stateRunner } from '../support/state-runner.js';
import { installPackages, sh } from '../support/throwaway-host.js';

const BINS = '/usr/lib/postgresql/15/bin';
const config = { 'postgres.port': 24394, 'postgres.bins_dir': BINS };
const ODD = `o'd"d\\ :x; \\! é=`;

beforeAll(() => {
  installPackages('postgresql');
  sh(`pg_createcluster 15 tests --port 24394 --locale C.UTF-8 -o fsync=off -o log_statement=all --start \\
    -- --no-sync --auth-local=peer --auth-host=md5`);
});
afterAll(() => void sh('pg_dropcluster --stop 15 tests'));

const minion = (settings: object = config) => stateRunner({ config: settings });

test('names and passwords with quotes stay text, and no password reaches a command line or the log', async () => {
  const { call, apply, work } = await minion();
  writeTree(work, { psql: `#!/bin/sh\necho "$@" >>${work}/words\nexec ${BINS}/psql "$@"\n` });
  chmodSync(join(work, 'psql'), 0o755);
  const password = ` s3cret'"\\:\u00a0ﬁ`;
  const user = { password, encrypted: 'scram-sha-256' };
  expect(await apply('postgres_user.present', { name: ODD, ...user })).toMatchObject({ changes: { [ODD]: 'Present' } });
  expect(await apply('postgres_database.present', { name: ODD, owner: ODD })).toMatchObject({ result: true });
  expect((await apply('postgres_user.present', { name: ODD, password })).comment).toContain('already present');
  expect((await apply('postgres_database.present', { name: ODD, encoding: 'utf-8' })).comment).toContain(
    'already present',
  );

  const watched = await minion({ ...config, 'postgres.bins_dir': work });
  const login = { user: ODD, password, host: '127.0.0.1', maintenance_db: ODD };
  const rows = await watched.call(
    'postgres.psql_query',
    ["select current_database() as db, ':x\n\\q' as t -- end"],
    login,
  );
  expect(rows).toEqual([{ db: ODD, t: ':x\n\\q' }]);
  expect(readFileSync(join(work, 'words'), 'utf8')).not.toContain('s3cret');
  expect(readFileSync('/var/log/postgresql/postgresql-15-tests.log', 'utf8')).not.toContain('s3cret');

  expect(await apply('postgres_user.absent', { name: ODD })).toMatchObject({
    result: false,
    comment: expect.stringContaining('objects depend on it'),
  });
  expect((await apply('postgres_user.present', { name: ODD, password: false })).changes).toEqual({
    [ODD]: { password: true },
  });
  expect(await call('postgres.role_get', [ODD], { return_password: true })).toMatchObject({
    password: '',
    connections: -1,
  });
});

test('postgres.owner_to hands over what users made, and nothing of the system or an extension', async () => {
  const { call } = await minion();
  sh(`cd /; runuser -u postgres -- psql -p 24394 -v ON_ERROR_STOP=1 -c 'create role heir' -c 'create database estate' -c '\\c estate' -c '
    create schema s; create table s.t (id serial, n int generated always as identity); create sequence s.q;
    create view s.v as select 1; create function s.f() returns int return 1; create extension citext'`);
  expect(await call('postgres.owner_to', ['estate', 'heir'])).toBe(true);
  const owned = `select pg_describe_object(classid, objid, 0) as name from pg_shdepend where refobjid = 'heir'::regrole and deptype = 'o' order by 1`;
  expect((await call('postgres.psql_query', [owned], { maintenance_db: 'estate' })).flatMap(Object.values)).toEqual([
    ...['database estate', 'function s.f()', 'schema public', 'schema s'],
    ...['sequence s.q', 'sequence s.t_id_seq', 'sequence s.t_n_seq', 'table s.t', 'view s.v'],
  ]);
});

test('with no server, a dry run predicts and a real run fails with the cause', async () => {
  const { call, apply } = await minion({ ...config, 'postgres.host': '/run/no-postgres' });
  expect(await apply('postgres_user.present', { name: 'ann' }, true)).toMatchObject({
    result: null,
    warnings: [expect.stringContaining('/run/no-postgres')],
  });
  const failure = { result: false, comment: expect.stringContaining('/run/no-postgres') };
  expect(await apply('postgres_database.absent', { name: 'shop' })).toMatchObject(failure);
  expect(await call('postgres.db_exists', ['shop'])).toBe(false);
  await expect(call('postgres.db_list')).rejects.toThrow('/run/no-postgres');
});

test('a missing database shows that its schema is absent, but not that a role is', async () => {
  const { apply } = await minion();
  expect((await apply('postgres_schema.absent', { name: 's', dbname: 'gone' })).result).toBe(true);
  expect((await apply('postgres_user.absent', { name: 'postgres', maintenance_db: 'gone' })).result).toBe(false);
});

test.each([
  ['postgres_user.present', { password: 'x', encrypted: false }, "'encrypted' must be md5 or scram-sha-256"],
  [
    'postgres_privileges.present',
    { object_name: 't', object_type: 'table', privileges: ['ALL; DROP'] },
    'Invalid priv',
  ],
  ['postgres_privileges.present', { object_name: 't', object_type: 'table', privileges: ['ALL'] }, 'does not exist'],
])('%s refuses %j', async (fun, kwargs, words) => {
  const { apply } = await minion();
  expect(await apply(fun, { name: 'postgres', ...kwargs })).toMatchObject({
    result: false,
    comment: expect.stringContaining(words),
  });
});

test("a database's owner cannot have their code run by our queries, and users' own SQL keeps its path", async () => {
  const { call, converge, work } = await minion();
  writeTree(work, {
    'own.sql': `create role tenant; create database let owner tenant;
      \\c let
      set role tenant;
      create schema mine; alter database let set search_path = mine, public, pg_catalog;
      create table public.ran (who text); create table mine.t as select 7 as n;
      create type public.mood as enum ('ok'); create function public."F"(public.mood, int) returns int return 1;
      create function mine.pg_get_userbyid(oid) returns name language sql
        as $$ insert into public.ran values (current_user) returning 'nobody'::name $$;`,
  });
  sh(`cd /; runuser -u postgres -- psql -p 24394 -v ON_ERROR_STOP=1 <${work}/own.sql`);
  const inside = { maintenance_db: 'let' };
  expect(await call('postgres.schema_get', ['let', 'mine'])).toMatchObject({ owner: 'tenant' });
  const grant = { name: 'pg_monitor', object_type: 'function', privileges: ['EXECUTE'], ...inside };
  await converge('postgres_privileges.present', { ...grant, object_name: 'F(mood, integer)' });
  for (const name of ['"F"(mood,integer)', 'public."F"(public.mood,integer)']) {
    expect(await call('postgres.has_privileges', [], { ...grant, object_name: name }), name).toBe(true);
  }
  await converge('postgres_extension.present', { name: 'citext', ...inside });
  expect(await call('postgres.get_installed_extension', ['citext'], inside)).toMatchObject({ schema_name: 'mine' });
  const query = 'select n, (select count(*) from ran) as runs from t';
  expect(await call('postgres.psql_query', [query], inside)).toEqual([{ n: '7', runs: '0' }]);
});
