import { afterEach, describe, expect, test, vi } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { Opts } from '../../../src/config/opts.js';
import { compilePillarFor } from '../../../src/runtime/local.js';
import { applyPlugins } from '../../../src/tree/config-plugins.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { masterless } from '../../support/masterless.js';
import { toDict, toPlain } from '../../support/values.js';

afterEach(() => void vi.unstubAllEnvs());

/** `@DIR@` in the config stands for the folder of the files. */
function load(config: string, files = {}, program?: 'client') {
  const folder = tempFolder(files);
  writeTree(folder, { master: `${config.replaceAll('@DIR@', folder)}\nid: hub\nosenv: {driver: env}\n` });
  return loadConfig('master', folder, undefined, { applyPlugins, program });
}

describe('in a config', () => {
  test('a value is looked up before its type is checked, and so is one in a profile', async () => {
    vi.stubEnv('SDB_PORT', '4600');
    vi.stubEnv('SDB_FILE', `${tempFolder({ 'a.yml': 'url: postgres://salt:word@db/salt' })}/a.yml`);
    const { opts, warnings } = await load(
      'store_url: sdb://files/url\nret_port: sdb://osenv/SDB_PORT\nfiles: {driver: yaml, files: [sdb://osenv/SDB_FILE]}',
    );
    expect([opts.get('ret_port'), opts.get('store_url'), warnings]).toEqual([4600, 'postgres://salt:word@db/salt', []]);
    expect(opts.data.has('store_url')).toBe(false);
  });

  test('a failure stops the command for an option, and names the line but not what the file holds', async () => {
    const config = 'gitfs_remotes: [sdb://files/a]\nfiles: {driver: yaml, files: [@DIR@/a.yml]}';
    const { message } = await load(config, { 'a.yml': 'a: hunter2: b' }).catch((error) => error);
    expect(message).toMatch(
      /master, line 1: An sdb:.* 'gitfs_remotes' could not be .*a.yml is not valid YAML, at line 1\.$/,
    );
    expect(message).not.toContain('hunter2');
    expect((await load(config, { 'a.yml': '[' }, 'client')).warnings).toEqual([
      expect.stringContaining('not valid YAML'),
    ]);
  });

  test.each(['sdb://osenv/SDB_UNSET', 'sdb://nobody/a'])(
    'an option does not fall back to its default for %s',
    async (uri) => {
      await expect(load(`store_url: ${uri}`)).rejects.toThrow(
        `'store_url' could not be looked up: ${uri} has no value.`,
      );
    },
  );

  test('an option is refused if its reference leads to another', async () => {
    vi.stubEnv('SDB_URL', 'sdb://osenv/HOME');
    await expect(load('store_url: sdb://osenv/SDB_URL')).rejects.toThrow('reference that was not looked up');
  });

  test("a failure in a key of one's own, a missing profile and a missing value each get a warning", async () => {
    const { opts, warnings } = await load(
      'a: sdb://kv/a\nb: [sdb://nobody/b]\nc: sdb://osenv/SDB_UNSET\nkv: {driver: etcd}',
    );
    expect(warnings).toEqual([
      expect.stringMatching(/line 1: .*The sdb driver 'etcd' is not available.*_sdb\/etcd.py/),
      expect.stringContaining('line 2: sdb://nobody/b is not looked up'),
      expect.stringContaining('line 3: sdb://osenv/SDB_UNSET has no value.'),
    ]);
    expect(['a', 'b', 'c'].map((key) => opts.data.get(key))).toEqual(['sdb://kv/a', ['sdb://nobody/b'], null]);
  });
});

test('a driver that cannot store says so, and no hash is made up in silence', async () => {
  const { call } = await masterless({ config: { files: { driver: 'yaml', files: [] } } });
  await expect(call('sdb.get_or_set_hash', ['sdb://files/a'])).rejects.toThrow("driver 'yaml' cannot set");
  await expect(call('sdb.delete', ['sdb://files/a'])).rejects.toThrow("driver 'yaml' cannot delete");
});

const REFERENCE = 'sdb://osenv/SDB_SECRET';

/** The pillar that a master compiles from this file, for a minion whose grain `role` is a reference. */
async function pillarOnMaster(sls: string, config = {}, saltenv: string | null = null) {
  vi.stubEnv('SDB_SECRET', 'hunter2');
  const pillar = { 'top.sls': "base: {'*': [a]}", 'a.sls': sls };
  const files = {
    'stack.cfg': 'copy.yml',
    'copy.yml': "copied: {{ __grains__.role }}\njoined: {{ __grains__.parts | join('/') }}",
  };
  const { ctx, work } = await masterless({ pillar, files, config: { osenv: { driver: 'env' } } });
  const stack = { ext_pillar: [{ stack: `${work}/stack.cfg` }], ext_pillar_first: true };
  const data = ctx.opts.with(toDict({ pillar_safe_render_error: false, ...stack, ...config })).data;
  const request = { grains: toDict({ role: REFERENCE, parts: REFERENCE.split('/') }), saltenv, pillarenv: null };
  return toPlain(await compilePillarFor({ ...ctx, opts: new Opts('master', data) }, 'web1', request));
}

test.each(["'role'", "'copied'", "'joined'", "'copied', merge='recurse'", "'saltenv'"])(
  "a minion cannot make a master's pillar look up a reference by config.get(%s)",
  async (args) => {
    const pillar = await pillarOnMaster(`found: {{ salt['config.get'](${args}) }}`, {}, REFERENCE);
    expect(pillar._errors).toEqual([expect.stringContaining('a minion may have chosen it')]);
    expect(JSON.stringify(pillar)).not.toContain('hunter2');
  },
);

test("a master's pillar looks up a reference of its config, or one that is given to sdb.get", async () => {
  const sls = `found: [{{ salt['config.get']('own') }}, {{ salt['sdb.get']('${REFERENCE}') }}]`;
  expect((await pillarOnMaster(sls, { own: REFERENCE })).found).toEqual(['hunter2', 'hunter2']);
});
