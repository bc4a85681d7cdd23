import { expect, test } from 'vitest';
import type { Tree } from '../support/folders.js';
import { masterless } from '../support/masterless.js';

const SITE_PKG = `
import { defineFunction, p } from 'saltpan';
const installed = { old: '1' };
export const list_pkgs = defineFunction({ summary: 'List.', params: {}, run: () => installed });
export const install = defineFunction({
  summary: 'Install.',
  params: { pkgs: p.list('The packages'), flavour: p.str('Its version').default('plain') },
  run: ({ pkgs, flavour }) => {
    const [name] = pkgs[0].keys();
    installed[name] = flavour;
    return { [name]: { old: '', new: flavour } };
  },
});
`;

async function minion(os_family: string, states: Tree = {}, config = {}) {
  const { call } = await masterless({ states, grains: { os_family }, config });
  await call('saltutil.sync_modules');
  const single = async (fun: string, kwargs: object, name = 'tool') =>
    Object.values((await call('state.single', [fun, name], kwargs)) as object)[0];
  return { call, single };
}

test.each([
  ['Debian', 'aptpkg', ['pkg', 'pkgrepo']],
  ['RedHat', 'yumpkg', ['pkg', 'pkgrepo']],
  ['Suse', 'zypperpkg', ['pkg', 'pkgrepo']],
  ['Arch', 'pacmanpkg', ['pkg']],
  ['Alpine', 'apkpkg', ['pkg']],
  ['Site', '', []],
])('on %s, the provider of pkg is %j and its state modules are %j', async (family, provider, modules) => {
  const { call } = await minion(family);
  expect(await call('test.provider', ['pkg'])).toBe(provider);
  expect(await call('sys.list_state_modules', ['pkg*'])).toEqual(modules);
});

test('a provider has only the functions that it can serve, and a family with none has a reason', async () => {
  expect(await (await minion('Arch')).call('sys.list_functions', ['pkg.*hold*', 'pkg.purge'])).toEqual(['pkg.purge']);
  await expect((await minion('Site')).call('pkg.version', ['a'])).rejects.toThrow('no provider for this operating');
});

test('test.providers gives the module of each provider, with the names that Salt has for them', async () => {
  const { call } = await minion('Debian', { '_modules/site.js': SITE_PKG }, { providers: { service: 'rh_service' } });
  const served = await call('test.providers');
  expect(served).toMatchObject({ aptpkg: 'pkg', rh_service: 'service', useradd: 'user', cmdmod: 'cmd', site: 'site' });
  expect(served).not.toHaveProperty('yumpkg');
});

test('a JavaScript provider gets the arguments that it declares, and a written one that it lacks is named', async () => {
  const { single } = await minion('Site', { '_modules/pkg.js': SITE_PKG });
  expect(await single('pkg.installed', { test: true })).toMatchObject({
    result: null,
    changes: { tool: { new: 'installed' } },
  });
  expect(await single('pkg.installed', { flavour: 'mint', fromrepo: 'extras', hold: true })).toMatchObject({
    result: true,
    changes: { tool: { old: '', new: 'mint' } },
    warnings: [expect.stringContaining("'hold' has no effect"), expect.stringContaining("'fromrepo' has no effect")],
  });
  expect(await single('pkg.installed', {}, 'old')).toMatchObject({ comment: expect.stringContaining('already') });
  expect((await single('pkg.removed', {}, 'old')).comment).toContain("'pkg.remove' is not available");
  expect((await single('pkg.held', {})).comment).toContain('none of pkg.list_holds');
});

test("a state's provider serves where no provider suits, and for no other call", async () => {
  const { call, single } = await minion('Site', { '_modules/site.js': SITE_PKG });
  expect(await single('pkg.installed', { provider: 'site' })).toMatchObject({ result: true, changes: { tool: {} } });
  await expect(call('pkg.list_pkgs')).rejects.toThrow('no provider for this operating');
});

test("a built-in provider that is named goes before the tree's own module", async () => {
  const own = { '_modules/pkg.js': SITE_PKG.replace('const list_pkgs', 'const normalize_name') };
  const { call } = await minion('Site', own, { providers: { pkg: 'yumpkg' } });
  expect(await call('pkg.normalize_name', ['tool.noarch'])).toBe('tool');
});

test('a provider that does not exist or does not load is an error, and no other one serves instead', async () => {
  const states = { '_modules/broken.js': 'throw new Error("no licence");' };
  const { call, single } = await minion('Debian', states, { providers: { pkg: 'apt', cloud: { driver: 'ec2' } } });
  const known =
    "There is no provider 'apt' for 'pkg'. The known ones are apkpkg, aptpkg, broken, pacmanpkg, yumpkg, zypperpkg.";
  await expect(call('pkg.version', ['bash'])).rejects.toThrow(known);
  expect(await single('pkg.removed', {})).toMatchObject({ result: false, comment: known });
  expect(await call('sys.list_functions', ['pkg'])).toEqual([]);
  const refusal = async (provider: unknown) =>
    JSON.stringify(await call('state.high', [{ a: { service: [{ provider }, 'dead'] } }]));
  expect(await refusal('broken')).toContain('_modules/broken.js failed to load: Error: no licence');
  expect(await refusal([{ service: 'systemd' }])).toContain('rh_service, systemd_service.');
  expect(await refusal({ service: 'rh_service' })).toContain('must be a name, or a list');
});

test("a tree's state may have an argument called provider", async () => {
  const state = `import { defineState, p, settled } from 'saltpan';
export const up = defineState({ summary: 'Up.', params: { name: p.str(''), provider: p.str('') }, plan: (a) => settled(a.provider) });`;
  const { call, single } = await minion('Debian', { '_states/vm.js': state });
  await call('saltutil.sync_states');
  expect(await single('vm.up', { provider: 'ec2' })).toMatchObject({ result: true, comment: 'ec2' });
});
