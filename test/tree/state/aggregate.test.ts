import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

const PROVIDER = `
import { readFileSync, writeFileSync } from 'node:fs';
import { defineFunction, p } from 'saltpan';
const read = () => JSON.parse(readFileSync('@WORK@/installed', 'utf8'));
export const list_pkgs = defineFunction({ summary: 'List.', params: {}, run: read });
export const install = defineFunction({
  summary: 'Install.',
  params: { pkgs: p.list('The packages') },
  run: ({ pkgs }) => {
    const added = pkgs.flatMap((one) => [...one]).map(([name, version]) => [name, version ?? '1']);
    writeFileSync('@WORK@/installed', JSON.stringify({ ...read(), ...Object.fromEntries(added) }));
    return Object.fromEntries(added.map(([name, version]) => [name, { old: '', new: version }]));
  },
});
`;

/** The keys of each state's changes, by its ID. */
async function changesOf(sls: string, config: object) {
  const states = { '_modules/pkg.js': PROVIDER, 'a.sls': sls };
  const { call } = await masterless({ states, files: { installed: '{}' }, grains: { os_family: 'Site' }, config });
  await call('saltutil.sync_modules');
  const results = Object.values((await call('state.apply', ['a'])) as object);
  return Object.fromEntries(results.map(({ __id__, changes }) => [__id__, Object.keys(changes).join()]));
}

test.each([
  [true, '', { a: 'a,b,c', b: '' }],
  [['pkg'], '', { a: 'a,b,c', b: '' }],
  [false, 'aggregate: true', { a: 'a,b,c', b: '' }],
  [['file'], '', { a: 'a', b: 'b,c' }],
  [true, 'aggregate: false', { a: 'a', b: 'b,c' }],
])('with state_aggregate %j and the argument %j, the changes are %j', async (state_aggregate, own, expected) => {
  const sls = `a: {pkg.installed: [${own}]}\nb: {pkg.installed: [pkgs: [b, c: '2'], ${own}]}`;
  expect(await changesOf(sls, { state_aggregate })).toEqual(expected);
});

test('a state keeps its packages if a condition, a requisite, a setting or a version sets it apart', async () => {
  const sls = `
broken: test.fail_without_changes
a: {pkg.installed: [version: '1']}
repo: test.nop
guarded: {pkg.installed: [onlyif: 'false']}
blocked: {pkg.installed: [require: [test: broken]]}
waiting: {pkg.installed: [require: [test: repo]]}
other: {pkg.installed: [refresh: false]}
newer: {pkg.installed: [name: a, version: '2']}
faulty: {pkg.installed: [name: '-x']}
plain: pkg.installed
told: {test.succeed_with_changes: [onchanges: [pkg: plain]]}
`;
  expect(await changesOf(sls, { state_aggregate: true })).toMatchObject({
    a: 'a,plain',
    guarded: '',
    blocked: '',
    waiting: 'waiting,a',
    other: 'other',
    faulty: '',
    plain: '',
    told: 'testing',
  });
});
