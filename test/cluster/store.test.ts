import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import pg from 'pg';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { JidSource } from '../../src/core/jid.js';
import { pack, unpack } from '../../src/protocol/codec.js';
import { Claims, revocationOf, startOf } from '../../src/store/postgres/claims.js';
import { Database } from '../../src/store/postgres/database.js';
import { SharedRotations } from '../../src/store/postgres/key-pair.js';
import { PostgresKeys } from '../../src/store/postgres/keys.js';
import { Members } from '../../src/store/postgres/members.js';
import { Messages } from '../../src/store/postgres/messages.js';
import { openDatabase, postgresStore } from '../../src/store/postgres/open.js';
import { MIGRATIONS } from '../../src/store/postgres/schema.js';
import { keyDigestOf } from '../../src/store/tables/key-history.js';
import { dict } from '../../src/value/value.js';
import { jid, job, place, result, storeContract } from '../store/contract.js';
import { keyStoreContract, watched } from '../store/key-contract.js';
import { PASSWORD, query, usePostgres } from './postgres.js';

const codec = { pack, unpack };
const server = usePostgres();

async function open(url: string, fingerprint?: string) {
  const db = await openDatabase(url, fingerprint);
  onTestFinished(() => db.close());
  return db;
}

/** As several masters would have them. */
async function several(count: number) {
  const url = await server.database();
  return { url, dbs: await Promise.all(Array.from({ length: count }, () => open(url, 'aa:bb'))) };
}

describe('the contract', () => {
  storeContract(async () => {
    const url = await server.database();
    return async () => postgresStore(await openDatabase(url), codec);
  });
  keyStoreContract(async () => new PostgresKeys(await open(await server.database())));
});

test('masters that start at once make one schema, and another key pair or a newer schema is refused', async () => {
  const { url, dbs } = await several(4);
  expect(await query(url, 'TABLE saltpan.version')).toEqual([[1]]);
  await expect(open(url, 'cc:dd')).rejects.toThrow('another key pair, whose fingerprint is aa:bb');
  await expect(dbs[0].migrate([...MIGRATIONS, 'DROP TABLE jobs; TABLE nonsense;'])).rejects.toThrow();
  await dbs[0].migrate([...MIGRATIONS, 'ALTER TABLE jobs ADD note text;']);
  await expect(open(url)).rejects.toThrow('has schema version 2, but this release knows only up to 1');
});

test('a store of version 1 is revised in place, and a master of that release goes on using it', async () => {
  const url = await server.database();
  await query(url, readFileSync(new URL('../fixtures/stored/1/postgres.sql', import.meta.url), 'utf8'));
  const [finished, ...kept] = ['20270102142537094000', '20270102142537438000', '20270102142537693000'];
  const [db] = await Promise.all([open(url), open(url)]);
  const { jobs, waiting, keyHistory } = postgresStore(db, codec);
  expect((await jobs.getReturn(finished, 'web1'))?.load.get('return')).toBe('finished');
  await jobs.add(job(5), [place(5, 'web1')]);
  const earlier = new Database(url);
  onTestFinished(() => earlier.close());
  await earlier.migrate(MIGRATIONS.slice(0, 1));
  await earlier.write(["INSERT INTO waiting SELECT 'web1', $1::text, 7258118400000, false, '\\x80'::bytea", jid(3)]);
  expect((await waiting.list({ id: 'web1' })).map((entry) => entry.jid)).toEqual([...kept, jid(5), jid(3)]);
  expect([...(await waiting.unclaimed(Date.now()))]).toEqual([[kept[0], ['web1']]]);
  const [keys, rotations] = [new PostgresKeys(db), new SharedRotations(db)];
  const former = await keys.read('accepted', 'web1');
  await keyHistory.addRotation('web1', keyDigestOf(former), keyDigestOf('next'));
  expect([await keys.replace('web1', former, 'next'), await waiting.hasAny('web1')]).toEqual([true, true]);
  expect([await keys.replace('web1', 'next', 'other'), await waiting.hasAny('web1')]).toEqual([true, false]);
  await new Members(db).beat();
  expect([await rotations.read(), await rotations.olderMasters()]).toEqual(['', 0]);
  await earlier.write(["UPDATE masters SET instance = 'earlier', beat = clock_timestamp()"]);
  expect(await rotations.olderMasters()).toBe(1);
});

