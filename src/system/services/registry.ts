import { errorCode } from '../../core/errors.js';
import type { Registry } from '../../plugin/providers.js';
import type { Dict } from '../../value/value.js';
import { isDirectory, statOf } from '../files/inspect.js';
import { onFamily } from '../os-family.js';
import { which } from '../which.js';
import type { InitSystem } from './init-system.js';

export const SERVICE_PROVIDERS: Registry<InitSystem> = {
  module: 'service',
  providers: [
    { name: 'systemd_service', suits: usesSystemd, load: async () => (await import('./systemd.js')).systemd },
    { name: 'debian_service', suits: onFamily('Debian'), load: loadSysv },
    { name: 'rh_service', suits: onFamily('RedHat', 'Suse'), load: loadSysv },
    { name: 'gentoo_service', suits: usesOpenrc, load: async () => (await import('./openrc.js')).openrc },
    { name: 'linux_service', suits: () => true, load: loadSysv },
  ],
};

async function loadSysv(): Promise<InitSystem> {
  return (await import('./sysv.js')).sysv;
}

export function isSystemdRunning(): boolean {
  return isDirectory('/run/systemd/system');
}

function usesSystemd(): boolean {
  return isSystemdRunning() || (isBuildingImage() && which('systemctl') !== undefined);
}

function usesOpenrc(grains: Dict): boolean {
  return onFamily('Alpine', 'Gentoo')(grains) || isDirectory('/run/openrc');
}

/** While an image is being built, an init script would start its daemon on the machine that builds it. */
function isBuildingImage(): boolean {
  const [ours, first] = [statOf('/'), rootOfFirstProcess()];
  const inChroot = first !== undefined && (first.dev !== ours?.dev || first.ino !== ours.ino);
  return inChroot || process.env.SYSTEMD_OFFLINE === '1';
}

/** Other users may not look at it, nor may root in many containers. */
function rootOfFirstProcess(): ReturnType<typeof statOf> {
  try {
    return statOf('/proc/1/root');
  } catch (error) {
    if (errorCode(error) === 'EACCES') return undefined;
    throw error;
  }
}
