import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { pack, unpack } from '../../src/protocol/codec.js';
import { KeyFiles } from '../../src/store/keys/key-files.js';
import { copyIntoPostgres } from '../../src/store/postgres/copy.js';
import { openDatabase, postgresStore } from '../../src/store/postgres/open.js';
import { openSqliteStore } from '../../src/store/sqlite/open.js';
import { jid, job, place } from '../store/contract.js';
import { Fleet } from '../support/fleet.js';
import { tempFolder } from '../support/folders.js';
import { query, usePostgres } from './postgres.js';

const server = usePostgres();

function contents(folder: string) {
  const paths = readdirSync(folder, { recursive: true, encoding: 'utf8' }).map((name) => join(folder, name));
  return paths.map((path) => [path, statSync(path).isFile() && readFileSync(path, 'base64')]);
}

test("one command copies a SQLite master's keys and data, leaves them as they were, and can be repeated", async () => {
  const fleet = Fleet.forTest();
  const { master, minions } = await fleet.running(['web1'], {}, { grains: { role: 'shop' } });
  const pem = readFileSync(join(master.root, 'pki/minions/web1'));
  for (const path of ['minions_pre/new1', 'minions_rejected/bad1']) writeFileSync(join(master.root, 'pki', path), pem);
  await master.run('salt', 'web1', 'mine.send', 'test.ping');
  const echoed = /\d{20}/.exec((await master.run('salt', '-v', 'web1', 'test.echo', 'before')).stdout)?.[0] ?? '';
  await minions[0].kill('SIGTERM');
  const kept = await master.run('salt', '--async', '--deliver-within=1h', 'web1', 'test.echo', 'kept');
  const copy = () => master.run('salt-master', '--copy-to-postgres');
  master.configure({ store_url: await server.database(), auto_accept: false });
  expect(await copy()).toMatchObject({ status: 1, stderr: expect.stringContaining('already running') });

  // After a crash, the latest writes are only in SQLite's log.
  await master.kill();
  // The copy takes the master's lock, which is no part of its data.
  const source = () =>
    ['pki', 'cache'].map((name) =>
      contents(join(master.root, name)).filter(([path]) => !path.includes('.salt-master.lock')),
    );
  const before = source();
  expect(await copy()).toMatchObject({ status: 0, stdout: expect.stringMatching(/keys: 3 of 3.*waiting: 1 of 1/s) });
  expect(source()).toEqual(before);

  await master.start();
  expect(await master.json('salt-run', 'jobs.lookup_jid', echoed)).toEqual({ web1: 'before' });
  expect(await master.json('salt-run', 'mine.get', 'role:shop', 'test.ping', 'grain')).toEqual({ web1: true });
  await minions[0].start();
  const jid = /\d{20}/.exec(kept.stdout)?.[0] ?? '';
  await expect.poll(() => master.json('salt-run', 'jobs.lookup_jid', jid)).toEqual({ web1: 'kept' });
  await master.run('salt-key', '-y', '-d', 'new1');
  expect(await master.kill('SIGTERM')).toBe(0);

  expect((await copy()).stdout).not.toMatch(/: [1-9]/);
  expect(await master.json('salt-key', '-L')).toMatchObject({
    minions: ['web1'],
    minions_pre: [],
    minions_rejected: ['bad1'],
  });
  await master.run('salt-key', '-y', '--include-accepted', '-r', 'web1');
  expect(await copy()).toMatchObject({ status: 1, stderr: expect.stringContaining('The key of web1 was left out') });
});

test('a minion whose ID has another key in PostgreSQL is left out whole, until that one is deleted', async () => {
  const [fleet, store_url] = [Fleet.forTest(), await server.database()];
  const { master } = await fleet.running(['web1']);
  await master.kill('SIGTERM');
  master.configure({ store_url });
  await master.run('salt-key', '-L');
  await query(store_url, "INSERT INTO saltpan.keys VALUES ('web1', 'accepted', 'another')");
  const copy = () => master.run('salt-master', '--copy-to-postgres');
  expect(await copy()).toMatchObject({
    status: 1,
    stdout: expect.stringMatching(/keys: 0 of 1.*minion_data: 0 of 1/s),
  });
  await master.run('salt-key', '-y', '-d', 'web1');
  expect(await copy()).toMatchObject({
    status: 0,
    stdout: expect.stringMatching(/keys: 1 of 1.*minion_data: 1 of 1/s),
  });
});

test('waiting jobs are copied in their order, whatever their IDs', async () => {
  const [folder, numbers] = [tempFolder(), Array.from({ length: 250 }, (_, n) => (n * 101) % 250)];
  const source = await openSqliteStore(join(folder, 'saltpan.db'), { pack, unpack });
  await Promise.all(numbers.map((n) => source.jobs.add(job(n), [place(n, 'a')])));
  await source.close();
  const db = await openDatabase(await server.database());
  onTestFinished(() => db.close());
  await copyIntoPostgres(db, new KeyFiles(folder), join(folder, 'saltpan.db'));
  const copied = await postgresStore(db, { pack, unpack }).waiting.list({ id: 'a' });
  expect(copied.map((entry) => entry.jid)).toEqual(numbers.map(jid));
});
