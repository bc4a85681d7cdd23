import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Opts } from '../../../../src/config/opts.js';
import { minionfs } from '../../../../src/tree/fileserver/backends/minionfs.js';
import { tempFolder } from '../../../support/folders.js';
import { toDict } from '../../../support/values.js';

function serve(config: object = {}) {
  const pushed = [
    'web1/files/etc/a',
    'web1/files/top.sls',
    'web1/incoming/b',
    'web2/files/c',
    'db1/files/d',
    '_modules/files/e.js',
  ];
  const cachedir = tempFolder({ secret: '', ...Object.fromEntries(pushed.map((path) => [`minions/${path}`, ''])) });
  symlinkSync(cachedir, join(cachedir, 'minions/web1/files/folder'));
  symlinkSync(join(cachedir, 'secret'), join(cachedir, 'minions/web1/files/link'));
  return minionfs(new Opts('master', toDict({ cachedir, file_recv: true, ...config })));
}

test("only regular files in an exposed minion's own folder are served", async () => {
  const files = serve({ minionfs_whitelist: ['web*', '_*'], minionfs_blacklist: ['web[2-9]'] });
  expect(await files.listing('base')).toMatchObject({ files: ['web1/etc/a'], dirs: ['web1/etc'] });
  expect(await files.find('base', 'web1/etc/a')).toBeDefined();
  const outside = ['web1/../incoming/b', 'web1/../../db1/files/d', '../secret', '/web1/etc/a', 'web1//etc/passwd'];
  const hidden = [
    'web1/link',
    'web1/folder/secret',
    'web1/top.sls',
    'web1/top.sls/.',
    'web2/c',
    'db1/d',
    '_modules/e.js',
  ];
  for (const path of [...outside, ...hidden, 'web1', 'web1/etc'])
    expect(await files.find('base', path), path).toBeUndefined();
  expect((await files.listing('base', 'web1/../..')).files).toEqual([]);
});

test('the files are in one environment, under the mount point, and only with file_recv', async () => {
  const files = serve({ minionfs_env: 'pushed', minionfs_mountpoint: 'salt://from/' });
  expect(await files.envs()).toEqual(['pushed']);
  expect((await files.listing('pushed', 'from/web')).files).toEqual(['from/web1/etc/a', 'from/web2/c']);
  expect(await files.find('pushed', 'from/db1/d')).toBeDefined();
  expect([await files.find('base', 'from/db1/d'), await files.find('pushed', 'else/db1/d')]).toEqual([
    undefined,
    undefined,
  ]);
  expect((await serve({ file_recv: false }).listing('base')).files).toEqual([]);
});
