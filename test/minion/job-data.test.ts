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
