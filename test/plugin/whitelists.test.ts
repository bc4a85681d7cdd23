import { expect, test } from 'vitest';
import { Fleet } from '../support/fleet.js';
import { masterless } from '../support/masterless.js';
import { byId, jsModule } from '../tree/extensions/sources.js';

const IT = `
guarded: {test.succeed_without_changes: [onlyif: 'true']}
command: {cmd.run: [name: 'true']}
called: {module.run: [cmd.run: [cmd: 'true']]}
asked: {test.nop: [unless: [{fun: cmd.run, cmd: 'true'}]]}
templated: {test.nop: [name: "{{ 'cmd.run' in salt }}"]}`;

async function resultsUnder(config: object) {
  const { call } = await masterless({ states: { 'it.sls': IT }, config: { salt_fallback: false, ...config } });
  return byId(await call('state.apply', ['it']));
}

test('whitelist_modules binds the functions that a tree names, and not what states call for themselves', async () => {
  expect(await resultsUnder({ whitelist_modules: ['state', 'test'] })).toMatchObject({
    guarded: { result: true },
    command: { result: true },
    called: { result: false },
    asked: { result: false, comment: expect.stringContaining("not in 'whitelist_modules'") },
    templated: { name: 'False' },
  });
});

test('whitelist_state_modules binds states', async () => {
  expect(await resultsUnder({ whitelist_state_modules: ['test'] })).toMatchObject({
    guarded: { result: true },
    command: { result: false, comment: expect.stringContaining("not in 'whitelist_state_modules'") },
    templated: { name: 'True' },
  });
});

test('disable_modules takes a module away from everything, with its states', async () => {
  const refused = { result: false, comment: expect.stringContaining("'cmdmod' is in 'disable_modules'") };
  expect(await resultsUnder({ disable_modules: ['cmdmod'] })).toMatchObject({
    guarded: refused,
    command: refused,
    called: { result: false },
    asked: refused,
  });
});

test("they hold for a job wherever it runs, and for a tree's modules", async () => {
  const own = jsModule({ hi: "() => 'hi'" });
  const fleet = Fleet.forTest({ states: { '_modules/a.js': own, '_modules/b.js': own, '_modules/c.js': own } });
  const limits = { whitelist_modules: ['test', 'saltutil', 'a', 'b'], disable_modules: ['b'] };
  const { master } = await fleet.running(['web1'], {}, limits);
  const answer = async (...words: string[]) => (await master.json('salt', 'web1', ...words)).web1;
  await answer('saltutil.sync_modules');
  expect(await answer('a.hi')).toBe('hi');
  for (const fun of ['b.hi', 'c.hi', 'grains.items', 'cmd.run', 'state.apply'])
    expect(await answer(fun)).toContain(`'${fun}' is not available.`);
});
