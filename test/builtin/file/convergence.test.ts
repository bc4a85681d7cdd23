import { mkdirSync } from 'node:fs';
import { zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { minion, snapshot } from './support.js';

const CONF = 'a=1\n#b=2\n  c=3\nd=4\nd=5\n';

const STATES: [fun: string, name: string, args: object][] = [
  ['file.managed', 'new/deep/file', { contents: 'x', makedirs: true, mode: 600 }],
  ['file.managed', 'conf', { source: 'salt://tree/a', template: 'jinja', backup: 'minion', check_cmd: 'test -s' }],
  ['file.managed', 'conf', { mode: 600 }],
  ['file.directory', 'dir', { recurse: ['mode'], dir_mode: 700, file_mode: 600 }],
  ['file.directory', 'dir', { clean: true }],
  ['file.directory', 'conf', { force: true }],
  ['file.recurse', 'dir', { source: 'salt://tree', clean: true }],
  ['file.recurse', 'new', { source: 'salt://tree', template: 'jinja' }],
  ['file.absent', 'dir', {}],
  ['file.symlink', 'dir', { target: 'conf', force: true }],
  ['file.symlink', 'dir', { target: 'conf', backupname: 'dir.old' }],
  ['file.hardlink', 'link', { target: '@WORK@/conf' }],
  ['file.copy', 'copy', { source: '@WORK@/dir' }],
  ['file.rename', 'moved', { source: '@WORK@/conf' }],
  ['file.touch', 'conf', { mtime: 1e9 }],
  ['file.append', 'conf', { text: ['x (y', 'z*'], ignore_whitespace: false }],
  ['file.prepend', 'conf', { text: 'd=4', header: true }],
  ['file.replace', 'conf', { pattern: '^z=.*', repl: 'z=1', append_if_not_found: true }],
  ['file.line', 'conf', { mode: 'ensure', content: 'x', after: 'c=' }],
  ['file.line', 'conf', { mode: 'insert', content: 'x\ny', before: 'c=' }],
  ['file.line', 'conf', { mode: 'insert', content: 'x', location: 'end' }],
  ['file.line', 'conf', { mode: 'insert', content: 'x', location: 'start' }],
  ['file.line', 'conf', { mode: 'delete', match: '^d=' }],
  ['file.line', 'conf', { mode: 'replace', match: '^d=', content: 'e' }],
  ['file.line', 'conf', { mode: 'replace', match: '^a=', content: '# note\na=2' }],
  ['file.line', 'new', { mode: 'insert', content: 'x', location: 'end', create: true, file_mode: 600 }],
  [
    'file.blockreplace',
    'conf',
    { content: 'x', marker_start: '# salt', marker_end: '# salt end', append_if_not_found: true },
  ],
  ['file.keyvalue', 'conf', { key_values: { b: 9, d: 9, z: 1 }, uncomment: '#', append_if_not_found: true }],
  ['file.comment', 'conf', { regex: '.*d=' }],
  ['file.uncomment', 'conf', { regex: '^b=' }],
  ['file.serialize', 'data', { dataset: { a: [1] }, serializer: 'json' }],
  ['file.decode', 'conf', { encoded_data: 'AP8=' }],
  ['file.tidied', 'dir', { matches: ['fi'] }],
  ['file.pruned', 'dir', { ignore_errors: true }],
  ['archive.extracted', 'out', { source: '@WORK@/app.zip' }],
  ['archive.extracted', 'dir', { source: 'salt://app.zip', force: true, enforce_toplevel: false }],
];

test.each(STATES)('%s %s %j changes nothing in a dry run or a second run', async (fun, name, args) => {
  const zip = zipSync({ 'file/a': Buffer.from('a') });
  const { state, work, path } = await minion({
    files: { conf: CONF, 'dir/file': 'x', 'dir/a/b': 'x', 'app.zip': zip },
    states: { 'tree/a': '{{ 1 + 1 }}\n', 'tree/file/b': 'b', 'app.zip': zip },
  });
  mkdirSync(path('dir/empty'));
  const before = snapshot(work);
  expect(await state(fun, name, { ...args, test: true })).toMatchObject({ result: null });
  expect(snapshot(work)).toEqual(before);

  const first = await state(fun, name, args);
  expect(first).toMatchObject({ result: true });
  expect(first.changes).not.toEqual({});
  const after = snapshot(work);
  expect(after).not.toEqual(before);

  for (const dryRun of [true, false]) {
    const { result, changes } = await state(fun, name, { ...args, test: dryRun });
    expect({ result, changes }).toEqual({ result: true, changes: {} });
  }
  expect(snapshot(work)).toEqual(after);
});

test.each([
  ['file.managed', 'later/file', { contents: 'x' }],
  ['file.directory', 'later/dir', {}],
  ['file.symlink', 'later/link', { target: 'x' }],
  ['file.recurse', 'later/tree', { source: 'salt://tree' }],
  ['file.copy', 'later/copy', { source: '@WORK@/app.zip' }],
  ['archive.extracted', 'later/out', { source: '@WORK@/app.zip' }],
])('%s can be planned for a user and a parent that an earlier state would make', async (fun, name, args) => {
  const { state, work } = await minion({
    files: { 'app.zip': zipSync({ 'a/b': Buffer.from('') }) },
    states: { 'tree/a': 'a' },
  });
  const before = snapshot(work);
  const owned = { ...args, user: 'no-such-user' };
  expect(await state(fun, name, { ...owned, test: true })).toMatchObject({ result: null });
  expect(await state(fun, name, owned)).toMatchObject({
    result: false,
    comment: expect.stringContaining('no-such-user'),
  });
  expect(snapshot(work)).toEqual(before);
});
