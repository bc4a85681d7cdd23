import { execFileSync } from 'node:child_process';
import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { masterless } from '../../support/masterless.js';

test("new content keeps a file's extended attributes", async ({ skip }) => {
  const { call, work } = await masterless({ files: { conf: 'old\n' } });
  const path = join(work, 'conf');
  // GNU tar is the one common program that both sets and shows them.
  const tar = (args: string[], input?: Buffer) => execFileSync('tar', ['--xattrs', '-C', work, ...args], { input });
  const hasNote = () => tar(['-c', 'conf']).includes('user.note=kept');
  tar(['-x'], tar(['--pax-option=SCHILY.xattr.user.note:=kept', '-c', 'conf']));
  skip(!hasNote(), 'this file system has no extended attributes');
  const before = statSync(path);
  await call('state.single', ['file.managed', path], { contents: 'new' });
  expect(readFileSync(path, 'utf8')).toBe('new\n');
  expect(statSync(path).ino).not.toBe(before.ino);
  expect(statSync(path).mode).toBe(before.mode);
  expect(hasNote()).toBe(true);
});

test('an archive gives its files their extended attributes under --xattrs', async ({ skip }) => {
  const { call, work } = await masterless({ files: { 'app/run': 'x' } });
  const tar = (...args: string[]) => execFileSync('tar', ['--xattrs', '-C', work, ...args]);
  const hasNote = (name: string) => tar('-c', name).includes('user.note=kept');
  const source = join(work, 'app.tar');
  tar('--pax-option=SCHILY.xattr.user.note:=kept', '-cf', source, 'app');
  tar('-xf', source);
  skip(!hasNote('app/run'), 'this file system has no extended attributes');
  await call('state.single', ['archive.extracted', join(work, 'out')], { source, options: '--xattrs' });
  expect(hasNote('out/app/run')).toBe(true);
});
