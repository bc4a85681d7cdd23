import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { chmodSync, existsSync, mkdirSync, readdirSync, symlinkSync, utimesSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { writeAtomic } from '../../src/core/atomic-write.js';
import { removeAbandoned, temporaryIn } from '../../src/core/temporary-files.js';
import { withTemporaryFolder } from '../../src/core/temporary-folder.js';
import { Fleet } from '../support/fleet.js';
import { tempFolder, writeTree } from '../support/folders.js';

/** A folder that changed a moment ago is seldom listed. */
function idle(folder: string) {
  utimesSync(folder, 0, 0);
  return folder;
}

/** The tag of an earlier process that had this one's ID. */
function endedTag() {
  const own = basename(temporaryIn('/')).slice('.saltpan-'.length, -'.tmp'.length);
  return own.slice(0, 14) + (own[14] === '0' ? '1' : '0') + own.slice(15);
}

test("a write clears away what ended processes left, and neither a live one's files nor a user's", async () => {
  const [folder, outside, tag] = [tempFolder(), tempFolder(), endedTag()];
  const kept = [basename(temporaryIn(folder)), '.saltpan-notes.tmp', `.saltpan-${tag}.tmp.bak`, '__salt.tmp.abcd1234'];
  const left = [`.saltpan-${tag}.tmp`, `__salt.tmp.${tag}.sh`, `saltpan-gpg-${tag}.tmp/keys`];
  writeTree(folder, Object.fromEntries([...kept, ...left].map((name) => [name, 'x'])));
  writeTree(outside, { precious: 'x' });
  symlinkSync(outside, join(folder, `saltpan-link-${tag}.tmp`));
  await writeAtomic(join(idle(folder), 'new'), '', { mode: 0o600 });
  expect(readdirSync(folder).sort()).toEqual([...kept, 'new'].sort());
  expect(readdirSync(outside)).toEqual(['precious']);
});

test('a folder stays where another user could swap a part of its path for a link', () => {
  const [top, name] = [tempFolder(), `saltpan-gpg-${endedTag()}.tmp`];
  const folder = join(top, 'shared/ours');
  mkdirSync(join(folder, name), { recursive: true, mode: 0o755 });
  chmodSync(join(top, 'shared'), 0o777);
  removeAbandoned(idle(folder));
  expect(readdirSync(folder)).toEqual([name]);
  chmodSync(join(top, 'shared'), 0o755);
  removeAbandoned(idle(folder));
  expect(readdirSync(folder)).toEqual([]);
});

test('a file of another boot, container or release goes after a day', () => {
  const folder = tempFolder();
  writeTree(folder, { [`.saltpan-${'0'.repeat(32)}.tmp`]: '', [`.saltpan-${'0'.repeat(16)}.tmp`]: '' });
  removeAbandoned(idle(folder));
  expect(readdirSync(folder)).toHaveLength(2);
  const clock = vi.spyOn(Date, 'now').mockReturnValue(Date.now() + 25 * 3_600_000);
  onTestFinished(() => clock.mockRestore());
  removeAbandoned(idle(folder));
  expect(readdirSync(folder)).toEqual([]);
});

test('a script stays for as long as it runs, though its maker has ended', async () => {
  const script = join(tempFolder(), `__salt.tmp.${endedTag()}`);
  writeFileSync(script, 'echo began; read -r _');
  const shell = spawn('/bin/sh', [script]);
  await once(shell.stdout, 'data');
  removeAbandoned(idle(join(script, '..')));
  expect(existsSync(script)).toBe(true);
  shell.stdin.end();
  await once(shell, 'exit');
  removeAbandoned(idle(join(script, '..')));
  expect(existsSync(script)).toBe(false);
});

test('a folder in use outlasts the making of another', async () => {
  const parent = tempFolder();
  const both = () => withTemporaryFolder('inner', async () => readdirSync(parent), idle(parent));
  expect(await withTemporaryFolder('outer', both, parent)).toHaveLength(2);
  expect(readdirSync(parent)).toEqual([]);
});

test('the run after one that was killed removes its copy for check_cmd', async () => {
  const fleet = Fleet.forTest();
  const [minion, folder] = [fleet.masterless('web1'), join(fleet.dir, 'tmp')];
  mkdirSync(folder);
  const state = ['state.single', 'file.managed', `name=${fleet.dir}/out`, 'contents=x', `tmp_dir=${folder}`];
  await minion.run('salt-call', ...state, `check_cmd=sh -c 'kill -9 $PPID'`);
  expect(readdirSync(folder)).toHaveLength(1);
  await minion.run('salt-call', ...state, 'check_cmd=/bin/true');
  expect(readdirSync(folder)).toEqual([]);
});
