import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Fleet, until } from '../support/fleet.js';
import { writeTree } from '../support/folders.js';

test('a pattern that stalls fails its state or stops its beacon, and the minion still answers', async () => {
  const fleet = Fleet.forTest();
  const [folder, run] = [join(fleet.dir, 'watched'), `${'a'.repeat(60)}!`];
  writeTree(fleet.dir, { 'watched/keep': '', file: `${run}\n` });
  const master = await (await fleet.master()).start();
  const beacons = { inotify: [{ files: { [folder]: { exclude: [{ '(a+)+$': { regex: true } }] } } }] };
  const minion = await fleet.minion(master, 'web1', { beacons }).start();
  await master.untilAnswering('web1');
  const words = ['state.single', 'file.line', join(fleet.dir, 'file'), 'mode=delete', 'match=(a+)+$'];
  const applied = master.run('salt', '-t60', 'web1', ...words);
  writeTree(folder, { [run]: '' });
  expect((await applied).stdout).toContain("The regular expression '(a+)+$' took longer than the limit of 5 seconds");
  await until(() => /The beacon 'inotify' will not run.*took longer than the limit/.test(minion.logs()));
  expect(await master.json('salt', '-t60', 'web1', 'test.ping')).toEqual({ web1: true });
}, 120_000);
