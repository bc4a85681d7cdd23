import {
  closeSync,
  mkdirSync,
  openSync,
  readdirSync,
  readFileSync,
  statSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { stateRunner } from '../../support/state-runner.js';

test('file.mknod keeps a pipe and its mode, and leaves any other file alone', async () => {
  const { converge, apply, work } = await stateRunner({ files: { plain: 'x' } });
  const name = join(work, 'run/pipe');
  expect((await converge('file.mknod', { name, ntype: 'p' })).changes).toEqual({ new: `Fifo pipe ${name} created.` });
  expect((await converge('file.mknod', { name, ntype: 'p', mode: 660 })).changes).toEqual({ mode: '0660' });
  expect(statSync(name).isFIFO()).toBe(true);
  expect((await apply('file.mknod', { name: join(work, 'plain'), ntype: 'p' })).comment).toContain('Refusing');
  expect((await apply('file.mknod', { name: '/dev/null', ntype: 'c', major: 1, minor: 5 }, true)).comment).toContain(
    'different major/minor 1/3',
  );
});

// No test may make a real device, so a stand-in for `mknod` writes what it was asked for into a plain file.
test('file.mknod_chrdev and file.mknod_blkdev ask for a private device, and then set its mode', async () => {
  const { call, work } = await stateRunner();
  writeFileSync(join(work, 'mknod'), '#!/bin/sh\necho "$@" >"$3"\n', { mode: 0o755 });
  vi.stubEnv('PATH', `${work}:${process.env.PATH}`);
  onTestFinished(() => void vi.unstubAllEnvs());
  for (const [fun, letter, kind] of [
    ['file.mknod_chrdev', 'c', 'Character'],
    ['file.mknod_blkdev', 'b', 'Block'],
  ]) {
    const name = join(work, 'dev', kind);
    const changes = { new: `${kind} device ${name} created.` };
    expect(await call(fun, [name, 60, 300])).toEqual({ name, result: true, comment: '', changes });
    expect([readFileSync(name, 'utf8'), statSync(name).mode & 0o777]).toEqual([
      `-m 600 ${name} ${letter} 60 300\n`,
      0o660,
    ]);
  }
});

test('file.retention_schedule goes by modification times, and removes nothing if a rule is wrong', async () => {
  const days = { old: [5, 1], twin: [5, 1], later: [5, 9], other: [6, 3], last: [6, 4] };
  const { converge, apply, work } = await stateRunner({
    files: Object.fromEntries(Object.keys(days).map((k) => [k, ''])),
  });
  for (const [name, [month, day]] of Object.entries(days)) utimesSync(join(work, name), 0, new Date(2024, month, day));
  for (const wrong of [{ retain: {} }, { retain: { most_resent: 1 } }, { retain: { most_recent: -1 } }]) {
    expect((await apply('file.retention_schedule', { name: work, ...wrong })).comment).toContain("'retain'");
  }
  await converge('file.retention_schedule', { name: work, retain: { most_recent: 1, first_of_month: 'all' } });
  expect(readdirSync(work).sort()).toEqual(['last', 'old', 'other', 'twin']);
});

test('file.seek_*, file.open_files and cp.cache_local_file', async () => {
  const { call, ctx, work } = await stateRunner({ files: { data: 'abcd' } });
  const path = join(work, 'data');
  expect(await call('file.seek_write', [path, 'é', 1])).toBe(2);
  expect(readFileSync(await call('cp.cache_local_file', [path]), 'utf8')).toBe('aéd');
  expect(String(await ctx.call('file.seek_read', [path, 9, 1]))).toBe('éd');
  const descriptor = openSync(path, 'r');
  expect((await call('file.open_files'))[path]).toEqual([process.pid]);
  closeSync(descriptor);
});

test('cp.get_template makes a new file private, as it may hold pillar', async () => {
  const { call, work } = await stateRunner({ states: { secret: '{{ 6 * 7 }}' } });
  const path = await call('cp.get_template', ['salt://secret', join(work, 'secret')]);
  expect([readFileSync(path, 'utf8'), statSync(path).mode & 0o777]).toEqual(['42', 0o600]);
});

test('file.replace does not add an empty line for ever', async () => {
  const { apply, work } = await stateRunner({ files: { conf: 'a' } });
  const args = { name: join(work, 'conf'), pattern: 'b', repl: '', append_if_not_found: true };
  expect((await apply('file.replace', args)).changes).toEqual({});
});

test('names that are not UTF-8 get their mode and are cleaned like any other', async () => {
  const { converge, apply, work } = await stateRunner({ files: { 'top/plain': '' } });
  const [name, latin] = [join(work, 'top'), (path: string) => Buffer.from(join(work, path), 'latin1')];
  mkdirSync(latin('top/caf\xe9'));
  for (const file of ['top/caf\xe9/th\xe9', 'top/caf\xe8']) writeFileSync(latin(file), '');
  await converge('file.directory', { name, file_mode: 600, recurse: ['mode'] });
  expect(statSync(latin('top/caf\xe9/th\xe9')).mode & 0o777).toBe(0o600);
  expect((await apply('file.copy', { name: join(work, 'copy'), source: name })).comment).toContain('is not UTF-8');
  expect(readdirSync(work)).toEqual(['top']);
  await converge('file.directory', { name, clean: true });
  expect(readdirSync(name)).toEqual([]);
});
