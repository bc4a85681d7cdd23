import { readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { replaceAtomic, writeAtomic } from '../../src/core/atomic-write.js';
import { confine, isPathComponent } from '../../src/core/confine.js';
import { decodeSource } from '../../src/core/text.js';
import { tempFolder } from '../support/folders.js';

test('a write that fails part-way leaves the old file and nothing else', async () => {
  const folder = tempFolder();
  const path = join(folder, 'file');
  await writeAtomic(path, 'old', { mode: 0o640, durable: true });
  const broken = replaceAtomic(path, (file) => file.writeFile('half').then(() => Promise.reject(new Error('cut'))), {
    mode: 0o600,
  });
  await expect(broken).rejects.toThrow('cut');
  expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777, readdirSync(folder)]).toEqual([
    'old',
    0o640,
    ['file'],
  ]);
});

test('paths from outside stay below their root', () => {
  expect(confine('/srv/salt', 'a/../b')).toBe('/srv/salt/b');
  for (const path of ['../salt-other/x', '/etc/passwd', 'a/../../x', 'a\0b'])
    expect(confine('/srv/salt', path)).toBeUndefined();
  expect(['web1.example.com', '', '..', 'a/b', 'a\\b', 'x'.repeat(256)].filter(isPathComponent)).toEqual([
    'web1.example.com',
  ]);
});

test('source files are read with any byte order mark, and other encodings are named', () => {
  const utf16 = Buffer.from('\ufeffé: 1', 'utf16le');
  for (const bytes of [Buffer.from('\ufeffé: 1'), utf16, Buffer.from(utf16).swap16()])
    expect(decodeSource(bytes, 'f')).toBe('é: 1');
  expect(() => decodeSource(Buffer.from('a\né', 'latin1'), 'top.sls')).toThrow(
    'top.sls is not UTF-8 text (see line 2)',
  );
});
