import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { listEntries, readTexts } from '../../src/cli/salt-cp/sources.js';
import { tempFolder } from '../support/folders.js';
import { masterless } from '../support/masterless.js';

test('where each source lands', () => {
  const root = tempFolder({ 'app/a': '', b: '' });
  const places = (sources: string[], dest: string) =>
    listEntries(
      sources.map((name) => `${root}/${name}`),
      dest,
    ).map((entry) => entry.destination);
  expect(places(['b'], '/to')).toEqual(['/to']);
  expect(places(['b'], '/to/')).toEqual(['/to/b']);
  expect(places(['app', 'b'], '/to')).toEqual(['/to/app/a', '/to/b']);
  expect(places(['app/', 'b'], '/to')).toEqual(['/to/a', '/to/b']);
  expect(places(['app/..'], '/to')).toEqual(['/to/app/a', '/to/b']);
});

test('what cannot be copied is named before anything is sent', () => {
  const root = tempFolder({ 'one/x': '', 'two/x': '', binary: Buffer.from([0xff]) });
  const at = (...names: string[]) => names.map((name) => join(root, name));
  symlinkSync('.', join(root, 'one/loop'));
  expect(() => readTexts(at('binary'))).toThrow('not UTF-8 text. Use --chunked');
  expect(() => readTexts(at('two'))).toThrow('is a directory');
  expect(() => readTexts(at('one/x', 'two/x'))).toThrow('would both become x');
  expect(() => listEntries(at('two', 'three'), '/to')).toThrow('three does not exist');
  expect(() => listEntries(at('one'), '/to')).toThrow('links to a folder that contains it');
});

test('a minion refuses to write several files over each other, or a damaged piece', async () => {
  const { call, work } = await masterless();
  expect(await call('cp.recv', [{ a: '1', b: '2' }, join(work, 'one')])).toBe('Destination unavailable');
  await expect(call('cp.recv_chunked', [join(work, 'x'), 'QUJD'])).rejects.toThrow('cannot be decompressed');
});
