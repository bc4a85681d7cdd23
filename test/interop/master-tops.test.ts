import { expect, test } from 'vitest';
import { Fleet, saltTools } from '../support/fleet.js';
import { tempFolder, writeTree } from '../support/folders.js';

test("Salt's minion gets the states of our master's classifier, and none when that fails", async () => {
  const fleet = Fleet.forTest({ states: { 'top.sls': "base: {'*': [common]}", 'common.sls': 'a: test.nop' } });
  const folder = tempFolder({ enc: 'echo "classes: [$1]"' });
  const master = await (await fleet.master({ master_tops: { ext_nodes: `sh ${folder}/enc` } })).start();
  const minion = fleet.minion(master, 'web1', {}, { tools: saltTools() });
  expect(await minion.json('salt-call', 'state.show_top')).toEqual({ local: { base: ['common', 'web1'] } });
  writeTree(folder, { enc: 'exit 3' });
  expect(await minion.run('salt-call', 'state.apply')).toMatchObject({
    status: 1,
    stdout: expect.not.stringContaining('test.nop'),
  });
});
