import { expect, onTestFinished, test } from 'vitest';
import { SimulatedMinion, sharedIdentity } from '../../../bench/lab/simulator.js';
import { Fleet } from '../../support/fleet.js';
import { toDict } from '../../support/values.js';

// Past fifty minions the master reads only the keys that a target names.
test('every kind of data target finds its minions in a large fleet', async () => {
  const fleet = Fleet.forTest({
    pillar: { 'top.sls': "base: {'*': [app]}", 'app.sls': 'unused: [{a: 1.5}]\nown: {{ grains.id }}' },
  });
  const master = await (await fleet.master({ transport: 'tcp', nodegroups: { third: 'G@site:rack:3' } })).start();
  const identity = sharedIdentity();
  const minions = Array.from({ length: 60 }, (_, n) => {
    const grains = {
      before: { list: [1, 'x'.repeat(40), { a: null }] },
      site: { rack: n },
      ipv4: [`127.0.0.${n}`],
      tag: `t${n}`,
    };
    return new SimulatedMinion(`m${n}`, master.config, identity, { grains: toDict(grains) });
  });
  onTestFinished(() => {
    for (const minion of minions) minion.leave();
  });
  await Promise.all(minions.map((minion) => minion.join()));
  const targets = [
    ['-G', 'site:rack:3'],
    ['-G', '--delimiter=|', 'site|rack|3'],
    ['-G', '*:t3'],
    ['-S', '127.0.0.3'],
    ['-I', 'own:m3'],
    ['-N', 'third'],
    ['-C', 'P@tag:t3 and not I@own:m3? and S@127.0.0.0/24'],
  ];
  for (const target of targets)
    expect(await master.json('salt', '--preview-target', ...target), target.join(' ')).toEqual(['m3']);
});
