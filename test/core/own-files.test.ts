import { chmodSync, chownSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { explainFileError } from '../../src/core/own-files.js';
import { makeFolder, removeFolder } from '../support/folders.js';

const folder = makeFolder();
const denied = Object.assign(new Error('EACCES: permission denied'), { code: 'EACCES' });
afterAll(() => removeFolder(folder));

test("a refusal is put down to the file's mode only if that is the cause", () => {
  const path = join(folder, 'key');
  writeFileSync(path, '', { mode: 0o600 });
  expect(explainFileError(path, denied)).toBe('EACCES: permission denied.');
  chmodSync(path, 0o040);
  expect(explainFileError(path, denied)).toBe(`it has mode 040. Run: chmod u+rwX ${path}`);
});

test.skipIf(process.getuid?.() !== 0)("another user's folder is named when it hides the file", () => {
  chownSync(folder, 65534, 65534);
  expect(explainFileError(join(folder, 'inner/hidden'), denied)).toBe(
    `${folder} belongs to user 65534, and this is user 0. Run as its owner, or run: chown 0 ${folder}`,
  );
});
