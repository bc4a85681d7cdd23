import { execFileSync } from 'node:child_process';
import { mkdirSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { loadConfig } from '../../../src/config/load.js';
import { Roots } from '../../../src/tree/fileserver/backends/roots.js';
import { localFileClient } from '../../../src/tree/fileserver/local-client.js';
import { parseSaltUrl } from '../../../src/tree/fileserver/url.js';
import { tempFolder, writeTree } from '../../support/folders.js';
import { toDict } from '../../support/values.js';

async function served(config = {}) {
  const dir = tempFolder({
    'one/top.sls': 'first',
    'one/web/init.sls': '',
    'one/.git/HEAD': '',
    'two/top.sls': 'second',
    'two/webmail.sls': '',
    'env/dev/a.sls': '',
    'outside/secret': 'x',
  });
  mkdirSync(join(dir, 'one/empty'));
  symlinkSync('web/init.sls', join(dir, 'one/inner'));
  symlinkSync('../outside', join(dir, 'one/outer'));
  symlinkSync('..', join(dir, 'one/web/loop'));
  execFileSync('mkfifo', [join(dir, 'one/fifo')]);
  const file_roots = { base: [join(dir, 'one'), join(dir, 'two')], __env__: [join(dir, 'env/__env__')] };
  const { opts } = await loadConfig(
    'master',
    dir,
    toDict({ id: 'hub', file_roots, file_ignore_glob: ['.git'], ...config }),
  );
  return { dir, files: localFileClient(new Roots(opts, 'file_roots')) };
}

test('roots are merged, the first wins, and a loop of links ends', async () => {
  const { files } = await served();
  expect(await files.files('base')).toEqual(['inner', 'outer/secret', 'top.sls', 'web/init.sls', 'webmail.sls']);
  expect(await files.files('base', 'web')).toEqual(['web/init.sls', 'webmail.sls']);
  expect(await files.emptyDirs('base')).toEqual(['empty']);
  expect(Object.fromEntries(await files.symlinks('base'))).toEqual({ inner: 'web/init.sls', 'web/loop': '..' });
  expect(String(await files.read('base', 'top.sls'))).toBe('first');
});

test('only regular files inside a known root are served', async () => {
  const { dir, files } = await served();
  for (const path of ['../outside/secret', join(dir, 'outside/secret'), 'fifo', 'web', '.git/HEAD', 'top.sls/x']) {
    expect(await files.read('base', path), path).toBeUndefined();
  }
  expect(await files.files('dev')).toEqual(['a.sls']);
  expect(await files.read('../outside', 'secret')).toBeUndefined();
});

test('links out of the root are not followed when that is turned off', async () => {
  const { files } = await served({ fileserver_followsymlinks: false });
  expect(await files.read('base', 'outer/secret')).toBeUndefined();
  expect(await files.files('base')).toEqual(['inner', 'top.sls', 'web/init.sls', 'webmail.sls']);
});

test("a link is resolved before the '..' that follows it", async () => {
  const { dir, files } = await served({ fileserver_followsymlinks: false });
  // Read as text, the link leads to the file inside the root. The system follows it to the one outside.
  writeTree(dir, { 'one/outside/secret': 'inside' });
  symlinkSync('outer/../outside/secret', join(dir, 'one/detour'));
  expect(await files.read('base', 'detour')).toBeUndefined();
  expect(await files.files('base')).not.toContain('detour');
  expect(String(await files.read('base', 'outer/../outside/secret'))).toBe('inside');
});

test('a hash follows a change that keeps the size and the modification time', async () => {
  const { dir, files } = await served();
  const hashOf = async (text: string) => {
    writeFileSync(join(dir, 'one/top.sls'), text);
    utimesSync(join(dir, 'one/top.sls'), 1000, 1000);
    return (await files.stat('base', 'top.sls'))?.hash;
  };
  expect(await hashOf('aaaa')).not.toBe(await hashOf('bbbb'));
});

test('a salt:// URL may name its environment', () => {
  expect(parseSaltUrl('salt://a/b?saltenv=dev', 'base')).toEqual({ path: 'a/b', saltenv: 'dev' });
  expect(parseSaltUrl('salt://|odd?name', 'base')).toEqual({ path: 'odd?name', saltenv: 'base' });
  expect(parseSaltUrl('/a/b', 'base')).toBeUndefined();
});
