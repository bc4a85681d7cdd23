import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { openDatabase } from '../../src/store/postgres/open.js';
import { Fleet } from '../support/fleet.js';
import { query, usePostgres } from './postgres.js';

/** Each signs itself. The server's is good for 127.0.0.1, and not for the name localhost. */
const server = usePostgres((run) => {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1'.split(' ');
  for (const name of ['server', 'stranger', 'salt']) {
    const files = ['-keyout', `${name}.key`, '-out', `${name}.crt`];
    run('openssl', [...request, '-subj', `/CN=${name}`, '-addext', 'subjectAltName=IP:127.0.0.1', ...files]);
  }
  return ['ssl=on', 'ssl_cert_file=../server.crt', 'ssl_key_file=../server.key', 'ssl_ca_file=../salt.crt'];
});

async function urlWith(parameters: string, host = '127.0.0.1') {
  const located = parameters.replace(/\w+\.(crt|key)/g, (name) => join(server.folder, name));
  return `${(await server.database()).replace('127.0.0.1', host)}?${located}`;
}

test('a master and salt-key reach a server whose certificate is its own, and every session is encrypted', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await urlWith('sslmode=verify-full&sslrootcert=server.crt')];
  const { master } = await fleet.running(['web1'], { store_url });
  const text = 'é'.repeat(50_000);
  expect(await master.json('salt', 'web1', 'test.echo', text)).toEqual({ web1: text });
  const listing = await master.run('salt-key', '-l', 'acc');
  expect(listing).toMatchObject({ stdout: expect.stringContaining('web1'), stderr: '' });
  const sql =
    "SELECT DISTINCT ssl FROM pg_stat_ssl JOIN pg_stat_activity USING (pid) WHERE application_name = 'saltpan'";
  expect(await query(store_url, sql)).toEqual([[true]]);
});

test.each([
  ['sslmode=disable', '127.0.0.1', [false, null]],
  ['sslmode=require', '127.0.0.1', [true, null]],
  ['sslmode=verify-ca&sslrootcert=server.crt', 'localhost', [true, null]],
  ['sslmode=verify-full&sslrootcert=server.crt&sslcert=salt.crt&sslkey=salt.key', '127.0.0.1', [true, '/CN=salt']],
])('%s connects to %s, as with psql', async (parameters, host, session) => {
  const db = await openDatabase(await urlWith(parameters, host));
  onTestFinished(() => db.close());
  expect(await db.rows('SELECT ssl, client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()')).toEqual([session]);
});

test.each([
  ['sslmode=verify-full', '127.0.0.1', 'self-signed certificate'],
  ['sslmode=verify-full&sslrootcert=stranger.crt', '127.0.0.1', 'self-signed certificate'],
  ['sslmode=require&sslrootcert=stranger.crt', '127.0.0.1', 'self-signed certificate'],
  ['sslmode=verify-full&sslrootcert=server.crt', 'localhost', 'does not match'],
  ['sslmode=verify-full&sslrootcert=absent.crt', '127.0.0.1', /no such file.*absent.crt/],
  ['sslmode=verify-ca', '127.0.0.1', 'needs sslrootcert'],
  ['sslmode=prefer', '127.0.0.1', 'sslmode must be one of'],
  ['ssl_mode=verify-full', '127.0.0.1', "the parameter 'ssl_mode' is not supported"],
])('%s refuses %s: %s', async (parameters, host, cause) => {
  await expect(openDatabase(await urlWith(parameters, host))).rejects.toThrow(cause);
});
