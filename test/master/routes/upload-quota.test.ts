import { createHash, randomUUID } from 'node:crypto';
import { readdirSync, rmSync, statSync } from 'node:fs';
import { expect, onTestFinished, test } from 'vitest';
import { startMaster } from '../wire.js';

const KIB = 1024;

async function pushing(config: object, files = {}) {
  const master = await startMaster({ file_recv: true, ...config }, files);
  onTestFinished(() => master.close());
  const minion = await master.signedIn('web1');
  const send = (name: string, loc: number, data: Buffer, size: number, more = {}, from = minion) =>
    from.request('_file_recv', { path: name.split('/'), loc, data, size, ...more });
  const push = (name: string, kib: number, from = minion) => {
    const data = Buffer.alloc(kib * KIB);
    const sha256 = createHash('sha256').update(data).digest('hex');
    return send(name, 0, data, data.length, { upload: randomUUID(), sha256 }, from);
  };
  return { master, send, push, path: (name: string) => master.path('cache/minions/web1', name) };
}

const overQuota = (option: string) => ({ error: expect.stringMatching(`'${option}' .* raise that option`) });

test('each minion has a quota of its own, which counts files from before the start and those removed since', async () => {
  const { master, push, path } = await pushing(
    { file_recv_quota: 1 },
    { 'cache/minions/web1/files/a/old': 'x'.repeat(600 * KIB) },
  );
  expect(await push('b', 424)).toBe(true);
  expect(await push('c', 1)).toEqual(overQuota('file_recv_quota'));
  expect(await push('c', 1024, await master.signedIn('web2'))).toBe(true);
  rmSync(path('files/a/old'));
  expect(await push('c', 600)).toBe(true);
  expect(readdirSync(path('incoming'))).toEqual([]);
});

test('replacing a file counts only what it grows by, even over the quota', async () => {
  const { push, path } = await pushing(
    { file_recv_quota: 1 },
    { 'cache/minions/web1/files/a': 'x'.repeat(2000 * KIB) },
  );
  expect(await push('a', 2001)).toEqual(overQuota('file_recv_quota'));
  expect(statSync(path('files/a')).size).toBe(2000 * KIB);
  for (const kib of [2000, 1024, 1024, 24]) expect(await push('a', kib)).toBe(true);
  expect(await push('b', 1000)).toBe(true);
  expect(await push('a', 25)).toEqual(overQuota('file_recv_quota'));
});

test('unfinished uploads count, by what they announce or by how far they have come', async () => {
  const { send, push } = await pushing({ file_recv_quota: 1 });
  const byte = Buffer.alloc(1);
  expect(await send('announced', 0, byte, 500 * KIB, { upload: 'a' })).toBe(true);
  expect(await send('unannounced', 500 * KIB, byte, 0, { upload: 'b' })).toBe(true);
  expect(await push('c', 100)).toEqual(overQuota('file_recv_quota'));
  expect(await send('unannounced', 600 * KIB, byte, 0, { upload: 'b' })).toEqual(overQuota('file_recv_quota'));
  expect(await push('c', 500)).toBe(true);
});

test('of uploads that arrive together, only those that fit are kept', async () => {
  const { push } = await pushing({ file_recv_quota: 1 });
  const replies = await Promise.all(Array.from({ length: 12 }, (_, number) => push(`file${number}`, 256)));
  expect(replies.filter((reply) => reply === true)).toHaveLength(4);
});

test("a stock minion's file cannot grow past the quota after it is in place", async () => {
  const { send, path } = await pushing({ file_recv_quota: 1 });
  const half = Buffer.alloc(512 * KIB);
  const replies = [];
  for (const at of [0, 1, 2]) replies.push(await send('log', at * half.length, half, 1));
  expect([replies, statSync(path('files/log')).size]).toEqual([[true, true, false], 1024 * KIB]);
});

test('empty files and folders count towards the number of files', async () => {
  const { push } = await pushing({ file_recv_quota_files: 4 });
  expect(await push('a/b/c/d/e', 0)).toEqual(overQuota('file_recv_quota_files'));
  for (const name of ['a/b/c', 'a/b/d', 'a/b/d']) expect(await push(name, 0)).toBe(true);
  expect(await push('e', 0)).toEqual(overQuota('file_recv_quota_files'));
});

test('the default follows file_recv_max_size, and 0 is no limit', async () => {
  const files = { 'cache/minions/web1/files/old': 'x'.repeat(1600 * KIB) };
  const small = { file_recv_max_size: 1 / 64 };
  expect(await (await pushing(small, files)).push('a', 1)).toEqual(overQuota('file_recv_quota'));
  const unlimited = await pushing({ ...small, file_recv_quota: 0, file_recv_quota_files: 0 }, files);
  expect(await unlimited.push('a', 1)).toBe(true);
});
