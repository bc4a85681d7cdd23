import { mkdtempSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { pack, unpack } from '../../src/protocol/codec.js';
import { Database } from '../../src/store/sqlite/database.js';
import { openSqliteStore } from '../../src/store/sqlite/open.js';
import { MIGRATIONS } from '../../src/store/sqlite/schema.js';
import { SqliteJobs } from '../../src/store/sqlite/tables.js';
import { Records } from '../../src/store/tables/records.js';
import { dict } from '../../src/value/value.js';
import { jid, job, result, storeContract } from './contract.js';

const codec = { pack, unpack };
const root = mkdtempSync(join(tmpdir(), 'saltpan-store-'));
const newFolder = () => mkdtempSync(join(root, 'db'));
const newPath = () => join(newFolder(), 'store.db');

afterAll(() => rmSync(root, { recursive: true }));

describe('the contract', () => {
  storeContract(async () => {
    const path = newPath();
    return () => openSqliteStore(path, codec);
  });
});

test('only the owner can read its files, and they hold no token', async () => {
  const folder = newFolder();
  writeFileSync(join(folder, 'store.db'), '', { mode: 0o644 });
  const store = await openSqliteStore(join(folder, 'store.db'), codec);
  await store.tokens.add('a-secret-token', dict(), 1);
  const files = readdirSync(folder).map((name) => join(folder, name));
  expect(files.map((file) => statSync(file).mode & 0o777)).toEqual([0o600, 0o600, 0o600]);
  expect(files.some((file) => readFileSync(file).includes('a-secret-token'))).toBe(false);
  await store.close();
});

test('a later release migrates the data, and this one then refuses the file', async () => {
  const path = newPath();
  const store = await openSqliteStore(path, codec);
  await store.jobs.add(job(1));
  await store.close();
  const later = new Database(path);
  expect(() => later.migrate([...MIGRATIONS, 'DELETE FROM jobs; NONSENSE'])).toThrow(/syntax error/);
  later.migrate([...MIGRATIONS, 'ALTER TABLE jobs ADD note TEXT']);
  expect(later.rows('SELECT jid, note FROM jobs')).toEqual([[jid(1), null]]);
  later.close();
  await expect(openSqliteStore(path, codec)).rejects.toThrow(
    /has schema version 2, but this release knows only up to 1/,
  );
});

test('a file that is no database is named and left alone', async () => {
  const [path, text] = [newPath(), 'not a database\n'.repeat(100)];
  writeFileSync(path, text);
  await expect(openSqliteStore(path, codec)).rejects.toThrow(`The store ${path} is damaged: file is not a database`);
  expect(readFileSync(path, 'utf8')).toBe(text);
});

test('with no room a write fails by itself, leaves nothing, and works once there is room', async () => {
  const db = new Database(newPath());
  db.migrate(MIGRATIONS);
  const jobs = new SqliteJobs(db, new Records('store', codec));
  db.rows('PRAGMA max_page_count = 60');
  const large = result(1, 'large', 'x'.repeat(1_000_000));
  const outcomes = await Promise.allSettled([result(1, 'a'), large, result(1, 'b')].map((one) => jobs.addReturn(one)));
  expect(outcomes).toMatchObject([
    { value: true },
    { reason: { name: 'StoreError', message: expect.stringContaining('the disk is full') } },
    { value: true },
  ]);
  expect(await jobs.getReturn(jid(1), 'large')).toBeUndefined();
  db.rows('PRAGMA max_page_count = 10000');
  expect(await jobs.addReturn(large)).toBe(true);
  db.close();
});

test('commits are flushed to disk, and pruning gives the space back', async () => {
  const db = new Database(newPath());
  db.migrate(MIGRATIONS);
  expect(db.rows('PRAGMA synchronous')).toEqual([[2]]);
  const jobs = new SqliteJobs(db, new Records('store', codec));
  await jobs.add(job(1));
  await jobs.addReturn(result(1, 'a', 'x'.repeat(10_000_000)));
  await jobs.prune({ keepSeconds: 0, maxBytes: 1 }, Date.now());
  await db.shrink();
  expect(db.rows<[number]>('PRAGMA page_count')[0]?.[0]).toBeLessThan(50);
  db.close();
});
