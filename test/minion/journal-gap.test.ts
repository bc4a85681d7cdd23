import { existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';
import { removeInUse, writeTree } from '../support/folders.js';
import { ScriptedMaster } from './scripted-master.js';

test.each([
  ['missing', undefined, 1],
  ['damaged', '{"version":1}\n{"beg\n{"end":"1"}\n', 1],
  ['cut short in its last line', '{"version":1}\n{"beg', 0],
  ['whole', '{"version":1}\n', 0],
])('a minion whose journal is %s tells the master of a gap only if it has one', async (_, journal, reports) => {
  const master = await ScriptedMaster.start();
  if (journal) writeTree(join(master.node.root, 'cache/saltpan-jobs'), { journal });
  master.offered = [];
  await master.joined();
  const pulls = () => master.sent('_saltpan_pull');
  await until(() => pulls().some(({ starting }) => !starting));
  expect(pulls().filter((pull) => pull.gap)).toMatchObject(Array(reports).fill({ starting: true }));
});

test.each([[[]], [['--deliver-within=1h']]])(
  'a job %j is not run again by a minion whose cachedir was emptied while it was stopped',
  async (flags) => {
    const fleet = Fleet.forTest();
    const { master, minions } = await fleet.running(['web1']);
    const runs = join(fleet.dir, 'runs');
    const command = `echo ran >>${runs}; while [ -e ${runs} ]; do sleep 0.1; done`;
    await master.run('salt', '--async', '-t', '600', ...flags, 'web1', 'cmd.run', command);
    await until(() => existsSync(runs));
    await minions[0].kill('SIGTERM');
    removeInUse(join(minions[0].root, 'cache'));
    await minions[0].start();
    const seen = await master.json('salt', '--deliver-within=1h', 'web1', 'saltutil.running');
    expect([seen, readFileSync(runs, 'utf8')]).toEqual([{ web1: [] }, 'ran\n']);
    rmSync(runs);
  },
);
