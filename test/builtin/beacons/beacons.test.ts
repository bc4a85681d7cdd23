import { appendFileSync, mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { type Beacon, openBeacon } from '../../../src/builtin/beacons/kinds/beacon.js';
import { openLoad } from '../../../src/builtin/beacons/kinds/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { toDict, toPlain } from '../../support/values.js';

const quiet = { warn: () => {}, call: async () => null };
const poll = async (beacon: Beacon) => (await beacon.poll()).map(({ tag, data }) => ({ tag, ...toPlain(data) }));

test('inotify tells what happened to files, in new folders too', async () => {
  const dir = tempFolder();
  writeTree(dir, { 'tree/old': 'a', single: 'a' });
  const [tree, single] = [join(dir, 'tree'), join(dir, 'single')];
  const mask = ['create', 'delete', 'modify', 'moved_from', 'moved_to'];
  const files = { [tree]: { mask, recurse: true, auto_add: true, exclude: ['*.swp'] }, [single]: null };
  const beacon = await openBeacon('inotify', toDict({ files }), silentLogger, quiet.call);
  onTestFinished(() => beacon.close?.());
  async function sees(change: () => void, ...expected: string[]) {
    const seen = new Set<string>();
    change();
    const look = async () => {
      for (const event of await poll(beacon))
        seen.add(`${event.tag} ${event.path} ${event.change}`.replaceAll(`${dir}/`, ''));
      return [...seen].sort();
    };
    await expect.poll(look, { interval: 10 }).toEqual(expected);
  }
  await sees(() => writeTree(dir, { 'tree/x.swp': '', 'tree/new': '' }), 'tree tree/new IN_CREATE');
  await sees(() => appendFileSync(join(tree, 'old'), 'b'), 'tree tree/old IN_MODIFY');
  await sees(() => mkdirSync(join(tree, 'sub')), 'tree tree/sub IN_CREATE|IN_ISDIR');
  await sees(() => writeFileSync(join(tree, 'sub/f'), ''), 'tree/sub tree/sub/f IN_CREATE');
  await sees(() => rmSync(join(tree, 'new')), 'tree tree/new IN_DELETE');
  await sees(
    () => renameSync(join(tree, 'old'), join(tree, 'b')),
    'tree tree/b IN_MOVED_TO',
    'tree tree/old IN_MOVED_FROM',
  );
  await sees(() => renameSync(join(tree, 'x.swp'), single), 'single single IN_MODIFY');
});

test('service reports changes only, if so asked', async () => {
  const status = [true, true, false, false];
  const beacon = await openBeacon(
    'service',
    toDict({ services: { web: { onchangeonly: true, uncleanshutdown: '/' } } }),
    silentLogger,
    async () => status.shift() ?? null,
  );
  const event = (web: object) => [{ tag: 'web', service_name: 'web', web }];
  expect([await poll(beacon), await poll(beacon), await poll(beacon), await poll(beacon)]).toEqual([
    event({ running: true }),
    [],
    event({ running: false, uncleanshutdown: true }),
    [],
  ]);
});

test('load reports what is out of range', async () => {
  const counts = async (settings: object) => {
    const loads = [1, 3, 4, 1, 3];
    const beacon = openLoad(toDict({ averages: { '1m': [0, 2] }, ...settings }), quiet, () => [
      loads.shift() ?? 0,
      0,
      0,
    ]);
    return (await Promise.all(loads.map(() => 0).map(() => poll(beacon)))).map((events) => events[0]?.['1m'] ?? 0);
  };
  expect(await counts({})).toEqual([0, 3, 4, 0, 3]);
  expect(await counts({ onchangeonly: true })).toEqual([0, 3, 0, 0, 3]);
});

test('diskusage reports mount points at or past their limit', async () => {
  const usage = async (limit: string) =>
    poll(await openBeacon('diskusage', toDict({ '/': limit }), silentLogger, quiet.call));
  expect(await usage('0%')).toEqual([{ mount: '/', diskusage: expect.any(Number) }]);
  expect(await usage('101%')).toEqual([]);
  await expect(usage('full')).rejects.toThrow('must be a percentage');
});
