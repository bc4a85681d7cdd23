import type { ProviderTable } from '../plugin/catalog.js';
import type { FunctionSpec } from '../plugin/function.js';
import { unlessFamily } from '../system/os-family.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';

/** Words by which a command may restart or upgrade the minion, whose end would lose its result and break its pipes. */
const MAY_STOP_THE_MINION =
  /salt-minion|\b(apt(-get|itude)?|dpkg|unattended-upgrades?|dnf5?|yum|rpm|zypper|apk|pacman|npm|needrestart|restart|upgrade)\b/;

/** A plain command only waits for its process. One with `template`, by keyword or position, needs a job process. */
function isPlainCommand(name: string, wireArg: readonly Value[]): boolean {
  const plain = (item: Value, at: number): boolean =>
    (item instanceof Dict ? !item.has('template') : at === 0) && !MAY_STOP_THE_MINION.test(str(item));
  return !name.startsWith('cmd.script') && wireArg.every(plain);
}

export const builtinFunctions: ProviderTable<FunctionSpec> = {
  // In alphabetical order.
  aliases: [{ load: async () => (await import('./aliases/functions.js')).functions }],
  archive: [{ load: async () => (await import('./archive/functions.js')).functions }],
  alternatives: [
    {
      load: async () => (await import('./alternatives/functions.js')).functions,
      light: (name) => /\.(show|check)_/.test(name),
    },
  ],
  beacons: [{ load: async () => (await import('./beacons/functions.js')).functions }],
  cmd: [{ load: async () => (await import('./cmd/functions.js')).functions, light: isPlainCommand }],
  config: [{ load: async () => (await import('./config/functions.js')).functions, light: true }],
  cp: [
    {
      load: async () => (await import('./cp/functions.js')).functions,
      light: (name) => /^cp\.(push|list_master)/.test(name),
    },
  ],
  cron: [{ load: async () => (await import('./cron/functions.js')).functions }],
  debconf: [
    { load: async () => (await import('./debconf/functions.js')).functions, unavailable: unlessFamily('Debian') },
  ],
  defaults: [{ load: async () => (await import('./defaults.js')).functions }],
  dig: [{ load: async () => (await import('./dns/dig.js')).functions, light: true }],
  disk: [{ load: async () => (await import('./disk.js')).functions, light: true }],
  dnsutil: [{ load: async () => (await import('./dns/dnsutil.js')).functions }],
  environ: [{ load: async () => (await import('./environ/functions.js')).functions }],
  event: [{ load: async () => (await import('./event/functions.js')).functions, light: true }],
  git: [{ load: async () => (await import('./git/functions/table.js')).functions }],
  grains: [{ load: async () => (await import('./grains/functions.js')).functions, light: true }],
  group: [{ load: async () => (await import('./group/functions.js')).functions, light: true }],
  hashutil: [{ load: async () => (await import('./hashutil.js')).functions }],
  hosts: [{ load: async () => (await import('./hosts/functions.js')).functions }],
  http: [{ load: async () => (await import('./http/functions.js')).functions }],
  ini: [{ load: async () => (await import('./ini/functions.js')).functions }],
  jinja: [{ load: async () => (await import('./jinja.js')).functions }],
  key: [{ load: async () => (await import('./key/functions.js')).functions, light: true }],
  locale: [{ load: async () => (await import('./locale/functions.js')).functions }],
  log: [{ load: async () => (await import('./log.js')).functions, light: true }],
  match: [{ load: async () => (await import('./match/functions.js')).functions }],
  mine: [{ load: async () => (await import('./mine/functions.js')).functions, light: (name) => name === 'mine.get' }],
  mount: [{ load: async () => (await import('./mount/functions.js')).functions }],
  network: [{ load: async () => (await import('./network/functions.js')).functions, light: true }],
  pillar: [{ load: async () => (await import('./pillar/functions.js')).functions, light: true }],
  pip: [{ load: async () => (await import('./pip/functions.js')).functions }],
  pkg: [
    {
      load: async () => (await import('./pkg/functions/table.js')).functions,
      unavailable: unlessFamily('Debian', 'RedHat'),
    },
    {
      load: async () => (await import('./pkg/functions/query.js')).databaseFunctions,
      unavailable: unlessFamily('Suse'),
    },
  ],
  publish: [{ load: async () => (await import('./publish.js')).functions, light: true }],
  random: [{ load: async () => (await import('./random/functions.js')).functions }],
  saltutil: [
    {
      load: async () => (await import('./saltutil/functions.js')).functions,
      light: (name) => !name.startsWith('saltutil.sync_'),
    },
  ],
  service: [{ load: async () => (await import('./service/functions.js')).functions }],
  shadow: [{ load: async () => (await import('./shadow.js')).functions }],
  schedule: [{ load: async () => (await import('./schedule/functions.js')).functions }],
  slsutil: [{ load: async () => (await import('./slsutil/functions.js')).functions }],
  ssh: [{ load: async () => (await import('./ssh/functions.js')).functions }],
  state: [{ load: async () => (await import('./state/functions.js')).functions }],
  status: [{ load: async () => (await import('./status.js')).functions, light: true }],
  sys: [{ load: async () => (await import('./sys.js')).functions }],
  file: [{ load: async () => (await import('./file/functions/table.js')).functions }],
  sysctl: [{ load: async () => (await import('./sysctl/functions.js')).functions }],
  test: [
    {
      load: async () => (await import('./test/functions.js')).functions,
      light: (name) => !/\.(cross_test|try)$/.test(name),
    },
  ],
  tls: [{ load: async () => (await import('./tls.js')).functions }],
  timezone: [{ load: async () => (await import('./timezone/functions.js')).functions }],
  user: [{ load: async () => (await import('./user/functions.js')).functions, light: true }],
  virtualenv: [{ load: async () => (await import('./virtualenv/functions.js')).functions }],
};
