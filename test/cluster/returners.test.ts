import { join } from 'node:path';
import pg from 'pg';
import { expect, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';
import { startMasters } from './masters.js';
import { PASSWORD, query, usePostgres } from './postgres.js';

const server = usePostgres((run) => {
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -subj /CN=db'.split(' ');
  run('openssl', [...request, '-addext', 'subjectAltName=IP:127.0.0.1', '-keyout', 'db.key', '-out', 'db.crt']);
  return ['ssl=on', 'ssl_cert_file=../db.crt', 'ssl_key_file=../db.key'];
});

/** A database with the columns that Salt's pgjsonb writes, and the settings that lead to it. */
async function database() {
  const url = await server.database();
  await query(
    url,
    `CREATE TABLE salt_returns (fun varchar(50), jid varchar(255), return jsonb, id varchar(255), success varchar(10),
       full_ret jsonb, alter_time timestamptz);
     CREATE TABLE jids (jid varchar(255) PRIMARY KEY, load jsonb);
     CREATE TABLE salt_events (id serial, tag varchar(255), data jsonb, alter_time timestamptz, master_id varchar(255))`,
  );
  const { port, pathname } = new URL(url);
  const settings = { host: '127.0.0.1', port, user: 'salt', pass: PASSWORD, db: pathname.slice(1) };
  return { url, settings };
}

test('pgjsonb stores a result with any text in it, and checks the server as sslmode says', async () => {
  const { url, settings } = await database();
  const minion = Fleet.forTest().masterless('web1');
  const call = (more: object) => {
    minion.configure({ 'returner.pgjsonb': { ...settings, ...more } });
    return minion.run('salt-call', '--return=pgjsonb', 'cmd.run', String.raw`printf "a\0'é\\\\u0000"`);
  };
  const sslrootcert = join(server.folder, 'db.crt');
  for (const more of [{}, { sslmode: 'disable' }, { sslmode: 'verify-full', sslrootcert }])
    expect(await call(more)).toMatchObject({ status: 0 });
  const row = ['cmd.run', 'web1', 'true', "a\ufffd'é\\u0000", 0];
  expect(await query(url, "SELECT fun, id, success, return, full_ret -> 'retcode' FROM salt_returns")).toEqual([
    row,
    row,
    row,
  ]);
  for (const [more, reason] of [
    [{ sslmode: 'verify-full' }, 'self-signed certificate'],
    [{ sslmode: 'verify-full', sslrootcert, host: 'localhost' }, 'does not match'],
    [{ sslmode: 'yes' }, "'sslmode' must be one of"],
    [{ pass: 'not-the-password' }, 'password authentication failed'],
  ] as const) {
    const { status, stderr } = await call(more);
    expect([status, stderr]).toEqual([1, expect.stringContaining(reason)]);
    expect(stderr).not.toContain('not-the-password');
  }
});

test('each event of a cluster is stored once, and one that the table refuses costs no other', async () => {
  const { url, settings } = await database();
  const fleet = Fleet.forTest();
  const masters = await startMasters(fleet, 2, {
    store_url: await server.database(),
    event_return: 'pgjsonb',
    event_return_whitelist: ['site/*'],
    event_return_blacklist: ['*/quiet'],
    'returner.pgjsonb': settings,
  });
  const tags = ['site/a', 'site/quiet', `site/${'x'.repeat(300)}`, 'other', 'site/b', 'site/last'];
  const listener = masters[1].launch('salt-run', ['state.event', 'site/warm', 'count=1']);
  await until(async () => (await masters[0].run('salt-run', 'event.send', 'site/warm')) && listener.seen.stdout);
  for (const [n, tag] of tags.entries()) await masters[n % 2].run('salt-run', 'event.send', tag, `{n: ${n}}`);
  await Promise.all(masters.map((master) => master.kill('SIGTERM')));
  const rows = await query(url, "SELECT tag, data -> 'n' FROM salt_events WHERE tag != 'site/warm' ORDER BY tag");
  expect(rows).toEqual([
    ['site/a', 0],
    ['site/b', 4],
    ['site/last', 5],
  ]);
  expect(masters[0].logs()).toContain('value too long');
});

test("a cluster's job cache and event_return get each job and result once, whichever master the minion is on", async () => {
  const { url, settings } = await database();
  const fleet = Fleet.forTest();
  const config = {
    store_url: await server.database(),
    master_job_cache: 'pgjsonb',
    event_return: 'pgjsonb',
    'returner.pgjsonb': settings,
  };
  const masters = await startMasters(fleet, 2, config);
  await fleet.minion(masters[0], 'web1').start();
  await masters[1].untilAnswering('web1');
  for (const [n, master] of masters.entries()) await master.run('salt', 'web1', 'test.echo', `by ${n}`);
  await Promise.all(masters.map((master) => master.kill('SIGTERM')));
  const sql =
    "SELECT load -> 'arg', id, return FROM jids JOIN salt_returns USING (jid) WHERE fun = 'test.echo' ORDER BY jid";
  expect(await query(url, sql)).toEqual([
    [['by 0'], 'web1', 'by 0'],
    [['by 1'], 'web1', 'by 1'],
  ]);
  const events = "SELECT data -> 'return' FROM salt_events WHERE data ->> 'return' LIKE 'by %' ORDER BY tag";
  expect(await query(url, events)).toEqual([['by 0'], ['by 1']]);
});

test('events wait while the database is down, and jobs do not', async () => {
  const { url, settings } = await database();
  const { master } = await Fleet.forTest().running(['web1'], { event_return: 'pgjsonb', 'returner.pgjsonb': settings });
  await server.stop();
  expect(await master.json('salt', 'web1', 'test.echo', 'meanwhile')).toEqual({ web1: 'meanwhile' });
  await until(() => master.logs().includes("The returner 'pgjsonb' is not reached"));
  await server.start();
  const sql = "SELECT data ->> 'id', master_id FROM salt_events WHERE data ->> 'return' = 'meanwhile'";
  await expect.poll(() => query(url, sql)).toEqual([['web1', expect.stringMatching(/_master$/)]]);
});

test('an event that waits for a slow database is stored in the end, once', async () => {
  const { url, settings } = await database();
  const config = { event_return: 'pgjsonb', event_return_whitelist: ['site/*'], 'returner.pgjsonb': settings };
  const master = await (await Fleet.forTest().master(config)).start();
  const holder = new pg.Client(url);
  await holder.connect();
  await holder.query('BEGIN; LOCK salt_events');
  await master.run('salt-run', 'event.send', 'site/slow');
  await until(() => master.logs().includes("The returner 'pgjsonb' is not reached"));
  await holder.end();
  await master.run('salt-run', 'event.send', 'site/later');
  await expect
    .poll(() => query(url, 'SELECT tag FROM salt_events ORDER BY id'))
    .toEqual([['site/slow'], ['site/later']]);
});
