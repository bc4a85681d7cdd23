import { mkdirSync, readdirSync, rmdirSync, rmSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { unlessMissing } from '../../config/expand-glob.js';
import type { Role } from '../../config/options/option.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { ourCommand } from './commands.js';
import type { StartLine } from './start-line.js';
import { DROP_IN, unitWord } from './systemd.js';

const UNITS = '/etc/systemd/system';

export function dropInPath(daemon: string): string {
  return join(UNITS, `${daemon}.service.d`, DROP_IN);
}

/** Returns the name of the service that runs `saltpan switch --mend`, and of the path unit that starts it. */
export function menderOf(role: Role): string {
  return `saltpan-switch-${role}`;
}

/** Without `start` the unit starts Salt again, but is stopped as Saltpan must be. */
export function dropIn(daemon: string, role: Role, start?: StartLine): string {
  const mender = menderOf(role);
  const starting = start && [
    'ExecStart=',
    `ExecStart=${start.with(ourCommand(daemon))}`,
    ...(start.forks ? [] : ['Type=notify', 'NotifyAccess=all']),
    'ExecReload=',
    `ExecReload=${start.with(ourCommand(daemon))} --check-config`,
    "ExecReload=/bin/sh -c 'kill -HUP $MAINPID'",
    'Restart=on-failure',
    'RestartSec=2',
    'RestartPreventExitStatus=78',
    `SyslogIdentifier=${daemon}`,
  ];
  return unitText(role, [
    ...(daemon === `salt-${role}` ? ['[Unit]', `Wants=${mender}.service ${mender}.path`] : []),
    '[Service]',
    ...(starting ?? []),
    // A job must outlive the daemon to deliver its result. Some of Salt's releases have `mixed`.
    ...(daemon === 'salt-minion' ? ['KillMode=process'] : []),
  ]);
}

/** Returns the mender's two files. No package manager but dpkg can be told to leave a path alone, so they are watched. */
export function menderFiles(role: Role, watched: readonly string[]): Record<string, string> {
  const stem = join(UNITS, menderOf(role));
  const command = [...ourCommand('saltpan'), 'switch', role, '--mend'].map(unitWord).join(' ');
  return {
    [`${stem}.service`]: unitText(role, [
      '[Unit]',
      `Description=See the switch of salt-${role} through`,
      'StartLimitIntervalSec=0',
      '[Service]',
      `ExecStart=${command}`,
      'SuccessExitStatus=130',
    ]),
    [`${stem}.path`]: unitText(role, [
      '[Unit]',
      `Description=Watch for an upgrade that replaces Saltpan's ${role} commands`,
      '[Path]',
      ...watched.map((path) => `PathChanged=${path}`),
    ]),
  };
}

function unitText(role: Role, lines: readonly string[]): string {
  return [`# Written by 'saltpan switch ${role}', and removed by its --back.`, ...lines, ''].join('\n');
}

export async function writeFiles(files: Readonly<Record<string, string>>): Promise<void> {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(path), { recursive: true, mode: 0o755 });
    await writeAtomic(path, text, { mode: 0o644, durable: true });
  }
}

export function removeUnitFiles(role: Role, daemons: readonly string[]): void {
  for (const path of [...daemons.map(dropInPath), ...Object.keys(menderFiles(role, []))]) rmSync(path, { force: true });
  for (const folder of daemons.map(dropInPath).map(dirname)) {
    if (unlessMissing(() => readdirSync(folder))?.length === 0) rmdirSync(folder);
  }
}
