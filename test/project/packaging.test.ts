import { spawnSync } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROLES } from '../../packaging/contents.js';
import { ARCHES } from '../../packaging/downloads.js';
import { COMMANDS } from '../../packaging/release.js';
import { packagePath } from '../../src/core/bundle.js';
import { tempFolder } from '../support/folders.js';

const node = (words: string[], env = {}) =>
  spawnSync(process.execPath, words, { encoding: 'utf8', env: { ...process.env, ...env } });

test('each command and each unit is in one package', () => {
  const daemons = ROLES.flatMap((role) => role.daemons);
  expect(['saltpan', ...daemons, ...ROLES.flatMap((role) => role.commands)].sort()).toEqual([...COMMANDS].sort());
  const units = readdirSync(packagePath('conf')).filter((name) => name.endsWith('.service'));
  expect(daemons.map((name) => `${name}.service`).sort()).toEqual(units);
});

test("a man page lists the command's flags, with those that we lack apart", () => {
  const { stdout } = node([packagePath('bin/salt-minion'), '--man-page']);
  expect(stdout).toContain('.TP\n\\fB\\-u\\fR, \\fB\\-\\-user\\fR \\fIUSER\\fR\nThe user to run as.\n');
  expect(stdout.split('HAVE NO EFFECT')[1]).toContain('disable\\-keepalive');
});

test('on too old a Node every command says so and stops', () => {
  const folder = tempFolder({ 'old.cjs': "Object.defineProperty(process.versions, 'node', { value: '20.9.0' });" });
  for (const command of COMMANDS) {
    const { status, stdout, stderr } = node(['-r', join(folder, 'old.cjs'), packagePath(`bin/${command}`), '--help']);
    expect([status, stdout, stderr]).toEqual([1, '', expect.stringContaining(`${command} needs Node 20.19 or later`)]);
  }
});

test('the build refuses bad arguments, a missing program and a download that has changed', () => {
  const cache = tempFolder({ [`saltpan/downloads/@libsql-linux-x64-gnu-${ARCHES.x64.libsql.version}.tgz`]: 'changed' });
  for (const [words, env, message] of [
    [['--arch=mips'], {}, "--arch takes some of x64, arm64; not 'mips'."],
    [['--build=1.5'], {}, "--build takes a whole number from 1, not '1.5'."],
    [['--format=rpm'], { PATH: '' }, "rpmbuild is not installed. Run 'apt install rpm'"],
    [['--format=tar', '--arch=x64'], { XDG_CACHE_HOME: cache }, 'does not have the digest that is pinned for it'],
  ] as const) {
    const { status, stderr } = node([packagePath('packaging/build.js'), '--out', cache, ...words], env);
    expect([status, stderr]).toEqual([1, expect.stringContaining(message)]);
  }
});
