import { execFileSync } from 'node:child_process';
import { existsSync, readdirSync, readFileSync, statSync, symlinkSync, writeFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { zipSync } from 'fflate';
import { Header, type HeaderData } from 'tar';
import { expect, test } from 'vitest';
import { which } from '../../../src/system/which.js';
import { minion, snapshot } from '../file/support.js';

type Entry = [path: string, type?: HeaderData['type'], linkpath?: string];

/** Each file holds 'new'. */
function tarOf(entries: Entry[]) {
  const blocks = entries.flatMap(([path, type = 'File', linkpath]) => {
    const header = new Header({ path, type, linkpath, size: type === 'File' ? 3 : 0, mode: 0o777, mtime: new Date(0) });
    header.encode();
    return [header.block as Buffer, ...(type === 'File' ? [Buffer.from('new'.padEnd(512, '\0'))] : [])];
  });
  return Buffer.concat([...blocks, Buffer.alloc(1024)]);
}

const ESCAPES: [title: string, entries: Entry[], refused: boolean][] = [
  ['by its name', [['../outside/file']], true],
  ['by a name that goes down first', [['a/../../outside/file']], true],
  ['through its own link', [['link', 'SymbolicLink', '../outside'], ['link/file']], true],
  ['through a chain of links', [['a', 'SymbolicLink', '.'], ['a/b', 'SymbolicLink', '..'], ['b/outside/file']], true],
  ['through a link that leads nowhere yet', [['link', 'SymbolicLink', '../outside/new'], ['link/file']], true],
  ['through a link that was already there', [['old/file']], true],
  ['through its own link to one that was there', [['link', 'SymbolicLink', 'old'], ['link/file']], true],
  ['by a hard link', [['hard', 'Link', '../outside/file'], ['hard']], true],
  [
    'by a hard link through a link',
    [
      ['link', 'SymbolicLink', '../outside'],
      ['hard', 'Link', 'link/file'],
    ],
    true,
  ],
  ['by writing over its own link', [['link', 'SymbolicLink', '../outside/file'], ['link']], false],
  [
    "by giving its link a folder's mode",
    [
      ['link', 'SymbolicLink', '../outside'],
      ['link', 'Directory'],
    ],
    false,
  ],
];

test.each(ESCAPES)('an archive cannot leave its folder %s', async (_, entries, refused) => {
  const files = { 'a.tar': tarOf(entries), 'outside/file': 'old', 'out/own': '' };
  const { state, path } = await minion({ files });
  symlinkSync('../outside', path('out/old'));
  const outside = () => [statSync(path('outside')).mode, snapshot(path('outside'))];
  const before = outside();
  const args = { source: '@WORK@/a.tar', enforce_toplevel: false, force: true };
  const { result, comment } = await state('archive.extracted', 'out', args);
  expect({ result, refused: comment.includes('would land outside') }).toEqual({ result: !refused, refused });
  await state('archive.extracted', 'out', { ...args, clean: true });
  await state('archive.extracted', 'out', { ...args, overwrite: true, options: '--xattrs' });
  expect(outside()).toEqual(before);
});

test.each(['-k', '-k --xattrs', '--acls --keep-old-files'])('tar %s keeps a file that is there', async (options) => {
  const { state, read } = await minion({ files: { 'a.tar': tarOf([['app/a'], ['app/b']]), 'out/app/a': 'old' } });
  const { result, comment } = await state('archive.extracted', 'out', { source: '@WORK@/a.tar', options });
  expect([result, read('out/app/a'), read('out/app/b')], comment).toEqual([true, 'old', 'new']);
});

test('an absolute name lands inside, and a zip archive is held to the same rules', async () => {
  const zip = zipSync({ 'app/fine': Buffer.from(''), '../escaped': Buffer.from('') });
  const { state, call, read, path } = await minion({ files: { 'a.tar': tarOf([['/app/file']]), 'a.zip': zip } });
  await state('archive.extracted', 'out', { source: '@WORK@/a.tar' });
  expect(read('out/app/file')).toBe('new');
  await expect(call('archive.unzip', [path('a.zip'), path('unzipped')])).rejects.toThrow('would land outside');
  expect([readdirSync(path('unzipped')), existsSync(path('escaped'))]).toEqual([[], false]);
});

test.each([
  ['named outside', { '../outside/made': '/' }],
  ['made through another link', { link: '../outside', 'link/made': '/' }],
  ["with a '..' after a link", { here: '.', link: 'here/../outside', 'link/made': '/' }],
])('a link in a zip archive cannot be %s', async (_, links) => {
  const asLink = { os: 3, attrs: 0o120777 * 2 ** 16 };
  const zip = zipSync(
    Object.fromEntries(Object.entries(links).map(([name, target]) => [name, [Buffer.from(target), asLink]])),
  );
  const { call, state, path } = await minion({ files: { 'a.zip': zip, 'outside/file': '' } });
  await expect(call('archive.unzip', [path('a.zip'), path('out')])).rejects.toThrow('would land outside');
  const { comment } = await state('archive.extracted', 'other', { source: '@WORK@/a.zip', enforce_toplevel: false });
  expect([comment, readdirSync(path('outside'))]).toEqual([expect.stringContaining('would land outside'), ['file']]);
});

test.each(['xz', 'bzip2', 'zstd'])(
  '%s is recognised by its content, or named if it is not installed',
  async (program) => {
    const starts: Record<string, string> = { xz: 'fd377a585a00', bzip2: '425a6839314159', zstd: '28b52ffd' };
    const packed = which(program) && execFileSync(program, ['-c'], { input: tarOf([['app/file']]) });
    const { state } = await minion({ files: { 'a.tar': packed || Buffer.from(starts[program], 'hex') } });
    expect(await state('archive.extracted', 'out', { source: '@WORK@/a.tar' })).toMatchObject(
      packed
        ? { changes: { extracted_files: ['app/file'] } }
        : { result: false, comment: expect.stringContaining(program) },
    );
  },
);

test.each([
  ['cut.tar', tarOf([['app/a'], ['app/b']]).subarray(0, 1537), {}, 'Unable to read'],
  ['cut.tgz', gzipSync(tarOf([['app/a']])).subarray(0, 40), {}, 'Unable to read'],
  ['page.tgz', '<html>Not found</html>'.repeat(50), {}, 'Unable to read'],
  ['empty.tar', '', {}, 'Unable to read'],
  ['page.zip', '<html>Not found</html>', {}, 'Unable to read'],
  ['a.rar', 'x', {}, 'archive_format'],
  ['a.tar', tarOf([['app/a']]), { options: '--absolute-names' }, '--absolute-names'],
  ['a.tar', tarOf([['app/a']]), { options: "--transform='s/\\(a\\)pp/\\2/'" }, 'is not supported'],
])('%s %# is refused before anything is cleaned or written', async (name, content, args, words) => {
  const { state, work } = await minion({ files: { [name]: content, 'out/app/own': 'x' } });
  const before = snapshot(work);
  const outcome = await state('archive.extracted', 'out', { source: `@WORK@/${name}`, clean: true, ...args });
  expect(outcome).toMatchObject({ result: false, comment: expect.stringContaining(words) });
  expect(snapshot(work)).toEqual(before);
});

test('a zip archive with a password opens only with it', async () => {
  const locked = readFileSync(new URL('../../fixtures/files/locked.zip', import.meta.url));
  const { state, read, path } = await minion({ files: { 'a.zip': locked } });
  const extract = (password?: string) => state('archive.extracted', 'out', { source: '@WORK@/a.zip', password });
  expect((await extract()).comment).toContain('password-protected');
  expect((await extract('guess')).comment).toContain('password is wrong');
  expect(existsSync(path('out'))).toBe(false);
  await extract('opensesame');
  expect([read('out/app/a.txt'), read('out/app/b.txt').split('\n').length]).toEqual(['hello\n', 2001]);
});

test('archive.zip and archive.unzip keep content and modes, and damage is noticed', async () => {
  const large = Array.from({ length: 40_000 }, (_, at) => at).join();
  const { call, path, read, work } = await minion({ files: { 'app/é': large, 'app/run': '' } });
  await call('file.set_mode', [path('app/run'), 755]);
  expect(await call('archive.zip', [path('a.zip'), 'a*'], { cwd: work })).toEqual(['app/', 'app/run', 'app/é']);
  await call('archive.unzip', [path('a.zip'), path('out')]);
  expect([read('out/app/é') === large, statSync(path('out/app/run')).mode]).toEqual([true, 0o100755]);

  const stored = Buffer.from(zipSync({ file: Buffer.from('sound') }, { level: 0 }));
  writeFileSync(path('b.zip'), Buffer.from(stored.toString('latin1').replace('sound', 'wound'), 'latin1'));
  await expect(call('archive.unzip', [path('b.zip'), path('damaged')])).rejects.toThrow('damaged');
  expect(readdirSync(path('damaged'))).toEqual([]);
});
