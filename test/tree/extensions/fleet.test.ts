import { join } from 'node:path';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { silentLogger } from '../../../src/core/logger.js';
import { fetchDefaultPillar } from '../../../src/minion/link/pillar.js';
import { Dict } from '../../../src/value/value.js';
import { Fleet, type Node } from '../../support/fleet.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { byId, jsModule } from './sources.js';

const fleet = new Fleet({
  states: {
    'top.sls': "base: {'*': [s]}",
    's.sls': '{{ grains.rack }}-{{ pillar.rack }}: test.nop',
    '_grains/rack.js': jsModule({ f: "() => ({ rack: 'r12', grain_pid: process.pid })" }),
    '_modules/site.js': jsModule({
      version: '() => 1',
      quit: '() => process.exit(7)',
      who: "(_, c) => c.grains.get('id')",
    }),
    '_modules/test.js': jsModule({ echo: '() => process.pid' }),
    '_runners/report.js': jsModule({ up: "async (_, ctx) => ({ answering: await ctx.call('manage.up') })" }),
  },
  pillar: {
    'top.sls': "base: {'*': [p]}",
    'p.sls':
      "{rack: {{ grains.get('rack', 'none') }}, who: {{ salt['site.who']() if 'site.who' in salt else 'nobody' }} }",
  },
});
let master: Node;
let minion: Node;
let highstate: object;
const salt = async (...args: string[]) => (await master.json('salt', '-t', '40', ...args)).web1;

beforeAll(async () => {
  ({
    master,
    minions: [minion],
  } = await fleet.running(['web1']));
  highstate = await salt('web1', 'state.apply');
});
afterAll(() => fleet.close());

test('the first highstate brings grains that its own states, pillar and later targets use', async () => {
  expect(Object.keys(byId(highstate))).toEqual(['r12-r12']);
  expect(await salt('-G', 'rack:r12', 'grains.get', 'grain_pid')).not.toBeOneOf([undefined, '', minion.process?.pid]);
});

test('a function that replaces a light one runs outside the daemon', async () => {
  const pid = await salt('web1', 'test.echo', 'x');
  expect(pid).toBeTypeOf('number');
  expect(pid).not.toBe(minion.process?.pid);
});

test('a module that exits fails only its job, and a changed one needs no restart', async () => {
  expect(await salt('web1', 'site.quit')).toContain('Died during the job');
  expect(await salt('web1', 'site.version')).toBe(1);
  writeTree(fleet.states, {
    '_modules/site.js': jsModule({ version: '() => 2', who: "(_, c) => c.grains.get('id')" }),
  });
  expect(await salt('web1', 'saltutil.sync_modules')).toEqual(['modules.site']);
  expect(await salt('web1', 'site.version')).toBe(2);
});

test('the master syncs runners, and modules for rendering pillar', async () => {
  expect(await master.json('salt-run', 'saltutil.sync_all')).toMatchObject({ runners: ['runners.report'] });
  expect(await master.json('salt-run', 'report.up')).toEqual({ answering: ['web1'] });
  expect(await salt('web1', 'pillar.items')).toEqual({ rack: 'r12', who: 'web1' });
});

test('with local roots, pillar calls modules outside the daemon too', async () => {
  const root = tempFolder({
    'modules/site.js': jsModule({ pid: '() => process.pid' }),
    'pillar/top.sls': "base: {'*': [p]}",
    'pillar/p.sls': "pid: {{ salt['site.pid']() }}",
  });
  const config = { file_client: 'local', module_dirs: [root], pillar_roots: { base: [join(root, 'pillar')] } };
  const { opts } = await loadConfig('minion', fleet.masterless('local', config).configDir);
  const host = { opts, log: silentLogger, signal: new AbortController().signal };
  const unused = { extended: false, request: () => Promise.reject(new Error('the master was asked')) };
  const pid = (await fetchDefaultPillar(host, unused, new Dict())).get('pid');
  expect(pid).toBeTypeOf('number');
  expect(pid).not.toBe(process.pid);
});
