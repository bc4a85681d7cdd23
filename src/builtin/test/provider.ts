import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';

/** The modules that Salt keeps in a file of another name. */
const FILE_NAMES: ReadonlyMap<string, string> = new Map([
  ['cmd', 'cmdmod'],
  ['debconf', 'debconfmod'],
  ['group', 'groupadd'],
  ['ini', 'ini_manage'],
  ['locale', 'localemod'],
  ['log', 'logmod'],
  ['random', 'mod_random'],
  ['shadow', 'linux_shadow'],
  ['sys', 'sysmod'],
  ['sysctl', 'linux_sysctl'],
  ['user', 'useradd'],
  ['virtualenv', 'virtualenv_mod'],
]);

async function providerOf(module: string, ctx: Context): Promise<string> {
  if (!ctx.catalog.functions.modules().includes(module)) return '';
  const isDebian = ctx.grains.get('os_family') === 'Debian';
  if (module === 'pkg') return isDebian ? 'aptpkg' : 'yumpkg';
  if (module !== 'service') return FILE_NAMES.get(module) ?? module;
  const { isOffline } = await import('../../system/services/choose.js');
  const { isSystemdRunning } = await import('../../system/services/systemd-scope.js');
  if (isSystemdRunning() || (await isOffline(ctx, null))) return 'systemd_service';
  return isDebian ? 'debian_service' : 'rh_service';
}

export const provider: FunctionSpec = defineFunction({
  summary: "Give Salt's name for what serves a module here, such as `aptpkg` or `systemd_service`, or ''.",
  params: { module: p.str("The module's name") },
  run: (a, ctx) => providerOf(a.module, ctx),
});
