import { expect, test } from 'vitest';
import { JobDataReader, JobDataWriter } from '../../src/minion/jobs/job-data.js';
import { repr } from '../../src/value/repr.js';
import { Dict, dict, Float } from '../../src/value/value.js';
import { Fleet } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

test("a process is sent each master's grains and pillar only when they change", () => {
  const [writer, reader, process] = [new JobDataWriter(), new JobDataReader(), {}];
  const first = { grains: dict({ os: 'Debian' }), pillar: new Dict([[80, [new Float(1), Buffer.from('x')]]]) };
  const send = (master, data) => {
    const packed = writer.write(process, master, data);
    const { grains, pillar } = reader.read(master, packed);
    expect(repr([grains, pillar])).toBe(repr([data.grains, data.pillar]));
    return Object.keys(packed).filter((part) => packed[part]);
  };
  expect(send('a', first)).toEqual(['grains', 'pillar']);
  expect(send('b', { ...first, pillar: dict({ other: 1 }) })).toEqual(['grains', 'pillar']);
  expect(send('a', first)).toEqual([]);
  expect(send('a', { ...first, pillar: dict() })).toEqual(['pillar']);
  expect(writer.write({}, 'a', first).pillar).toBe(writer.write({}, 'a', first).pillar);
});

test('a job that changes its pillar and grains affects no other, and a refresh reaches a process that is reused', async () => {
  const fleet = Fleet.forTest({ pillar: { 'top.sls': "base: {'*': [site]}", 'site.sls': 'site: {users: [ann]}' } });
  const { master } = await fleet.running(['web1'], {}, { grains: { roles: ['web'] } });
  const call = async (...words) => (await master.json('salt', 'web1', ...words)).web1;
  const template =
    "echo {% do pillar.site.users.append('x') %}{% do grains.roles.append('y') %}{{ pillar.site.users | join }}{{ grains.roles | join }}";
  for (const _ of [1, 2]) expect(await call('cmd.run', template, 'template=jinja')).toBe('annxweby');
  expect(await call('pillar.get', 'site')).toEqual({ users: ['ann'] });
  writeTree(fleet.pillar, { 'site.sls': 'site: {users: [bob]}' });
  await call('saltutil.refresh_pillar');
  expect(await call('cmd.run', template, 'template=jinja')).toBe('bobxweby');
});

test("what a tree's JavaScript or Python does to pillar and grains lasts only for its job", async () => {
  const states = {
    '_modules/js.js': `import { defineFunction } from 'saltpan';
      export const spoil = defineFunction({ summary: 'Spoil.', params: {}, run: (_, { pillar, grains }) => {
        const site = pillar.get('site');
        const seen = [site.get('users')[0][0], site.get('users').length, site.get('key')[0], grains.has('id')];
        site.get('users')[0].sort();
        site.get('users').pop();
        site.get('key').fill(0);
        grains.clear();
        return seen;
      } });`,
    '_modules/py.py': [
      'def spoil():',
      "    users = __pillar__['site']['users']",
      "    seen = [users[0][0], len(users), 'id' in __grains__]",
      "    users[0].sort(); users.pop(); __pillar__.update(site=None); __grains__.pop('id')",
      '    return seen',
    ].join('\n'),
  };
  const pillar = { 'top.sls': "base: {'*': [site]}", 'site.sls': 'site: {users: [[b, a], [c]], key: !!binary /w==}' };
  const { master } = await Fleet.forTest({ states, pillar }).running(['web1']);
  const call = async (fun) => (await master.json('salt', 'web1', fun)).web1;
  await call('saltutil.sync_modules');
  for (const _ of [1, 2]) {
    expect(await call('js.spoil')).toEqual(['b', 2, 255, true]);
    expect(await call('py.spoil')).toEqual(['b', 2, true]);
  }
});
