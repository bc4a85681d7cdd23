import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Fleet, freePort, until } from '../support/fleet.js';
import { PASSWORD, query, usePostgres } from './postgres.js';

const PGBOUNCER = '/usr/sbin/pgbouncer';
const server = usePostgres();

/** Returns the URL of the same database through a PgBouncer that ends with the test. */
async function pooled(url: string, ...settings: string[]) {
  if (!existsSync(PGBOUNCER)) throw new Error('The cluster tests need PgBouncer. Run scripts/install-postgres.');
  const port = await freePort();
  const [config, users] = [join(server.folder, `${port}.ini`), join(server.folder, 'users')];
  writeFileSync(users, `"salt" "${PASSWORD}"\n`);
  const lines = [
    ...['[databases]', `* = host=127.0.0.1 port=${new URL(url).port}`, '[pgbouncer]', 'unix_socket_dir ='],
    ...['listen_addr = 127.0.0.1', `listen_port = ${port}`, 'auth_type = scram-sha-256', `auth_file = ${users}`],
    ...(process.getuid?.() === 0 ? ['user = nobody'] : []),
  ];
  writeFileSync(config, [...lines, ...settings, ''].join('\n'));
  const pooler = spawn(PGBOUNCER, [config], { stdio: 'ignore' });
  onTestFinished(async () => void (pooler.kill('SIGKILL') && (await once(pooler, 'exit'))));
  const through = url.replace(/:\d+\//, `:${port}/`);
  await until(() => query(through, 'SELECT 1').catch(() => false));
  return through;
}

test.each([
  ['transaction', 0],
  ['transaction', 1],
  ['statement', 0],
])('PgBouncer in %s mode is refused before anything is stored (round robin: %i)', async (mode, inTurn) => {
  const url = await server.database();
  const store_url = await pooled(url, `pool_mode = ${mode}`, `server_round_robin = ${inTurn}`);
  // The pooler then has several sessions to choose from.
  await Promise.all([1, 2].map(() => query(store_url, 'SELECT pg_sleep(0.2)')));
  const master = await Fleet.forTest().master({ store_url });
  const refusal = { status: 1, stderr: expect.stringContaining("Set PgBouncer's pool_mode to session") };
  expect(await master.run('salt-master')).toMatchObject(refusal);
  expect(await master.run('salt-key', '-L')).toMatchObject(refusal);
  expect(await query(url, "SELECT to_regnamespace('saltpan')")).toEqual([[null]]);
});

test('PgBouncer in session mode serves a master from a pool of four', async () => {
  const store_url = await pooled(await server.database(), 'pool_mode = session', 'default_pool_size = 4');
  const { master } = await Fleet.forTest().running(['web1'], { store_url });
  expect(await master.json('salt', 'web1', 'test.echo', 'pooled')).toEqual({ web1: 'pooled' });
});
