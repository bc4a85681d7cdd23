import { expect, onTestFinished, test } from 'vitest';
import { openDatabase } from '../../src/store/postgres/open.js';
import { Fleet, freePort, until } from '../support/fleet.js';
import { startMasters } from './masters.js';
import { postgresServer, program, query, usePostgres } from './postgres.js';

const [primary, other] = [usePostgres(), usePostgres()];
const addressIn = (url: string) => new URL(url).host;
const listing = (url: string, ...addresses: string[]) => url.replace(addressIn(url), addresses.join());

test('read-write passes over a read-only server, and all sessions then move together', async () => {
  const [first, second] = [await primary.database(), await other.database()];
  const db = await openDatabase(
    `${listing(first, addressIn(first), addressIn(second))}?target_session_attrs=read-write`,
  );
  onTestFinished(() => db.close());
  const port = 'SELECT inet_server_port()::text';
  expect(await db.rows(port)).toEqual([[new URL(first).port]]);
  await query(first, `ALTER DATABASE ${new URL(first).pathname.slice(1)} SET default_transaction_read_only = on`);
  await db.write(['SELECT pg_terminate_backend(pg_backend_pid())']).catch(() => {});
  await expect.poll(() => db.write([port])).toEqual([[new URL(second).port]]);
  await expect.poll(() => db.rows(port)).toEqual([[new URL(second).port]]);
});

test('two masters pass over a standby, and follow it once it is promoted', async () => {
  const url = await primary.database();
  const standby = postgresServer((run) => {
    run('rm', ['-r', 'data']);
    run(program('pg_basebackup'), ['-d', url, ...'-D data -R --checkpoint=fast --no-sync'.split(' ')]);
    return [];
  });
  onTestFinished(standby.remove);
  await standby.create();
  const standbyUrl = listing(url, standby.address());
  const closed = `127.0.0.1:${await freePort()}`;
  const store_url = `${listing(url, closed, standby.address(), addressIn(url))}?target_session_attrs=read-write`;
  const fleet = Fleet.forTest();
  const [first, second] = await startMasters(fleet, 2, { store_url });
  await fleet.minion(first, 'web1').start();
  await second.untilAnswering('web1');
  const jid = /\d{20}/.exec((await second.run('salt', '--async', 'web1', 'test.echo', 'before')).stdout)?.[0] ?? '';
  await until(async () => (await query(standbyUrl, `SELECT FROM saltpan.returns WHERE jid = '${jid}'`)).length);

  await primary.stop();
  const { stderr } = await first.run('salt-key', '-L');
  expect(stderr).toContain(`${standby.address()}: it is a read-only standby; ${addressIn(url)}: connect ECONNREFUSED`);
  await query(standbyUrl, 'SELECT pg_promote()');
  await second.untilAnswering('web1');
  expect(await second.json('salt', 'web1', 'test.echo', 'after')).toEqual({ web1: 'after' });
  expect(await first.json('salt-run', 'jobs.lookup_jid', jid)).toEqual({ web1: 'before' });
});