test('a database that cannot be used is named, and the password is not', async () => {
  const url = await server.database("ENCODING 'LATIN1'");
  const urls = [url, `${url}x`, url.replace('w0rd', 'w0rdy'), url.replace(/:\d+\//, ':port/')];
  const messages = await Promise.all(urls.map((one) => open(one).catch((error) => error.message)));
  expect(messages).toEqual([
    expect.stringContaining('must be encoded in UTF8, not LATIN1'),
    expect.stringMatching(/\(PostgreSQL at 127.0.0.1:\d+, database salt\d+x\): database "\w+" does not exist/),
    expect.stringContaining('password authentication failed'),
    "The option 'store_url' is not a usable PostgreSQL URL.",
  ]);
  expect(messages.join()).not.toContain(PASSWORD.slice(-12));
});

test('of several masters, one stores a return, files a key and wins a claim', async () => {
  const { dbs } = await several(3);
  const claims = dbs.map((db, index) => new Claims(db, `master${index}`));
  for (let n = 0; n < 10; n++) {
    const races = [
      dbs.map((db) => postgresStore(db, codec).jobs.addReturn(result(n, 'a'))),
      dbs.map((db, index) => new PostgresKeys(db).writeFirst(index ? 'pending' : 'accepted', `m${n}`, `key ${index}`)),
      claims.map((one) => one.take({ key: `reaction/${n}` })),
    ];
    for (const race of races) expect((await Promise.all(race)).filter(Boolean)).toHaveLength(1);
  }
});

test.each<[string, boolean, (keys: PostgresKeys) => Promise<unknown>]>([
  ['deleted', true, (keys) => keys.remove('accepted', 'a')],
  ['rejected', true, (keys) => keys.move('a', 'accepted', 'rejected')],
  ['overwritten', true, (keys) => keys.write('accepted', 'a', 'two')],
  ['replaced by a denied one', true, (keys) => keys.move('a', 'denied', 'accepted')],
  ['written again with CRLF', false, (keys) => keys.write('accepted', 'a', 'one\r\n')],
  ['rid of a denied one', false, (keys) => keys.remove('denied', 'a')],
])("a key is %s, with no master running, and its minion's data goes: %s", async (_, revoked, change) => {
  for (const keepData of [false, true]) {
    const db = await open(await server.database());
    const [keys, store] = [new PostgresKeys(db, keepData), postgresStore(db, codec)];
    await Promise.all([keys.write('accepted', 'a', 'one\n'), keys.write('denied', 'a', 'two')]);
    await Promise.all([store.jobs.add(job(1), [place(1, 'a')]), store.minions.saveData('a', { grains: dict({}) })]);
    await change(keys);
    expect(await store.waiting.list({})).toHaveLength(revoked ? 0 : 1);
    expect((await store.minions.data('a')).grains !== undefined).toBe(keepData || !revoked);
  }
});

test('a claim outlasts the time over which masters may ask for it, and is then pruned', async () => {
  const { url, dbs } = await several(2);
  const [early, late] = dbs.map((db, index) => new Claims(db, `master${index}`));
  const claims = (one: Claims) =>
    Promise.all([0, 7 * 86_400_000, 1e30].map((spreadMs) => one.take({ key: `${spreadMs}`, spreadMs })));
  expect(await claims(early)).toEqual([true, true, true]);
  await query(url, "UPDATE saltpan.claims SET expires = expires - interval '6 days'");
  await late.prune();
  expect(await claims(late)).toEqual([true, false, false]);
});

test('a run counts until it ends or its master dies, and a start until all have stopped', async () => {
  const { url, dbs } = await several(2);
  const members = dbs.map((db) => new Members(db));
  const [one, other] = dbs.map((db, index) => new Claims(db, members[index].instance));
  const turn = (n: number, most = 1) => ({ key: `turn ${n}`, job: 'backup', most });
  const begin = async (claims: Claims, claim = turn(0)) => (await claims.take(claim)) && claims.begin(claim);
  await Promise.all(members.map((member) => member.beat()));
  expect([await begin(one), await begin(one), await begin(other, turn(1))]).toEqual([true, true, false]);
  expect(await begin(other, turn(2, Number.POSITIVE_INFINITY))).toBe(true);
  await other.finish(turn(2));
  expect(await one.take(startOf('backup'))).toBe(true);
  await other.reset();
  expect(await other.take(startOf('backup'))).toBe(false);
  await query(url, "UPDATE saltpan.masters SET beat = beat - interval '6 s'");
  await other.reset();
  expect([await other.take(startOf('backup')), await begin(other, turn(3))]).toEqual([true, true]);
});

test('each removal of a key can be claimed once', async () => {
  const { dbs } = await several(2);
  const [keys, claims] = [new PostgresKeys(dbs[0]), dbs.map((db, index) => new Claims(db, `master${index}`))];
  for (const [first, second] of [claims, claims.toReversed()]) {
    await keys.write('accepted', 'web1', 'one');
    await keys.remove('accepted', 'web1');
    expect([await first.take(revocationOf('web1')), await second.take(revocationOf('web1'))]).toEqual([true, false]);
  }
});

test("a result's announcement is posted by its commit, or not at all", async () => {
  const [db] = (await several(1)).dbs;
  const [{ jobs }, messages] = [postgresStore(db, codec), new Messages(db, 'master', () => {})];
  const add = (id: string) => jobs.addReturn(result(1, id), messages.announcement(jid(1), id, Buffer.from('event')));
  expect([await add('a'), await add('a')]).toEqual([true, false]);
  await expect(add(randomBytes(5000).toString('hex'))).rejects.toThrow('index row');
  expect(await db.rows('SELECT messages.xmin = returns.xmin FROM messages, returns')).toEqual([[true]]);
});

test('masters that make job IDs in the same millisecond make different ones', async () => {
  const beats = await Promise.all((await several(3)).dbs.map((db) => new Members(db).beat()));
  const sources = beats.map(({ self }) => Object.assign(new JidSource(), { slot: self.slot }));
  const made = Array.from({ length: 500 }, () => sources.map((source) => source.next()));
  expect(new Set(made.flat()).size).toBe(1500);
  expect(made.map(([first]) => first)).toEqual(made.map(([first]) => first).sort());
});

test('writes share a flushed commit, and one that is refused fails by itself', async () => {
  const url = await server.database();
  await query(url, 'ALTER ROLE salt SET synchronous_commit = off');
  const db = await open(url);
  const { jobs, mine } = postgresStore(db, codec);
  expect(await db.write(['SHOW synchronous_commit'])).toEqual([['on']]);
  await Promise.all(Array.from({ length: 100 }, (_, n) => jobs.addReturn(result(1, `m${n}`))));
  expect(await db.rows('SELECT count(DISTINCT xmin::text) FROM returns')).toEqual([[1]]);
  const tooLong = dict({ fine: 1, [randomBytes(5000).toString('hex')]: 1 });
  const writes = [jobs.add(job(1)), mine.update('a', tooLong, { replace: true }), jobs.add(job(2))];
  expect(await Promise.allSettled(writes)).toMatchObject([{ value: true }, { status: 'rejected' }, { value: true }]);
  expect((await mine.byMinion('a')).size).toBe(0);
});

test('a master that stalls halfway through a statement does not keep the others from writing', async () => {
  const url = await server.database();
  const { jobs } = postgresStore(await open(url), codec);
  const stalled = new pg.Client(url).on('error', () => {});
  await stalled.connect();
  onTestFinished(() => void stalled.connection.stream.destroy());
  await stalled.query("SET idle_in_transaction_session_timeout = '10s'");
  await stalled.query("BEGIN; SELECT pg_advisory_xact_lock(x'73616c7470616e'::bigint)");
  stalled.connection.parse({ name: '', text: 'SELECT $1::bytea', types: [] }, false);
  // The head of a Bind message of 64 KiB, whose body never comes.
  stalled.connection.stream.write(Buffer.from('B\0\x01\0\0'));
  expect(await jobs.add(job(1))).toBe(true);
});

test('after a crash all is there, and what was said or changed unheard is caught up with', async () => {
  const { url, dbs } = await several(2);
  const { jobs } = postgresStore(dbs[0], codec);
  const [keys, speaker, hearer] = [
    new PostgresKeys(dbs[0]),
    ...dbs.map((db, index) => new Messages(db, `master${index}`, () => {})),
  ] as const;
  onTestFinished(() => hearer.close());
  await hearer.seek();
  await keys.write('accepted', 'web1', 'one');
  const reports = await watched(keys);
  await jobs.addReturn(result(1, 'a'));
  const large = randomBytes(100_000);
  for (const number of [1, 1]) await speaker.post(number, large, 60_000);
  await server.stop();
  await expect(jobs.addReturn(result(1, 'b'))).rejects.toThrow('The master cannot write its store (PostgreSQL at');
  await server.start();
  // Without triggers there is no notification.
  await query(url, "SET session_replication_role = replica; UPDATE saltpan.keys SET pem = 'two'");
  await expect.poll(() => jobs.getReturn(jid(1), 'a')).toBeDefined();
  await expect.poll(() => reports).toContain('web1');
  const letters = [];
  for await (const letter of hearer.unread()) letters.push([letter.body.equals(large), letter.ageMs > 60_000]);
  expect(letters).toEqual([[true, true]]);
});

test('writes work again once a database is no longer read-only', async () => {
  const { url } = await several(1);
  const alter = (how: string) => query(url, `BEGIN READ WRITE; ALTER DATABASE ${url.split('/').at(-1)} ${how}; COMMIT`);
  await alter('SET default_transaction_read_only = on');
  const { jobs } = postgresStore(await open(url), codec);
  await expect(jobs.add(job(1))).rejects.toThrow('in a read-only transaction');
  await alter('RESET ALL');
  await expect.poll(() => jobs.add(job(1))).toBe(true);
});

test('the password can come from the environment', async () => {
  const url = (await server.database()).replace(/salt:.*@/, 'salt@');
  vi.stubEnv('PGPASSWORD', PASSWORD);
  onTestFinished(() => void vi.unstubAllEnvs());
  expect(await (await open(url)).rows('SELECT current_user::text')).toEqual([['salt']]);
});
