import { readFileSync, rmSync, symlinkSync, truncateSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { Opts } from '../../src/config/opts.js';
import { loggerTo } from '../../src/core/logger.js';
import { importSaltCache } from '../../src/master/salt-import.js';
import { pack, unpack } from '../../src/protocol/codec.js';
import { openSqliteStore, sqlitePath } from '../../src/store/sqlite/open.js';
import { Dict, dict } from '../../src/value/value.js';
import { tempFolder, writeTree } from '../support/folders.js';

const HOUR = 3_600_000;

async function master(ids: string[], config = {}) {
  const cachedir = tempFolder();
  const store = await openSqliteStore(sqlitePath(cachedir), { pack, unpack });
  onTestFinished(() => store.close());
  const logged: string[] = [];
  const log = loggerTo(({ message }) => logged.push(message));
  const accepted = { has: (id: string) => ids.includes(id), ids: () => ids, onRevoked: () => {} };
  const opts = new Opts('master', dict({ cachedir, ...config }));
  const record = join(cachedir, 'salt-cache-imported.json');
  return {
    store,
    logged,
    cachedir,
    record,
    start: (signal = new AbortController().signal) => importSaltCache({ opts, log, store, accepted }, signal),
    saltWrites(files: Record<string, Dict>, ago = HOUR) {
      for (const [name, data] of Object.entries(files)) {
        writeTree(cachedir, { [name]: pack(data) });
        utimesSync(join(cachedir, name), new Date(Date.now() - ago), new Date(Date.now() - ago));
      }
    },
    importedAgo(ago: number) {
      writeTree(cachedir, { 'salt-cache-imported.json': JSON.stringify({ version: 1, time: Date.now() - ago }) });
      utimesSync(record, new Date(Date.now() - ago), new Date(Date.now() - ago));
    },
    ips: async () => Object.fromEntries(await store.mine.byFunction('ip')),
  };
}

test("both layouts are read, the newer file wins, and only an accepted minion's own files count", async () => {
  const { store, start, saltWrites, ips } = await master(['old', 'new.p', 'both', 'old:dev'], { pillarenv: 'prod' });
  saltWrites({ 'minions/both/mine.p': dict({ ip: 'stale', gone: 1 }) }, 2 * HOUR);
  saltWrites({
    'minions/old/data.p': dict({ grains: dict({ id: 'boss' }), pillar: dict({ a: 1 }) }),
    'minions/old/mine.p': dict({ ip: 'o' }),
    'grains/new.p.p': dict({ role: 'db' }),
    'pillar/new.p:prod.p': dict({ a: 2 }),
    'pillar/old:dev.p': dict({ a: 3 }),
    'mine/both.p': dict({ ip: 'b' }),
    'mine/stranger.p': dict({ ip: 's' }),
  });
  await start();
  expect(await ips()).toEqual({ old: 'o', both: 'b' });
  expect(await store.mine.byMinion('both')).toEqual(dict({ ip: 'b' }));
  expect(await Promise.all(['old', 'new.p', 'old:dev'].map((id) => store.minions.data(id)))).toEqual([
    { id: 'old', grains: dict({ id: 'old' }), pillar: dict({ a: 1 }) },
    { id: 'new.p', grains: dict({ role: 'db', id: 'new.p' }), pillar: dict({ a: 2 }) },
    { id: 'old:dev' },
  ]);
});

test('bad files are named and skipped, and left as they are', async () => {
  const bad = ['cut', 'empty', 'list', 'huge', 'link', 'folder', 'many'];
  const { start, saltWrites, ips, cachedir, logged } = await master(['good', ...bad]);
  const many = new Dict(Array.from({ length: 1001 }, (_, at) => [`f${at}`, at]));
  saltWrites({ 'mine/good.p': dict({ ip: 'g' }), 'mine/many.p': many });
  const cut = pack(dict({ ip: 'cut short' })).subarray(0, 8);
  writeTree(join(cachedir, 'mine'), {
    'cut.p': cut,
    'empty.p': '',
    'list.p': pack([1]),
    'huge.p': '',
    'folder.p/a': '',
  });
  truncateSync(join(cachedir, 'mine/huge.p'), 2 ** 32);
  symlinkSync('good.p', join(cachedir, 'mine/link.p'));
  await start();
  expect(await ips()).toEqual({ good: 'g' });
  for (const id of bad) expect(logged).toContainEqual(expect.stringContaining(`mine/${id}.p is not imported: `));
  expect(readFileSync(join(cachedir, 'mine/cut.p'))).toEqual(cut);
});

test('what is newer or deleted here stays so, and what Salt learnt during a switch back is taken', async () => {
  const ids = ['changed', 'flushed', 'rekeyed', 'seen', 'unsighted'];
  const { store, start, saltWrites, ips, importedAgo, record } = await master(ids);
  const all = (ip: string) => Object.fromEntries(ids.map((id) => [`mine/${id}.p`, dict({ ip })]));
  saltWrites(all('first'), 5 * HOUR);
  for (const id of ['seen', 'unsighted']) await store.mine.update(id, dict({ ip: 'ours' }), { replace: true });
  await store.minions.saveSightings([{ id: 'seen', lastSeen: Date.now(), extended: true }]);
  await start();
  await store.mine.update('changed', dict({ ip: 'ours' }), { replace: false });
  await store.mine.remove('flushed');
  const ours = { changed: 'ours', seen: 'ours', unsighted: 'ours' };
  rmSync(record);
  await start();
  expect(await ips()).toEqual({ ...ours, rekeyed: 'first' });
  await store.minions.forget('rekeyed');
  await start();
  expect(await ips()).toEqual(ours);

  importedAgo(4 * HOUR);
  saltWrites(all('second'), 3 * HOUR);
  await start();
  expect(await ips()).toEqual({ ...ours, changed: 'second', flushed: 'second', rekeyed: 'second' });

  // A copy without times makes every file look new.
  importedAgo(2 * HOUR);
  saltWrites(all('copied'), 0);
  utimesSync(record, new Date(), new Date());
  await start();
  expect(Object.values(await ips())).not.toContain('copied');
});

test('an interrupted import is finished by the next start', async () => {
  const ids = Array.from({ length: 450 }, (_, at) => `m${at}`);
  const { store, start, saltWrites, ips } = await master(ids);
  saltWrites(Object.fromEntries(ids.map((id) => [`mine/${id}.p`, dict({ ip: id })])));
  const [stop, adopt] = [new AbortController(), store.minions.adopt.bind(store.minions)];
  store.minions.adopt = (...given) => adopt(...given).then(() => stop.abort());
  await expect(start(stop.signal)).rejects.toThrow('aborted');
  expect(Object.keys(await ips())).toHaveLength(200);
  await start();
  expect(Object.keys(await ips())).toHaveLength(450);
});

test.each([
  [{ cache: 'redis' }, {}, false, "'cache' is redis"],
  [{ 'pillar.cache_driver': 'redis' }, { a: 'x' }, false, "'pillar.cache_driver' is not imported"],
  [{ minion_data_cache: false, enforce_mine_cache: true }, { a: 'x' }, false, 'the mine of 1'],
  [{}, { a: 'x' }, true, 'the pillar of 1'],
])('the options %j decide what is imported', async (config, mine, hasPillar, message) => {
  const { store, start, saltWrites, ips, logged } = await master(['a'], config);
  saltWrites({ 'mine/a.p': dict({ ip: 'x' }), 'pillar/a.p': dict({ a: 1 }) });
  await start();
  expect([await ips(), (await store.minions.data('a')).pillar !== undefined]).toEqual([mine, hasPillar]);
  expect(logged.join('\n')).toContain(message);
});
