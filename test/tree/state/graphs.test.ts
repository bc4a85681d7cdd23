import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { compile } from '../../../src/tree/state/compile.js';
import { High } from '../../../src/tree/state/high.js';
import { masterless } from '../../support/masterless.js';
import { toDict } from '../../support/values.js';

function recorded(name: string) {
  return JSON.parse(readFileSync(new URL(`../../fixtures/state/${name}.json`, import.meta.url), 'utf8'));
}

/** Random graphs of test states, each with the keys, results, comments, changes and run numbers that Salt 3008 gave. */
const graphs = recorded('random-graphs');

/** Random SLS trees, each with Salt's low state or the start of its first error. */
const trees = recorded('random-trees');

/** Salt lists states from a set, in no fixed order, and leaves out those that a `prereq` has tried. */
function comparable([key, result, comment, changes, runNumber]) {
  const watched = changes['Requisites with changes']?.toSorted();
  return [key, result, comment.replace(/(?<=requisite failed: ).*/, ''), watched ?? changes, runNumber];
}

test('random requisites and orders run as they do under Salt', async () => {
  const { call } = await masterless({ command: 'salt-call' });
  for (const { high, test: dryRun, salt } of graphs) {
    const entries = Object.entries(await call('state.high', [high], { test: dryRun }));
    const seen = entries.map(([key, entry]) => [key, entry.result, entry.comment, entry.changes, entry.__run_num__]);
    expect(seen.map(comparable), JSON.stringify(high)).toEqual(salt.map(comparable));
  }
});

test('random includes, extensions and exclusions compile as they do under Salt', async () => {
  const top = { 'top.sls': "base: {'*': [{{ pillar.sls }}]}" };
  const { call } = await masterless({ states: Object.assign(top, ...trees.map(({ files }) => files)) });
  for (const { sls, salt } of trees) {
    const low = await call('state.show_lowstate', [], { pillar: { sls } });
    expect(typeof salt === 'string' ? low[0].slice(0, salt.length) : low, sls).toEqual(salt);
  }
});

test('a chain of 10,000 requisites runs, last declared first', async () => {
  const { call } = await masterless();
  const size = 10_000;
  const link = (at) => [`s${at}`, { test: ['nop', { require: at + 1 < size ? [`s${at + 1}`] : [] }] }];
  const result = await call('state.high', [Object.fromEntries(Array.from({ length: size }, (_, at) => link(at)))]);
  expect(result['test_|-s0_|-s0_|-nop']).toMatchObject({ result: true, __run_num__: size - 1 });
});

test.each([
  [{ require: [{ sls: 'first' }] }, {}],
  [{ watch: [{ test: 'a*' }] }, {}],
  [{}, { require_in: [{ sls: 'then' }] }],
])('states that share %j %j make a few links each', async (later, earlier) => {
  const { ctx } = await masterless();
  const size = 2000;
  const high = new High();
  for (const [prefix, sls, args] of [
    ['b', 'then', later],
    ['a', 'first', earlier],
  ]) {
    for (let n = 0; n < size; n++) high.data.set(`${prefix}${n}`, toDict({ __sls__: sls, test: ['nop', args] }));
  }
  const steps = await compile(high, ctx);
  expect(steps.map(({ chunk }) => chunk.sls).lastIndexOf('first')).toBe(size - 1);
  expect(steps.at(-1).neededSteps().size).toBe(size);
  expect(steps.reduce((links, { needs, groups }) => links + needs.size + groups.length, 0)).toBeLessThan(6 * size);
});

test('each of many globs finds its own states, and a failure in a shared group is named', async () => {
  const { call } = await masterless();
  const high = {};
  for (let n = 0; n < 50; n++) {
    high[`conf-${n}-a`] = { __sls__: 'conf', test: [n === 42 ? 'fail_without_changes' : 'nop'] };
    high[`glob${n}`] = { __sls__: 'site', test: ['nop', { require: [{ test: `*nf-${n}-[ab]` }] }] };
    high[`sls${n}`] = { __sls__: 'site', test: ['nop', { require: [{ sls: 'conf' }] }] };
  }
  const blocked = Object.values(await call('state.high', [high])).filter(
    ({ comment }) => comment === 'One or more requisite failed: conf.conf-42-a',
  );
  expect(blocked.map((entry) => entry.__id__).sort()).toEqual(
    ['glob42', ...Array.from({ length: 50 }, (_, n) => `sls${n}`)].sort(),
  );
});
