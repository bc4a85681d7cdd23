import { errorCode } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Param } from '../../plugin/params.js';
import { textWithout } from '../command/tool.js';
import { statOf } from '../files/inspect.js';
import { which } from '../which.js';
import type { InitSystem } from './init-system.js';
import { hasUnitFile, systemd } from './systemd.js';
import { isSystemdRunning } from './systemd-scope.js';
import { hasInitScript, sysv } from './sysv.js';

export const serviceName: Param<string> = textWithout(
  "The service's name",
  /^$|^-|^\.\.?$|[\s/\0]/,
  "be one word, without '/', that does not start with '-'",
);

/** Undefined where it may not be looked at: for other users, and for root in many containers. */
function rootOfFirstProcess(): ReturnType<typeof statOf> {
  try {
    return statOf('/proc/1/root');
  } catch (error) {
    if (errorCode(error) === 'EACCES') return undefined;
    throw error;
  }
}

/** While an image is being built, an init script would start its daemon on the machine that builds it. */
function isBuildingImage(): boolean {
  const [ours, first] = [statOf('/'), rootOfFirstProcess()];
  const inChroot = first !== undefined && (first.dev !== ours?.dev || first.ino !== ours.ino);
  return inChroot || process.env.SYSTEMD_OFFLINE === '1';
}

/** Whether only systemd could run the service, and it is not running. Units can still be enabled and masked. */
export async function isOffline(ctx: Context, name: string | null): Promise<boolean> {
  if (isSystemdRunning() || !which('systemctl')) return false;
  return isBuildingImage() || (name !== null && !hasInitScript(name) && (await hasUnitFile(ctx, name)));
}

export async function initSystemFor(ctx: Context, name: string | null): Promise<InitSystem> {
  return isSystemdRunning() || (await isOffline(ctx, name)) ? systemd : sysv;
}
