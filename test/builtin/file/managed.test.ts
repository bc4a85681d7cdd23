import { spawnSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { closeSync, existsSync, lstatSync, openSync, readdirSync, readFileSync, statSync, symlinkSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { zipSync } from 'fflate';
import { expect, onTestFinished, test } from 'vitest';
import { minion } from './support.js';

const digest = (content: string | Uint8Array, type = 'sha256') => createHash(type).update(content).digest('hex');

async function serve(pages: Record<string, string | Uint8Array>) {
  const requests: string[] = [];
  const server = createServer(({ url = '' }, response) => {
    requests.push(url);
    response.writeHead(url in pages ? 200 : 404).end(pages[url]);
  });
  await new Promise<void>((resolve) => server.listen(0, '127.0.0.1', resolve));
  onTestFinished(() => void server.close());
  return { base: `http://127.0.0.1:${(server.address() as AddressInfo).port}`, requests };
}

test('a download is checked against every form of source_hash', async () => {
  const other = digest('other');
  const { base } = await serve({
    '/app.bin': 'app',
    '/gnu': `${other}  other.bin\r\n${digest('app')} *dist/app.bin\r\n`,
    '/bsd': `SHA256 (other.bin) = ${other}\nSHA256 (app.bin) = ${digest('app')}\n`,
    '/named': `${other}  app.bin\n${digest('app', 'sha512')}  renamed\n`,
    '/bare': `${digest('app', 'md5')}\n`,
  });
  const { state, read } = await minion();
  const forms = [
    { source_hash: digest('app').toUpperCase() },
    { source_hash: `sha1=${digest('app', 'sha1')}` },
    ...['gnu', 'bsd', 'bare'].map((list) => ({ source_hash: `${base}/${list}` })),
    { source_hash: `${base}/named`, source_hash_name: 'renamed' },
    { source: [{ [`${base}/nope`]: other }, { [`${base}/app.bin`]: digest('app') }] },
    { skip_verify: true },
  ];
  for (const [at, form] of forms.entries()) {
    expect(await state('file.managed', `${at}`, { source: `${base}/app.bin`, ...form })).toMatchObject({
      result: true,
    });
    expect(read(`${at}`)).toBe('app');
  }
});

test('a download with the wrong hash is not used, and its password is not shown', async () => {
  const { base } = await serve({ '/app': 'tampered' });
  const { state, read } = await minion({ files: { app: 'old' } });
  const source = `${base.replace('//', '//me:secret@')}/app`;
  for (const args of [
    { source, source_hash: digest('app') },
    { source },
    { source: `${source}x`, skip_verify: true },
  ]) {
    const { result, comment } = await state('file.managed', 'app', args);
    expect(result).toBe(false);
    expect(comment).toMatch(/does not match|Unable to verify|404/);
    expect(comment).not.toContain('secret');
  }
  expect(read('app')).toBe('old');
});

test('a file that has the hash is not downloaded again, even with keep_source off', async () => {
  const { base, requests } = await serve({ '/app': 'app' });
  const { state, ctx } = await minion();
  const args = { source: `${base}/app`, source_hash: digest('app'), keep_source: false };
  await state('file.managed', 'app', args);
  expect(readdirSync(join(ctx.opts.get('cachedir'), 'extrn_files'))).toEqual([]);
  expect((await state('file.managed', 'app', args)).changes).toEqual({});
  expect(requests).toEqual(['/app']);
});

test('keep_source off never removes the original', async () => {
  const { state, fleet, path } = await minion({ states: { served: 'a' }, files: { local: 'a' } });
  await state('file.managed', 'a', { source: 'salt://served', keep_source: false });
  await state('file.managed', 'b', { source: '@WORK@/local', keep_source: false });
  expect([existsSync(join(fleet.states, 'served')), existsSync(path('local'))]).toEqual([true, true]);
});

test('file.cached downloads once, and file.not_cached removes the copy', async () => {
  const { base, requests } = await serve({ '/app': 'app' });
  const { state } = await minion();
  const args = { name: `${base}/app`, source_hash: digest('app') };
  expect((await state('file.cached', '', { ...args, test: true })).result).toBe(null);
  expect(requests).toEqual([]);
  expect((await state('file.cached', '', args)).changes).toEqual({ hash: { old: null, new: digest('app') } });
  expect((await state('file.cached', '', args)).changes).toEqual({});
  expect(requests).toEqual(['/app']);
  expect((await state('file.not_cached', '', { name: args.name })).changes).toEqual({ deleted: true });
  expect((await state('file.not_cached', '', { name: args.name })).changes).toEqual({});
});

test('an archive is extracted again when its hash changes, and otherwise need not be fetched', async () => {
  const pages = { '/app.zip': zipSync({ 'app/version': Buffer.from('1') }) };
  const { base, requests } = await serve(pages);
  const { state, read } = await minion();
  const options = { source_hash_update: true, skip_files_list_verify: true, keep_source: false };
  const extract = () =>
    state('archive.extracted', 'out', {
      source: `${base}/app.zip`,
      source_hash: digest(pages['/app.zip']),
      ...options,
    });
  await extract();
  expect((await extract()).comment).toContain('Extraction is not needed');
  pages['/app.zip'] = zipSync({ 'app/version': Buffer.from('2') });
  expect((await extract()).comment).toContain('due to source_hash update');
  expect([read('out/app/version'), requests.length]).toEqual(['2', 2]);
});

test('a reader of the old file sees all of it, and the new one has its mode', async () => {
  const { state, path, read, work } = await minion();
  await state('file.managed', 'key', { contents: 'old', mode: 640 });
  const reader = openSync(path('key'), 'r');
  onTestFinished(() => closeSync(reader));
  await state('file.managed', 'key', { contents: 'new' });
  expect([readFileSync(reader, 'utf8'), read('key')]).toEqual(['old\n', 'new\n']);
  expect(statSync(path('key')).mode).toBe(0o100640);
  expect(readdirSync(work)).toEqual(['key']);
});

test('the copy that check_cmd sees is closed to other users, and is removed', async () => {
  const { state, work } = await minion();
  const args = { contents: 'x', mode: 644, tmp_dir: '@WORK@', check_cmd: `sh -c 'ls -l "$0"; exit 1'` };
  expect((await state('file.managed', 'conf', args)).comment).toContain('check_cmd execution failed\n-rw-r-----');
  expect(readdirSync(work)).toEqual([]);
});

test('follow_symlinks decides whether a link or its file is replaced', async () => {
  const { state, path, read } = await minion();
  symlinkSync('real', path('link'));
  await state('file.managed', 'link', { contents: 'through' });
  const { changes } = await state('file.managed', 'link', { contents: 'instead', follow_symlinks: false });
  expect(changes).toEqual({ diff: 'Replace symbolic link with regular file' });
  expect([read('real'), read('link'), lstatSync(path('link')).isFile()]).toEqual(['through\n', 'instead\n', true]);
});

test('a backup can be listed and restored', async () => {
  const { state, call, path, read } = await minion({ files: { conf: 'first\n' } });
  for (const contents of ['second', 'third']) await state('file.managed', 'conf', { contents, backup: 'minion' });
  expect(await call('file.list_backups', [path('conf')])).toMatchObject({ 0: { Size: 7 }, 1: { Size: 6 } });
  await call('file.restore_backup', [path('conf'), 1]);
  expect(read('conf')).toBe('first\n');
  await call('file.delete_backup', [path('conf'), 0]);
  expect(Object.keys(await call('file.list_backups', [path('conf')]))).toEqual(['0', '1']);
});

test('a large file is copied without a diff', async () => {
  const large = 'line\n'.repeat(1_000_000);
  const { state, read } = await minion({ states: { large }, files: { large: 'old\n' } });
  expect((await state('file.managed', 'large', { source: 'salt://large' })).changes.diff).toContain('no diff');
  expect(read('large') === large).toBe(true);
});

test('a misspelt argument is named, and a change of comments alone need not set off watchers', async () => {
  const site = `
conf:
  file.managed: [{name: '@WORK@/conf'}, {contents: 'a # new'}, {ignore_comment_characters: '#'}, {makedir: True}]
reload:
  test.succeed_with_changes: [{onchanges: [conf]}]
`;
  const { call, read } = await minion({ states: { 'site.sls': site }, files: { conf: 'a # old\n' } });
  const [conf, reload] = Object.values(await call('state.apply', ['site']));
  expect(conf).toMatchObject({ warnings: [expect.stringContaining("Did you mean 'makedirs'?")] });
  expect(reload).toHaveProperty('changes', {});
  expect(read('conf')).toBe('a # new\n');
});

test('file.recurse copies names that would mean something in a URL', async () => {
  const names = ['a?b', 'c#d', 'e f%20', 'g?saltenv=dev', 'ü|'];
  const { state, path } = await minion({ states: Object.fromEntries(names.map((name) => [`tree/${name}`, name])) });
  expect(await state('file.recurse', 'out', { source: 'salt://tree' })).toMatchObject({ result: true });
  expect(readdirSync(path('out')).sort()).toEqual(names);
});

test('attrs survive a change of content, or the state says why the machine cannot have them', async () => {
  const { state, path } = await minion({ files: { probe: '', conf: 'a\n' } });
  const first = await state('file.managed', 'conf', { contents: 'a', attrs: 'd' });
  if (spawnSync('chattr', ['+d', path('probe')]).status !== 0) {
    expect(first).toMatchObject({ result: false, comment: expect.stringMatching(/(ch|ls)attr/) });
    return;
  }
  expect(first.changes).toMatchObject({ attrs: { new: 'd' } });
  expect(Object.keys((await state('file.managed', 'conf', { contents: 'b', attrs: 'd' })).changes)).toEqual(['diff']);
  expect((await state('file.managed', 'conf', { contents: 'b', attrs: 'd' })).changes).toEqual({});
  expect((await state('file.managed', 'conf', { attrs: '', test: true })).changes).toEqual({ attrs: '' });
});
