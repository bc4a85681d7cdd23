import { chmodSync, linkSync, lstatSync, statSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { utf8 } from '../../../src/value/encodings.js';
import { minion, snapshot } from './support.js';

const EDITS: [fun: string, args: object, result: string][] = [
  ['file.replace', { pattern: '^a=.*$', repl: 'a=é' }, 'a=é\n#b=2\nKEPT\n'],
  ['file.replace', { pattern: '^z', repl: 'z', append_if_not_found: true }, 'a=1\n#b=2\nKEPT\nz\n'],
  ['file.line', { mode: 'ensure', content: 'n', after: '^a=1$' }, 'a=1\nn\n#b=2\nKEPT\n'],
  ['file.append', { text: ['a=1', 'z'] }, 'a=1\n#b=2\nKEPT\nz\n'],
  ['file.prepend', { text: 'z' }, 'z\na=1\n#b=2\nKEPT\n'],
  ['file.comment', { regex: '^a=1$' }, '#a=1\n#b=2\nKEPT\n'],
  ['file.uncomment', { regex: 'b=2$' }, 'a=1\nb=2\nKEPT\n'],
  ['file.keyvalue', { key: 'a', value: 2 }, 'a=2\n#b=2\nKEPT\n'],
  ['file.blockreplace', { marker_start: 'a=', marker_end: '#b', content: 'x' }, 'a=1\nx\n#b=2\nKEPT\n'],
];

const asLatin1 = (text: string) => Buffer.from(text).toString('latin1');

const SAVED_AS: Record<string, (text: string) => Buffer> = {
  crlf: (text) => Buffer.from(text.replaceAll('\n', '\r\n')),
  marked: (text) => Buffer.from(`\ufeff${text}`),
  utf16: (text) => Buffer.from(`\ufeff${text.replaceAll('\n', '\r\n')}`, 'utf16le'),
  stray: (text) => Buffer.from(asLatin1(text).replace('KEPT', 'caf\xe9 \xff \xc3\xa9'), 'latin1'),
  mixed: (text) => Buffer.from(text.replace('KEPT', 'KEPT\r')),
};

test.each(EDITS)('%s %j keeps the bytes that it does not touch', async (fun, args, result) => {
  const { state, read, path } = await minion();
  for (const [name, save] of Object.entries(SAVED_AS)) {
    writeFileSync(path(name), save('a=1\n#b=2\nKEPT\n'));
    expect(await state(fun, name, args)).toMatchObject({ result: true });
    expect(read(name), name).toBe(save(result).toString('latin1'));
  }
});

test('a file is written and edited in Shift JIS', async () => {
  const { state, read } = await minion();
  const hex = () => Buffer.from(read('jp'), 'latin1').toString('hex');
  await state('file.managed', 'jp', { contents: '日本€', encoding: 'shift_jis', encoding_errors: 'replace' });
  expect(hex()).toBe('93fa967b3f0a');
  const replace = (repl: string) => state('file.replace', 'jp', { pattern: '本|語', repl, encoding: 'shift_jis' });
  expect(await replace('語')).toMatchObject({ result: true });
  expect(await replace('€')).toMatchObject({ result: false, comment: expect.stringContaining("can't encode") });
  expect(hex()).toBe('93fa8cea3f0a');
});

test('any bytes survive being read as text and written back', () => {
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0xed, 0xb2, 0x80, 0xf0, 0x9f, 0x92));
  const property = fc.property(fc.array(byte), (bytes) => {
    expect([...utf8.encode(utf8.decode(Buffer.from(bytes)))]).toEqual(bytes);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('an edit keeps the mode, symbolic links and hard links, and its backup is as private', async () => {
  const { state, read, path } = await minion({ files: { real: 'a\n' } });
  chmodSync(path('real'), 0o600);
  symlinkSync('real', path('link'));
  await state('file.replace', 'link', { pattern: 'a', repl: 'b' });
  expect(lstatSync(path('link')).isSymbolicLink()).toBe(true);
  expect([statSync(path('real')).mode, statSync(path('real.bak')).mode]).toEqual([0o100600, 0o100600]);
  linkSync(path('real'), path('twin'));
  await state('file.append', 'real', { text: 'c' });
  expect([read('twin'), read('real.bak')]).toEqual(['b\nc\n', 'a\n']);
});

test.each([
  ['file.replace', 'binary', { pattern: 'a', repl: 'b' }, 'binary file'],
  ['file.replace', 'conf', { pattern: '(', repl: 'b' }, '('],
  ['file.replace', 'conf', { pattern: 'a', repl: 'b', flags: ['LOUD'] }, 'LOUD'],
  ['file.line', 'conf', { mode: 'ensure', content: 'x', after: 'a' }, 'more than expected'],
  ['file.append', 'conf', {}, 'No text'],
  ['file.managed', 'conf', { contents: 'x', mode: 'u+x' }, 'octal'],
  ['file.managed', 'conf', { contents: '✓', encoding: 'latin-1' }, '\\u2713'],
  ['file.managed', 'conf', { contents: 'x', signature: true }, 'needs a source'],
  ['file.managed', 'conf', { contents: '{{ nope }}', template: 'jinja' }, 'nope'],
  ['file.serialize', 'conf', { dataset_pillar: 'nope' }, 'nope'],
  ['file.serialize', 'conf', { dataset: { a: 1 }, serializer: 'json', merge_if_exists: true }, 'deserialize'],
  ['file.rename', 'dir', { source: '@WORK@/dir/file', force: true }, 'would be lost'],
  ['file.copy', 'dir', { source: '@WORK@/dir', force: true }, 'would be lost'],
  ['file.copy', 'dir/inner', { source: '@WORK@/dir' }, 'into itself'],
  ['file.symlink', 'dir', { target: 'dir/file', force: true }, 'would be lost'],
])('%s %s %j is refused, and nothing is lost', async (fun, name, args, words) => {
  const { state, work } = await minion({ files: { conf: 'a\na\n', binary: 'a\0', 'dir/file': 'x' } });
  const before = snapshot(work);
  expect(await state(fun, name, args)).toMatchObject({ result: false, comment: expect.stringContaining(words) });
  expect(snapshot(work)).toEqual(before);
});

test('clean leaves excluded files however deep, and tidied with an age leaves new files', async () => {
  const { state, work, path } = await minion({
    files: { 'a/deep/x.keep': '', 'a/deep/y': '', 'b/old': '', 'b/new': '' },
  });
  utimesSync(path('b/old'), 1e9, 1e9);
  await state('file.directory', 'a', { clean: true, exclude_pat: '*.keep' });
  await state('file.tidied', 'b', { age: 30 });
  expect(snapshot(work).map(({ name }) => name)).toEqual(['a', 'a/deep', 'a/deep/x.keep', 'b', 'b/new']);
});

test('file.tidied comes to an end among links in a circle, and never climbs above its folder', async () => {
  const { state, path } = await minion({ files: { 'spool/a/x.tmp': '', 'above.tmp': '' } });
  symlinkSync('..', path('spool/a/back'));
  symlinkSync('..', path('spool/up'));
  symlinkSync('self', path('spool/self'));
  symlinkSync('.', path('spool/a/here'));
  const { changes } = await state('file.tidied', 'spool', { matches: ['.*tmp$'], followlinks: true });
  expect(changes).toEqual({ removed: [path('spool/a/x.tmp')] });
});

test('file.serialize writes back an INI option that has no value', async () => {
  const { state, read } = await minion({ files: { 'my.cnf': '[mysqld]\nskip-networking\n' } });
  const merge = { serializer: 'configparser', merge_if_exists: true, deserializer_opts: [{ allow_no_value: true }] };
  await state('file.serialize', 'my.cnf', { ...merge, dataset: { mysqld: { port: '1' } } });
  expect(read('my.cnf')).toBe('[mysqld]\nskip-networking\nport = 1\n\n\n');
});

test('file.serialize puts the defaults of either side in the DEFAULT section', async () => {
  const { state, read } = await minion({ files: { conf: '[DEFAULT]\nuser = own\n' } });
  const deserializer_opts = [{ defaults: { user: 'other', Home: '/srv' } }];
  const args = { serializer: 'configparser', dataset: { app: { data: '%(home)s/data' } }, deserializer_opts };
  await state('file.serialize', 'conf', {
    ...args,
    merge_if_exists: true,
    serializer_opts: [{ defaults: { port: 1 } }],
  });
  expect(read('conf')).toBe('[DEFAULT]\nport = 1\nuser = own\nhome = /srv\n\n[app]\ndata = %(home)s/data\n\n\n');
  expect((await state('file.serialize', 'new', args)).warnings).toEqual([expect.stringContaining('is ignored')]);
});

test.each([
  ['file.readlink', ['near'], 'Path to link must be absolute'],
  ['file.symlink', ['/far', 'near'], 'Link path must be absolute'],
  ['file.touch', ['/nowhere/file', 'soon'], 'atime and mtime must be integers'],
])("%s %j is refused in Salt's words", async (fun, args, words) => {
  await expect((await minion()).call(fun, args)).rejects.toThrow(words);
});

test.each(['onlyif', 'unless'])('an empty mapping in %s holds nothing back, and gets a warning', async (condition) => {
  const { state, read, warnings } = await minion();
  await state('file.managed', 'conf', { contents: 'x', [condition]: [{}] });
  expect([read('conf'), warnings]).toEqual(['x\n', [expect.stringContaining('has no effect')]]);
});

test('file.patch says where it kept the hunks that failed, and names a missing patch as Salt does', async () => {
  const { state, path, read } = await minion({
    files: { conf: 'a\n', fix: '--- conf\n+++ conf\n@@ -1 +1 @@\n-b\n+c\n' },
  });
  const { comment } = await state('file.patch', 'conf', { source: '@WORK@/fix', reject_file: '@WORK@/left' });
  expect(comment).toContain(`saving rejects to file ${path('left')}`);
  expect([read('conf'), read('left')]).toEqual(['a\n', expect.stringContaining('-b\n+c\n')]);
  expect((await state('file.patch', 'conf', { source: 'salt://none' })).comment).toMatch(
    /^Unable to manage file: Source/,
  );
});
