import { randomBytes } from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { Fleet, type Node, saltTools } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

const fleet = new Fleet();
const at = (...path: string[]) => join(fleet.dir, ...path);
let master: Node;

beforeAll(async () => {
  master = await (await fleet.master({ id: 'hub', salt_cp_chunk_size: 4096 })).start();
  await fleet.minion(master, 'ours').start();
  await fleet.minion(master, 'stock', {}, { tools: saltTools() }).start();
  await master.untilAnswering('ours', 'stock');
});
afterAll(() => fleet.close());

test("an orchestration drives one of our minions and one of Salt's together", async () => {
  writeTree(fleet.states, {
    'release.sls': `${at('log')}: {file.append: [text: '{{ grains.id }} runs {{ pillar.release }}']}`,
    'broken.sls': 'check: test.fail_without_changes',
    'roll.sls': `
release: {salt.state: [tgt: '*', sls: release, pillar: {release: v7}, batch: 1, timeout: 60]}
announce: {salt.function: [name: event.send, tgt: '*', arg: [shop/ready], timeout: 60]}
ready: {salt.wait_for_event: [name: shop/ready, id_list: [ours, stock], timeout: 60]}
broken: {salt.state: [tgt: '*', sls: broken, timeout: 60]}`,
  });
  const { data, retcode } = await master.json('salt-run', 'state.orchestrate', 'roll');
  expect(Object.values(data.hub)).toMatchObject([
    { result: true, comment: 'States ran successfully. Updating ours, stock.' },
    { result: true, changes: { ret: { ours: true, stock: true } } },
    { result: true },
    { result: false, comment: 'Run failed on minions: ours, stock' },
  ]);
  expect(retcode).toBe(1);
  expect(readFileSync(at('log'), 'utf8').split('\n').sort()).toEqual(['', 'ours runs v7', 'stock runs v7']);
});

test("salt-cp reaches Salt's minion, whole and in pieces", async () => {
  const blob = randomBytes(9000);
  writeTree(at('from'), { motd: 'é\n', empty: '', 'bin/blob': blob });
  const copy = (...args: string[]) => master.json('salt-cp', '-t', '60', ...args);
  expect(await copy('stock', at('from/motd'), at('motd'))).toEqual({ stock: { [at('motd')]: true } });
  expect(Object.values((await copy('-C', 'stock', at('from'), at('to'))).stock)).toEqual([true, true, true]);
  expect([readFileSync(at('motd'), 'utf8'), readFileSync(at('to/from/bin/blob'))]).toEqual(['é\n', blob]);
  expect(statSync(at('to/from/empty')).size).toBe(0);
});
