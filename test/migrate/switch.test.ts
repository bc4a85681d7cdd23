import { execFileSync, spawnSync } from 'node:child_process';
import { mkdirSync, readdirSync, readFileSync, readlinkSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { loadConfig } from '../../src/config/load.js';
import { obstaclesToGoingBack } from '../../src/migrate/switch/checks.js';
import { Commands, originalOf } from '../../src/migrate/switch/commands.js';
import { judgeAnswers } from '../../src/migrate/switch/health.js';
import { saltsPython } from '../../src/migrate/switch/python.js';
import { SwitchRecord } from '../../src/migrate/switch/record.js';
import { StartLine } from '../../src/migrate/switch/start-line.js';
import { OUR_TOOLS } from '../support/fleet.js';
import { tempFolder, writeTree } from '../support/folders.js';

describe("a unit's start line", () => {
  const read = (...texts: string[]) =>
    new StartLine({ name: 'salt-minion', texts, environment: { FLAGS: '-l "a b"', DIR: '/x y' } });

  test.each([
    ['/usr/bin/salt-minion', 'OURS', undefined],
    ['/usr/bin/salt-minion -c /etc/a -l info', 'OURS -c /etc/a -l info', '/etc/a'],
    ['/usr/bin/salt-minion "--config-dir=/etc/é 100%%"', 'OURS "--config-dir=/etc/é 100%%"', '/etc/é 100%'],
    ['/usr/bin/salt-minion $FLAGS -c$\u{7b}DIR}', 'OURS $FLAGS -c$\u{7b}DIR}', '/x y'],
    ['-/usr/bin/nice -n 5 /venv/bin/python3.11 -u /venv/bin/salt-minion', '-/usr/bin/nice -n 5 OURS', undefined],
    ['/usr/bin/env salt-minion \\\r\n# A comment\r\n  -c /etc/b\r', '/usr/bin/env OURS -c /etc/b', '/etc/b'],
  ])('%s keeps all but its program', (line, changed, folder) => {
    const start = read('[Service]\nExecStart=/usr/bin/salt-minion -c /old\n', `ExecStart=\nExecStart = ${line}\n`);
    expect([start.with(['OURS']), start.configFolder]).toEqual([changed, folder]);
  });

  test('has its variables filled in for the check, and any path quoted', () => {
    const start = read('ExecStart=/usr/bin/salt-minion $FLAGS $UNSET -d');
    expect([start.arguments, start.forks]).toEqual([['-l', 'a b', '-d'], true]);
    expect(start.with(['/a "b"/50%$'])).toBe('"/a \\"b\\"/50%%$$" $FLAGS $UNSET -d');
  });

  test('is refused if the program is hidden in a script', () => {
    expect(() => read("ExecStart=/bin/sh -c 'exec /usr/bin/salt-minion'")).toThrow('does not name the program');
  });
});

describe('the commands', () => {
  function machine() {
    const root = tempFolder({ 'onedir/salt-minion': 'packaged', 'local/salt-call': 'from pip', 'local/salt': 'other' });
    const [usr, local] = [join(root, 'usr'), join(root, 'local')];
    mkdirSync(usr);
    symlinkSync('../onedir/salt-minion', join(usr, 'salt-minion'));
    return { root, usr, local, commands: new Commands('minion', [usr, local]) };
  }

  test("run Saltpan's with no Node on PATH, and are given back as they were", async () => {
    const { usr, local, commands } = machine();
    await commands.take();
    await commands.take();
    for (const path of [join(usr, 'salt-call'), join(local, 'salt-call')])
      expect(execFileSync(path, ['--version'], { env: { PATH: '/nowhere' }, encoding: 'utf8' })).toContain('Saltpan');
    expect(readFileSync(originalOf(join(usr, 'salt-minion')), 'utf8')).toBe('packaged');
    commands.giveBack();
    commands.giveBack();
    expect([readdirSync(usr), readdirSync(local)]).toEqual([['salt-minion'], ['salt', 'salt-call']]);
    expect(readlinkSync(join(usr, 'salt-minion'))).toBe('../onedir/salt-minion');
    expect(readFileSync(join(local, 'salt-call'), 'utf8')).toBe('from pip');
  });

  test.each([true, false])("give back an upgrade's file (taken again: %s)", async (isTakenAgain) => {
    const { local, commands } = machine();
    await commands.take();
    writeTree(local, { 'salt-call': 'newer' });
    if (isTakenAgain) await commands.take();
    commands.giveBack();
    expect([readFileSync(join(local, 'salt-call'), 'utf8'), readdirSync(local).length]).toEqual(['newer', 2]);
  });

  test("give Salt's back to where dpkg has diverted it", async () => {
    const { local, commands } = machine();
    const path = join(local, 'salt-call');
    await commands.take();
    renameSync(path, `${path}.distrib`);
    symlinkSync(join(OUR_TOOLS, 'salt-call'), path);
    commands.giveBack();
    expect([readFileSync(`${path}.distrib`, 'utf8'), commands.installed()]).toEqual(['from pip', [path]]);
  });

  test("leave Saltpan's own links alone, and bring back no link to a Salt that is gone", async () => {
    const { root, usr, commands } = machine();
    symlinkSync(join(OUR_TOOLS, 'salt-call'), join(usr, 'salt-call'));
    await commands.take();
    rmSync(join(root, 'onedir'), { recursive: true });
    commands.giveBack();
    expect([readdirSync(usr), commands.installed()]).toEqual([['salt-call'], [join(usr, 'salt-call')]]);
  });
});

test.each([
  ['#!/srv/venv/bin/python3.11\n', '/srv/venv/bin/python3.11'],
  [`#!/bin/sh\n'''exec' "/a long/venv/bin/python" "$0" "$@"\n`, '/a long/venv/bin/python'],
  ['#!/opt/saltstack/salt/bin/python3.10\n', undefined],
  ['#!/usr/bin/env python3\n', undefined],
])("Salt's Python is read from a program that starts %j", (text, python) => {
  expect(saltsPython(join(tempFolder({ program: text }), 'program'), undefined)).toBe(python);
});

test('a master must not go back while its key is being rotated', async () => {
  const folder = tempFolder();
  writeTree(folder, { master: `pki_dir: ${folder}\n` });
  const { opts } = await loadConfig('master', folder);
  expect(obstaclesToGoingBack({ role: 'master', opts })).toEqual([]);
  writeTree(folder, { 'master_next.pub': '' });
  expect(obstaclesToGoingBack({ role: 'master', opts })).toEqual([expect.stringContaining('master_key.retire')]);
  expect(obstaclesToGoingBack({ role: 'minion', opts })).toEqual([]);
});

const EXPECTED = { seconds: 60, percent: 90, running: [], minions: Array.from({ length: 20 }, (_, n) => `web${n}`) };

test('a master is healthy when all its minions are back, and will do with the quorum', () => {
  const without = (count: number) =>
    judgeAnswers(EXPECTED, new Map(EXPECTED.minions.slice(count).map((id) => [id, []])));
  expect(without(0)).toEqual({});
  expect(without(2)).toEqual({ complaint: '2 of 20 minions have not come back: web0, web1', isEnough: true });
  expect(without(3).isEnough).toBe(false);
  expect(without(20).complaint).toMatch(/web9 and 10 more$/);
});

test('the record reads back, and one that is damaged or from a later release is named', async () => {
  const folder = tempFolder();
  const record = new SwitchRecord('master', folder);
  expect(record.read()).toBeUndefined();
  await record.write({ ...EXPECTED, phase: 'switching' });
  expect(record.read()).toEqual({ ...EXPECTED, phase: 'switching' });
  const first = '{"version":1,"seconds":5,"percent":90,"minions":[],"running":["salt-master"],"phase":"switched"}';
  writeTree(folder, { 'switch-master.json': first });
  expect(record.read()?.phase).toBe('switched');
  writeTree(folder, { 'switch-master.json': first.slice(0, 30) });
  expect(() => record.read()).toThrow('switch-master.json is damaged');
  writeTree(folder, { 'switch-master.json': '{"version":2}' });
  expect(() => record.read()).toThrow('from a later release');
});

test.each([
  ['syndic', "Switch 'master' or 'minion', not 'syndic'."],
  ['minion --dry-run --timeout 0', '--timeout takes a number of seconds above 0.'],
  ['master --dry-run --quorum 101', '--quorum takes a percentage'],
])('saltpan switch %s is a usage error', (words, message) => {
  const { status, stderr } = spawnSync(join(OUR_TOOLS, 'saltpan'), ['switch', ...words.split(' ')], {
    encoding: 'utf8',
  });
  expect([status, stderr]).toEqual([2, expect.stringContaining(message)]);
});
