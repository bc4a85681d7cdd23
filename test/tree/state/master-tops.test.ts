import { expect, test } from 'vitest';
import { Fleet } from '../../support/fleet.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';

const states = { 'top.sls': "base: {'*': [common]}", 'common.sls': 'a: test.nop', 'web1.sls': 'b: test.nop' };

test("a master's classifier adds states, and its failure stops the highstate", async () => {
  const [fleet, folder] = [Fleet.forTest({ states }), tempFolder({ enc: 'echo "classes: [$1]"' })];
  const master = await (await fleet.master({ master_tops: { ext_nodes: `sh ${folder}/enc` } })).start();
  const minion = fleet.minion(master, 'web1', { master_tops_first: true });
  expect(await minion.json('salt-call', 'state.show_top')).toEqual({ local: { base: ['web1', 'common'] } });
  writeTree(folder, { enc: 'echo hunter2 >&2; exit 3' });
  const { status, stdout } = await minion.run('salt-call', '--out=json', 'state.apply');
  expect([status, JSON.parse(stdout).local]).toEqual([
    1,
    ['The master_tops failed. Please see master log for details.'],
  ]);
  await expect.poll(() => master.logs()).toContain('ext_nodes failed: the command exited with status 3: hunter2');
});

test.each([
  ['web1', 'echo classes: web', "'classes' is not a list"],
  ['web1', 'no-such-classifier', 'no-such-classifier'],
  ['--all', 'true', 'taken for an option'],
])('for the minion %s, `%s` fails', async (id, ext_nodes, reason) => {
  const { call } = await masterless({ states, config: { id, master_tops: { ext_nodes } } });
  expect(await call('state.apply')).toEqual([expect.stringContaining(reason)]);
});

test('an unknown master top is named', async () => {
  const { call } = await masterless({ states, config: { master_tops: { reclass: {} }, salt_fallback: false } });
  expect(await call('state.apply')).toEqual([expect.stringContaining("The master top 'reclass'")]);
});
