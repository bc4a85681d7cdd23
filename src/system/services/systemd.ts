import { readlink } from 'node:fs/promises';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { flag, runTool, tryTool } from '../command/tool.js';
import type { InitSystem } from './init-system.js';
import { isSystemdRunning } from './registry.js';
import { sysv } from './sysv.js';

const UNIT_SUFFIX = /\.(service|socket|device|mount|automount|swap|target|path|timer|slice|scope)$/;

function unitOf(name: string): string {
  return UNIT_SUFFIX.test(name) ? name : `${name}.service`;
}

function systemctl(ctx: Context, ...args: string[]): Promise<string> {
  return runTool(ctx, ['systemctl', '--no-pager', '--no-ask-password', ...args]);
}

/** The unit's properties: all of them, or those named. */
export async function propertiesOf(ctx: Context, name: string, ...wanted: string[]): Promise<Map<string, string>> {
  const output = await systemctl(ctx, 'show', ...wanted.map((key) => `--property=${key}`), '--', unitOf(name));
  return new Map(Array.from(output.matchAll(/^(\w+)=(.*)$/gm), ([, key = '', value = '']) => [key, value]));
}

/** What `is-enabled` says, which it reads from the disk. It says nothing, or `not-found`, of a unit with no file. */
async function unitFileState(ctx: Context, name: string): Promise<{ state: string; enabled: boolean }> {
  const { retcode, stdout } = await tryTool(ctx, ['systemctl', 'is-enabled', '--', unitOf(name)]);
  return { state: stdout === 'not-found' ? '' : stdout, enabled: retcode === 0 };
}

export async function hasUnitFile(ctx: Context, name: string): Promise<boolean> {
  return (await unitFileState(ctx, name)).state !== '';
}

export async function reloadUnits(ctx: Context): Promise<void> {
  await systemctl(ctx, 'daemon-reload');
}

/** Has systemd read its unit files again if this one is new or has changed. */
export async function loadChangedUnit(ctx: Context, name: string): Promise<void> {
  if (!isSystemdRunning() || name.includes('@.') || name.endsWith('@')) return;
  const unit = await propertiesOf(ctx, name, 'LoadState', 'NeedDaemonReload');
  const isNew = unit.get('LoadState') === 'not-found' && (await hasUnitFile(ctx, name));
  if (isNew || unit.get('NeedDaemonReload') === 'yes') await reloadUnits(ctx);
}

export async function isMasked(name: string, runtime: boolean): Promise<boolean> {
  const link = `${runtime ? '/run' : '/etc'}/systemd/system/${unitOf(name)}`;
  return (await readlink(link).catch(() => undefined)) === '/dev/null';
}

export async function setMasked(ctx: Context, name: string, masked: boolean, runtime: boolean): Promise<void> {
  if ((await isMasked(name, runtime)) === masked) return;
  await systemctl(ctx, masked ? 'mask' : 'unmask', ...flag('--runtime', runtime), '--', unitOf(name));
}

export const systemd: InitSystem = {
  async list(ctx, filter): Promise<string[]> {
    if (filter === 'running' && !isSystemdRunning()) return [];
    const [command, column] = filter === 'running' ? ['list-units', 3] : ['list-unit-files', 1];
    const table = await systemctl(ctx, command, '--no-legend', '--full', '--plain');
    // Scopes and slices only group processes, and Salt lists neither.
    const rows = Array.from(table.matchAll(/^(?!\S+\.(?:scope|slice)\s)\S.*/gm), ([line]) => line.split(/\s+/));
    // An init script's unit is generated, and only the script's links say whether it starts at boot.
    const scripts = filter === 'enabled' || filter === 'disabled' ? await sysv.list(ctx, filter) : [];
    return rows.flatMap((row) => {
      const [name, state] = [String(row[0]).replace(/\.service$/, ''), row[column]];
      return filter === 'all' || state === filter || (state === 'generated' && scripts.includes(name)) ? [name] : [];
    });
  },
  async isAvailable(ctx, name): Promise<boolean> {
    if (await hasUnitFile(ctx, name)) return true;
    return isSystemdRunning() && (await propertiesOf(ctx, name, 'LoadState')).get('LoadState') !== 'not-found';
  },
  async isRunning(ctx, name): Promise<boolean> {
    // With no systemd running, systemctl ignores the question and exits 0.
    return isSystemdRunning() && (await tryTool(ctx, ['systemctl', 'is-active', '--', unitOf(name)])).retcode === 0;
  },
  async isEnabled(ctx, name): Promise<boolean> {
    const { state, enabled } = await unitFileState(ctx, name);
    if (state !== 'alias' || !isSystemdRunning()) return enabled;
    return (await unitFileState(ctx, (await propertiesOf(ctx, name, 'Id')).get('Id') ?? name)).enabled;
  },
  async setEnabled(ctx, name, enabled): Promise<void> {
    await systemctl(ctx, enabled ? 'enable' : 'disable', '--', unitOf(name));
  },
  async act(ctx, name, action, wait): Promise<void> {
    if (!isSystemdRunning())
      throw new CommandError(`Cannot ${action} ${name} in offline mode: systemd is not running.`);
    await loadChangedUnit(ctx, name);
    await systemctl(ctx, action, ...flag('--no-block', !wait), '--', unitOf(name));
  },
};
