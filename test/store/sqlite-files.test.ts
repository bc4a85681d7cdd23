import {
  copyFileSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import Libsql from 'libsql';
import { afterAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { loggerTo } from '../../src/core/logger.js';
import { pack, unpack } from '../../src/protocol/codec.js';
import { Database } from '../../src/store/sqlite/database.js';
import { OpenFiles } from '../../src/store/sqlite/files.js';
import { openSqliteStore } from '../../src/store/sqlite/open.js';
import { dict } from '../../src/value/value.js';
import { makeFolder, removeFolder } from '../support/folders.js';
import { jid, job, place, result } from './contract.js';

const PAGE = 4096;
const root = makeFolder();
let folders = 0;
afterAll(() => removeFolder(root));

function newPath() {
  const folder = join(root, String(++folders));
  mkdirSync(folder);
  return join(folder, 'saltpan.db');
}

async function open(path = newPath()) {
  const logged: string[] = [];
  const log = loggerTo(({ message }) => logged.push(message));
  return { path, logged, store: await openSqliteStore(path, { pack, unpack }, log) };
}

/** A running store with job 1, which waits for `away` and has a result from `a`. */
async function filled(path = newPath()) {
  const opened = await open(path);
  const waiting = { jid: jid(1), id: 'away', expires: Date.now() + 1e7, delivered: false, caller: dict() };
  await opened.store.jobs.add(job(1), [waiting]);
  await opened.store.jobs.addReturn(result(1, 'a', 'x'.repeat(20 * PAGE)));
  return opened;
}

async function stopped() {
  const { path, store } = await filled();
  await store.close();
  return copyOf(path, ['']);
}

/** By default the copy is what a master would find after a crash. */
function copyOf(path: string, suffixes = ['', '-wal']) {
  const copy = newPath();
  for (const suffix of suffixes) copyFileSync(path + suffix, copy + suffix);
  return copy;
}

async function contentsOf(path: string) {
  const { store } = await open(path);
  const returned = [];
  for await (const { id } of store.jobs.returns(jid(1))) returned.push(id);
  const waiting = (await store.waiting.list({})).map(({ id }) => id);
  await store.close();
  return { returned, waiting };
}

const filesBeside = (path: string) =>
  Object.fromEntries(readdirSync(dirname(path)).map((name) => [name, readFileSync(join(dirname(path), name), 'hex')]));

test('after a stop the one file holds everything', async () => {
  expect(await contentsOf(await stopped())).toEqual({ returned: ['a'], waiting: ['away'] });
});

test('a store that has everything in its log, as earlier releases left it, opens whole', async () => {
  const running = await filled();
  const path = copyOf(running.path);
  expect(statSync(path).size).toBe(PAGE);
  expect(await contentsOf(path)).toEqual({ returned: ['a'], waiting: ['away'] });
  expect(await contentsOf(copyOf(path, ['']))).toEqual({ returned: ['a'], waiting: ['away'] });
  await running.store.close();
});

describe('while the master runs', () => {
  const losses: Record<string, (path: string) => void> = {
    'its folder': (path) => rmSync(dirname(path), { recursive: true }),
    'the file': (path) => rmSync(path),
    'the log': (path) => rmSync(`${path}-wal`),
    "the log's index": (path) => rmSync(`${path}-shm`),
  };

  test.each(Object.entries(losses))(
    'the next write after the loss of %s is safe, with all before it',
    async (_, lose) => {
      const { path, store, logged } = await filled();
      lose(path);
      await store.jobs.addReturn(result(1, 'b'));
      expect(await contentsOf(copyOf(path))).toEqual({ returned: ['a', 'b'], waiting: ['away'] });
      lose(path);
      await store.close();
      expect(await contentsOf(copyOf(path, ['']))).toEqual({ returned: ['a', 'b'], waiting: ['away'] });
      expect(logged).toEqual(Array(2).fill(expect.stringContaining('was removed or replaced while the master ran')));
      const modes = readdirSync(dirname(path)).map((name) => statSync(join(dirname(path), name)).mode & 0o777);
      expect(new Set(modes)).toEqual(new Set([0o600]));
    },
  );

  test('a loss is mended with no write to prompt it', async () => {
    const { path, store, logged } = await filled();
    rmSync(dirname(path), { recursive: true });
    await expect.poll(() => logged).toHaveLength(1);
    expect(await contentsOf(copyOf(path))).toEqual({ returned: ['a'], waiting: ['away'] });
    await store.close();
  });

  test('a loss during a commit is mended before the write resolves, and the settings stay', async () => {
    const path = newPath();
    const db = new Database(path);
    db.migrate(['CREATE TABLE t (n)']);
    await db.transact(() => {
      db.run(['INSERT INTO t VALUES (1)']);
      rmSync(dirname(path), { recursive: true });
    });
    expect(new Database(copyOf(path)).rows('SELECT n FROM t')).toEqual([[1]]);
    const settings = ['synchronous', 'auto_vacuum', 'journal_mode'].map((name) => db.rows(`PRAGMA ${name}`));
    expect(settings.flat(2)).toEqual([2, 2, 'wal']);
    db.close();
  });

  test('writes fail for as long as no new file can be made', async () => {
    const { path, store } = await filled();
    rmSync(dirname(path), { recursive: true });
    writeFileSync(dirname(path), '');
    await expect(store.jobs.addReturn(result(1, 'b'))).rejects.toThrow(/a new store cannot be made: EEXIST/);
    rmSync(dirname(path));
    await expect.poll(() => store.jobs.addReturn(result(1, 'b'))).toBe(true);
    expect(await contentsOf(copyOf(path))).toEqual({ returned: ['a', 'b'], waiting: ['away'] });
    await store.close();
  });

  test('a removal that takes the copy too fails no write', async () => {
    const { path, store, logged } = await filled();
    const { replace } = OpenFiles.prototype;
    const spy = vi.spyOn(OpenFiles.prototype, 'replace').mockImplementationOnce(function (fill) {
      return replace.call(this, (draft) => {
        fill(draft);
        rmSync(dirname(path), { recursive: true });
      });
    });
    onTestFinished(() => spy.mockRestore());
    rmSync(path);
    await store.jobs.addReturn(result(1, 'b'));
    expect(await contentsOf(copyOf(path))).toEqual({ returned: ['a', 'b'], waiting: ['away'] });
    expect(logged).toEqual([expect.stringContaining('has made a new store')]);
    await store.close();
  });

  test('a copy that does not finish leaves the old file whole', async () => {
    const { path, store } = await filled();
    rmSync(`${path}-wal`);
    const replace = vi.spyOn(OpenFiles.prototype, 'replace').mockImplementation(() => {
      throw new Error('killed');
    });
    onTestFinished(() => replace.mockRestore());
    await expect(store.close()).rejects.toThrow('killed');
    expect(await contentsOf(copyOf(path, ['']))).toEqual({ returned: ['a'], waiting: ['away'] });
  });

  test('a file that is touched during a backup still takes writes', async () => {
    const { path, store } = await filled();
    const backup = new Libsql(path);
    backup.exec('BEGIN; SELECT count(*) FROM jobs');
    utimesSync(path, 1, 1);
    expect(await store.jobs.addReturn(result(1, 'b'))).toBe(true);
    backup.exec('COMMIT');
    backup.close();
    await store.close();
  });

  test('a backup that is moved into its place is kept beside it', async () => {
    const [{ path, store, logged }, backup] = [await filled(), await stopped()];
    const bytes = readFileSync(backup);
    await store.jobs.addReturn(result(1, 'b'));
    renameSync(backup, path);
    await store.jobs.addReturn(result(1, 'c'));
    expect((await contentsOf(copyOf(path))).returned).toEqual(['a', 'b', 'c']);
    expect(readFileSync(/is now (\S+)\. /.exec(logged[0] ?? '')?.[1] ?? '').equals(bytes)).toBe(true);
    await store.close();
  });

  test('a store behind a symbolic link stays there', async () => {
    const [link, target] = [newPath(), await stopped()];
    symlinkSync(target, link);
    const { store } = await open(link);
    rmSync(`${target}-wal`);
    await store.jobs.addReturn(result(1, 'b'));
    expect((await contentsOf(copyOf(target))).returned).toEqual(['a', 'b']);
    await store.close();
  });

  test('a file that was touched is still used, and one that was cut short takes no more writes', async () => {
    const { path, store, logged } = await open(await stopped());
    utimesSync(path, 1, 1);
    await store.jobs.addReturn(result(1, 'b'));
    expect(logged).toEqual([expect.stringContaining('is sound, though another program wrote to it')]);
    truncateSync(path);
    const damage = 'is damaged: another program wrote to it while the master ran';
    await expect(store.jobs.addReturn(result(1, 'c'))).rejects.toThrow(damage);
    await expect(store.close()).rejects.toThrow(damage);
  });
});

describe('damage', () => {
  const remedy = (path: string) => `With the master stopped, move ${path}* to another folder.`;
  const kinds: Record<string, (path: string) => void> = {
    'file is not a database': (path) => writeFileSync(path, 'garbage'.repeat(1000)),
    'database disk image is malformed': (path) => truncateSync(path, 3 * PAGE),
    'it is empty, though its log': (path) => {
      renameSync(path, `${path}-wal`);
      writeFileSync(path, '');
    },
    'it has tables but no schema version': (path) => {
      const other = new Libsql(path);
      other.exec('PRAGMA user_version = 0');
      other.close();
    },
  };

  test.each(Object.entries(kinds))('"%s" stops the start, and changes nothing', async (cause, spoil) => {
    const path = await stopped();
    spoil(path);
    const before = filesBeside(path);
    const message = await open(path).catch((error) => error.message);
    expect(message).toContain(`The store ${path} is damaged: ${cause}`);
    expect(message).toContain(remedy(path));
    expect(filesBeside(path)).toMatchObject(before);
    const away = dirname(newPath());
    for (const name of Object.keys(filesBeside(path))) renameSync(join(dirname(path), name), join(away, name));
    copyFileSync(await stopped(), path);
    expect((await contentsOf(path)).returned).toEqual(['a']);
  });

  test('a torn page is named when it is read, and the rest goes on working', async () => {
    const path = await stopped();
    const bytes = readFileSync(path);
    const page = Math.floor(bytes.indexOf('x'.repeat(PAGE - 8)) / PAGE) * PAGE;
    writeFileSync(path, bytes.fill(0xff, page, page + PAGE));
    const { store } = await open(path);
    await expect(store.jobs.getReturn(jid(1), 'a')).rejects.toThrow(remedy(path));
    expect(await store.jobs.add(job(2))).toBe(true);
    await store.close();
  });

  test.each([
    ['is gone, so its log was moved to', (path: string) => rmSync(path)],
    ['log is damaged, and was moved to', (path: string) => writeFileSync(`${path}-wal`, 'garbage')],
  ])('a log that SQLite would discard is kept: %s', async (message, spoil) => {
    const running = await filled();
    const path = copyOf(running.path);
    spoil(path);
    const bytes = readFileSync(`${path}-wal`);
    const { store, logged } = await open(path);
    expect(logged).toEqual([expect.stringContaining(message)]);
    expect(readFileSync(/moved to (\S+\d)/.exec(logged[0] ?? '')?.[1] ?? '').equals(bytes)).toBe(true);
    await Promise.all([store.close(), running.store.close()]);
  });

  test('a damaged record is named, and the others can be read', async () => {
    const { path, store } = await filled();
    await store.jobs.addReturn(result(1, 'b'));
    await store.minions.saveData('a', { grains: dict() });
    await store.mine.update('a', dict({ 'test.ping': true }), { replace: false });
    const other = new Libsql(path);
    other.exec(`
      UPDATE returns SET load = x'c1' WHERE id = 'a'; UPDATE jobs SET load = x'01'; UPDATE waiting SET caller = x'';
      UPDATE minion_data SET grains = x'81'; UPDATE mine SET entry = x'c1'`);
    other.close();
    const failures = {
      [`the result of job ${jid(1)} from a cannot be read .* from a backup`]: () => store.jobs.getReturn(jid(1), 'a'),
      [`job ${jid(1)} cannot be read .it is not a mapping`]: () => store.jobs.get(jid(1)),
      [`the entry of job ${jid(1)} in the queue of away cannot be read`]: () => store.waiting.list({}),
      'the grains or pillar of a cannot be read .* Restart that minion': () => store.minions.data('a'),
      'test.ping in the mine of a cannot be read .* Run mine.flush': () => store.mine.byFunction('test.ping'),
    };
    for (const [message, read] of Object.entries(failures)) {
      await expect(read()).rejects.toThrow(new RegExp(`is damaged: ${message}`));
    }
    expect(await store.jobs.getReturn(jid(1), 'b')).toMatchObject({ id: 'b' });
    await store.close();
  });

  test('an empty file is started afresh, with a warning', async () => {
    const path = newPath();
    writeFileSync(path, '');
    const { store, logged } = await open(path);
    expect(logged).toEqual([`The store ${path} is empty, so the master starts with no jobs or results.`]);
    await store.close();
  });
});

test('waiting jobs keep their order through deletions, a store that is made again, and a vacuum', async () => {
  const { path, store } = await open();
  const keep = (n: number) => store.jobs.add(job(n), [place(n, 'a')]);
  for (const n of [6, 9, 3, 8]) await keep(n);
  for (const n of [6, 8]) await store.waiting.remove(jid(n), 'a');
  await keep(1);
  rmSync(dirname(path), { recursive: true });
  await keep(5);
  await store.close();
  const copy = copyOf(path, ['']);
  new Libsql(copy).exec('VACUUM');
  const { store: vacuumed } = await open(copy);
  onTestFinished(() => vacuumed.close());
  await vacuumed.jobs.add(job(2), [place(2, 'a')]);
  expect((await vacuumed.waiting.list({ id: 'a' })).map((entry) => entry.jid)).toEqual([9, 3, 1, 5, 2].map(jid));
});
