import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { placementIndex } from '../../scripts/docs/pages.js';
import { decidingArgument, placeOfJob } from '../../src/runtime/placement.js';
import { dict } from '../../src/value/value.js';
import { writeTree } from '../support/folders.js';
import { masterless } from '../support/masterless.js';
import { toValue } from '../support/values.js';

const call = (fun, ...arg) => ({ fun, arg: toValue(arg) });
const keywords = (given) => ({ __kwarg__: true, ...given });

test("the daemon's index agrees with the declarations", async () => {
  const written = readFileSync(new URL('../../src/runtime/placement-index.ts', import.meta.url), 'utf8');
  expect(written, 'Run `npm run docs`.').toBe(await placementIndex());
});

test.each([
  ['daemon', [call('test.ping')]],
  ['job process', [call('no.such')]],
  ['job process', [call('test.cross_test', 'cmd.run')]],
  ['shared process', [call('cmd.run', 'deploy.sh')]],
  ['shared process', [call('cmd.run', 'apt upgrade salt-minion', '/srv', keywords({ template: null }))]],
  ['job process', [call('cmd.run', 'x', keywords({ template: 'jinja' }))]],
  ['job process', [call('cmd.run', 'x', 'template=jinja')]],
  ['job process', [call('cmd.run', 'x', ...Array(8).fill(null), 'jinja')]],
  ['job process', [call('cmd.script', 'salt://x')]],
  ['job process', [call('state.show_top')]],
  ['shared process', [call('test.ping'), call('state.resume', '1')]],
  ['state run', [call('cmd.run', 'x'), call('state.apply')]],
])('%s is the place of %j', async (place, calls) => {
  expect(placeOfJob(calls, (await masterless()).ctx)).toBe(place);
});

test("a tree's own function gets a job process, unless it would replace job control", async () => {
  const { ctx } = await masterless();
  writeTree(ctx.opts.get('extension_modules'), { 'modules/saltutil.js': '', 'modules/cmd.js': '' });
  const places = ['cmd.run', 'saltutil.clear_cache', 'saltutil.kill_job'].map((fun) => placeOfJob([call(fun)], ctx));
  expect(places).toEqual(['job process', 'job process', 'daemon']);
});

test('queue is read by keyword, as text and by position', () => {
  const calls = [
    call('state.apply', 'web', keywords({ queue: 3 })),
    call('state.apply', 'queue=True', 'web'),
    call('state.sls', 'web', false, null, 2),
    call('state.apply', 'web', 'queue=None'),
  ];
  expect(calls.map((one) => decidingArgument(one, 'queue'))).toEqual([3, true, 2, null]);
});

test('a name that nothing can provide needs no process', async () => {
  const { ctx } = await masterless();
  const opts = ctx.opts.with(dict({ salt_fallback: false }));
  expect(placeOfJob([call('no.such')], { ...ctx, opts })).toBe('daemon');
});
