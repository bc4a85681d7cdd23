import type { Context } from '../../plugin/context.js';
import type { Param } from '../../plugin/params.js';
import { safe, textWithout } from '../command/tool.js';
import { loadDriver } from '../provider.js';
import { which } from '../which.js';
import type { InitSystem } from './init-system.js';
import { isSystemdRunning, SERVICE_PROVIDERS } from './registry.js';
import { hasUnitFile, systemd } from './systemd.js';

export const serviceName: Param<string> = textWithout(
  "The service's name",
  /^$|^-|^\.\.?$|[\s/\0]/,
  "be one word, without '/', that does not start with '-'",
);

export const runlevelsParam: Param<string[]> = safe
  .list(textWithout('OpenRC: the runlevels that it starts in', /^(?!\w[\w.-]*$)/, 'be the name of a runlevel'))
  .default([]);

/** Unless a provider is named, a service that has only a unit file is systemd's, whatever runs the machine. */
export async function initSystemFor(ctx: Context, name: string | null): Promise<InitSystem> {
  const init = await loadDriver(SERVICE_PROVIDERS, ctx);
  if (init === systemd || name === null || ctx.catalog.providers.named.has('service')) return init;
  return !(await init.isAvailable(ctx, name)) && which('systemctl') && (await hasUnitFile(ctx, name)) ? systemd : init;
}

/** Whether only systemd could run the service, and it is not running. Units can still be enabled and masked. */
export async function isOffline(ctx: Context, name: string | null): Promise<boolean> {
  return !isSystemdRunning() && (await initSystemFor(ctx, name)) === systemd;
}
