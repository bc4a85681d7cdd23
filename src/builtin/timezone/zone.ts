import { existsSync, readlinkSync, symlinkSync } from 'node:fs';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Param } from '../../plugin/params.js';
import { runTool, textWithout } from '../../system/command/tool.js';
import { holds } from '../../system/files/content.js';
import { isFile, isLink } from '../../system/files/inspect.js';
import { bareLines, joinLines } from '../../system/files/lines.js';
import { readTextFile } from '../../system/files/text-file.js';
import { swapInLink } from '../../system/files/trees.js';
import { HostFiles } from '../../system/host-files.js';
import { isSystemdRunning } from '../../system/services/registry.js';

const LOCALTIME = '/etc/localtime';
const ZONES = '/usr/share/zoneinfo';
const DEBIAN_ZONE = '/etc/timezone';
const ADJTIME = '/etc/adjtime';

export type HardwareClock = 'UTC' | 'localtime';

export const zoneParam: Param<string> = textWithout(
  'The zone, such as Europe/Paris',
  /^(?!\w)|[^\w+/-]/,
  'be the name of a time zone',
);

/** The zone is undefined if /etc/localtime is a copy of a zone that nothing names. */
export function currentZone(): string | undefined {
  if (isLink(LOCALTIME)) return /zoneinfo\/(.+)$/.exec(readlinkSync(LOCALTIME))?.[1];
  if (!isFile(LOCALTIME)) return 'UTC';
  const named = new HostFiles().text(DEBIAN_ZONE);
  return isCopyOf(named) ? named : undefined;
}

function isCopyOf(zone: string): boolean {
  return (
    !isLink(LOCALTIME) &&
    isFile(LOCALTIME) &&
    isFile(`${ZONES}/${zone}`) &&
    holds(LOCALTIME, { path: `${ZONES}/${zone}` })
  );
}

export function isCurrentZone(zone: string): boolean {
  return currentZone() === zone || isCopyOf(zone);
}

export function hardwareClock(): HardwareClock {
  return new HostFiles().lines(ADJTIME)[2]?.trim() === 'LOCAL' ? 'localtime' : 'UTC';
}

/** timedatectl also tells the kernel and running services, but works only where systemd is running. */
function hasTimeService(): boolean {
  return isSystemdRunning() && existsSync('/run/dbus/system_bus_socket');
}

export async function setZone(ctx: Context, zone: string): Promise<void> {
  const path = `${ZONES}/${zone}`;
  if (!isFile(path)) throw new CommandError(`Zone does not exist: ${path}`);
  if (hasTimeService()) await runTool(ctx, ['timedatectl', 'set-timezone', zone]);
  else swapInLink(LOCALTIME, (link) => symlinkSync(path, link));
  if (isFile(DEBIAN_ZONE)) await readTextFile(DEBIAN_ZONE).save(`${zone}\n`);
}

export async function setHardwareClock(ctx: Context, clock: HardwareClock): Promise<void> {
  if (hasTimeService()) return void (await runTool(ctx, ['timedatectl', 'set-local-rtc', String(clock !== 'UTC')]));
  const file = readTextFile(ADJTIME);
  const [drift = '0.0 0 0', calibrated = '0'] = bareLines(file.text);
  await file.save(joinLines([drift, calibrated, clock === 'UTC' ? 'UTC' : 'LOCAL']));
}
