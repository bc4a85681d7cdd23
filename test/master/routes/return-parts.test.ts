import { createHash } from 'node:crypto';
import { readdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { ReturnParts } from '../../../src/master/routes/return-parts.js';
import { pack } from '../../../src/protocol/codec.js';
import { dict } from '../../../src/value/value.js';
import { Fleet } from '../../support/fleet.js';
import { toPlain } from '../../support/values.js';

const packed = pack(dict({ jid: '1', id: 'forged', return: 'x'.repeat(100) }));
const sha256 = createHash('sha256').update(packed).digest('hex');

async function setUp() {
  const master = await Fleet.forTest().master({ max_message_size: 1 });
  const { opts } = await loadConfig('master', master.configDir);
  const store = { returns: [], outcome: 'stored' };
  const start = () =>
    new ReturnParts(opts, silentLogger, async (_, load) => {
      store.returns.push(toPlain(load));
      return dict({ outcome: store.outcome });
    });
  const parts = start();
  const send = async (offset, end, { id = 'web1', ...changes } = {}) => {
    const load = dict({
      jid: '1',
      sha256,
      size: packed.length,
      offset,
      data: packed.subarray(offset, end),
      ...changes,
    });
    return toPlain(await parts.routes._saltpan_return_part({ id, extended: true }, load));
  };
  return { store, start, send, folder: join(master.root, 'cache/saltpan-returns/v1') };
}

test("parts add up in order, under their sender's ID, and a missed acknowledgement is repeated", async () => {
  const { store, send, folder } = await setUp();
  expect([await send(0, 10), await send(0, 10), await send(20, 30)]).toEqual(Array(3).fill({ held: 10 }));
  expect(await send(10, 20, { id: 'web2' })).toEqual({ held: 0 });
  expect([await send(10), await send(0, 10)]).toEqual(Array(2).fill({ outcome: 'stored' }));
  expect(store.returns).toEqual([{ cmd: '_return', jid: '1', id: 'web1', return: 'x'.repeat(100) }]);
  expect(readdirSync(folder)).toEqual([]);
});

test('a result that the store could not take is not sent again', async () => {
  const { store, send } = await setUp();
  store.outcome = 'failed';
  expect(await send(0)).toEqual({ outcome: 'failed' });
  store.outcome = 'stored';
  expect(await send(0, 10)).toEqual({ outcome: 'stored' });
});

test('a damaged or removed file starts again, and one that cannot be written asks for the whole', async () => {
  const { store, send, folder } = await setUp();
  await send(0, 10, { data: Buffer.alloc(10) });
  expect(await send(10)).toEqual({ held: 0 });
  await send(0, 10);
  rmSync(folder, { recursive: true });
  expect(await send(10)).toEqual({ held: 0 });
  writeFileSync(folder, '');
  expect(await send(0, 10)).toEqual({ held: null });
  expect(store.returns).toEqual([]);
});

test('unfinished results are bounded for each minion and in all', async () => {
  const { send } = await setUp();
  const begin = async (id, jid, size = 1 << 20) => (await send(0, 10, { id, jid, size })).held;
  await expect(begin('web1', '1', 2 << 20)).rejects.toThrow('max_message_size');
  await expect(begin('web1', '1', 5)).rejects.toThrow('ends after');
  expect([await begin('web1', '1'), await begin('web1', '2'), await begin('web1', '3')]).toEqual([10, 10, null]);
  for (let n = 0; n < 9; n++) expect(await begin('many', `${n}`, 100)).toBe(n < 8 ? 10 : null);
  for (let n = 0; n < 14; n++) expect(await begin(`db${n}`, '1')).toBe(n < 13 ? 10 : null);
});

test('abandoned results are removed', async () => {
  const { start, send, folder } = await setUp();
  await send(0, 10);
  const [old] = readdirSync(folder);
  utimesSync(join(folder, old), 0, 0);
  await send(0, 10, { jid: '2' });
  await expect(start().sweep(AbortSignal.abort())).rejects.toThrow('aborted');
  expect(readdirSync(folder)).toHaveLength(1);
  expect(readdirSync(folder)).not.toContain(old);
});
