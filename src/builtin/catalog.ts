import type { Subjects } from '../plugin/catalog.js';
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

// biome-ignore format: each subject keeps to one line.
export const BUILTIN_SUBJECTS: Subjects = {
  alias: { states: () => import('./aliases/states.js') },
  aliases: { functions: () => import('./aliases/functions.js') },
  alternatives: { functions: () => import('./alternatives/functions.js'), states: () => import('./alternatives/states.js'), light: (name) => /\.(show|check)_/.test(name) },
  archive: { functions: () => import('./archive/functions.js'), states: () => import('./archive/states.js') },
  batch: { runners: () => import('./batch.js') },
  beacon: { states: () => import('./beacons/states.js') },
  beacons: { functions: () => import('./beacons/functions.js') },
  cache: { runners: () => import('./cache/runners.js') },
  cmd: { functions: () => import('./cmd/functions.js'), states: () => import('./cmd/states.js'), light: isPlainCommand },
  config: { functions: () => import('./config/functions.js'), runners: () => import('./config/runners.js'), wheel: () => import('./config/wheel.js'), light: true },
  cp: { functions: () => import('./cp/functions.js'), light: (name) => /^cp\.(push|list_master)/.test(name) },
  cron: { functions: () => import('./cron/functions.js'), states: () => import('./cron/states.js') },
  debconf: { functions: () => import('./debconf/functions.js'), states: () => import('./debconf/states.js'), unavailable: unlessFamily('Debian') },
  defaults: { functions: () => import('./defaults.js') },
  dig: { functions: () => import('./dns/dig.js'), light: true },
  disk: { functions: () => import('./disk.js'), light: true },
  dnsutil: { functions: () => import('./dns/dnsutil.js') },
  environ: { functions: () => import('./environ/functions.js'), states: () => import('./environ/states.js') },
  event: { functions: () => import('./event/functions.js'), states: () => import('./event/states.js'), runners: () => import('./event/runners.js'), light: true },
  file: { functions: () => import('./file/functions/table.js'), states: () => import('./file/states/table.js') },
  fileserver: { runners: () => import('./fileserver/runners.js') },
  git: { functions: () => import('./git/functions/table.js'), states: () => import('./git/states/table.js') },
  git_pillar: { runners: () => import('./git-pillar.js') },
  grains: { functions: () => import('./grains/functions.js'), states: () => import('./grains/states.js'), light: true },
  group: { functions: () => import('./group/functions.js'), states: () => import('./group/states.js'), light: true },
  hashutil: { functions: () => import('./hashutil.js') },
  host: { states: () => import('./hosts/states.js') },
  hosts: { functions: () => import('./hosts/functions.js') },
  http: { functions: () => import('./http/functions.js'), states: () => import('./http/states.js') },
  ini: { functions: () => import('./ini/functions.js'), states: () => import('./ini/states.js') },
  jinja: { functions: () => import('./jinja.js') },
  jobs: { runners: () => import('./jobs/runners.js') },
  key: { functions: () => import('./key/functions.js'), wheel: () => import('./key/wheel.js'), light: true },
  locale: { functions: () => import('./locale/functions.js'), states: () => import('./locale/states.js') },
  log: { functions: () => import('./log.js'), light: true },
  manage: { runners: () => import('./manage.js') },
  match: { functions: () => import('./match/functions.js') },
  mine: { functions: () => import('./mine/functions.js'), runners: () => import('./mine/runners.js'), light: (name) => name === 'mine.get' },
  minions: { wheel: () => import('./minions.js') },
  module: { states: () => import('./module.js') },
  mount: { functions: () => import('./mount/functions.js'), states: () => import('./mount/states.js') },
  network: { functions: () => import('./network/functions.js'), light: true },
  pillar: { functions: () => import('./pillar/functions.js'), runners: () => import('./pillar/runners.js'), light: true },
  pip: { functions: () => import('./pip/functions.js'), states: () => import('./pip/states.js') },
  pkg: [{ functions: () => import('./pkg/functions/table.js'), states: () => import('./pkg/states/table.js'), unavailable: unlessFamily('Debian', 'RedHat') }, { functions: async () => ({ functions: (await import('./pkg/functions/query.js')).databaseFunctions }), unavailable: unlessFamily('Suse') }],
  pkgrepo: { states: () => import('./pkg/repo-states.js'), unavailable: unlessFamily('Debian', 'RedHat') },
  publish: { functions: () => import('./publish.js'), light: true },
  random: { functions: () => import('./random/functions.js') },
  salt: { states: () => import('./salt/states.js'), runners: () => import('./salt/runners.js') },
  saltutil: { functions: () => import('./saltutil/functions.js'), runners: () => import('./saltutil/runners.js'), light: (name) => !name.startsWith('saltutil.sync_') },
  schedule: { functions: () => import('./schedule/functions.js'), states: () => import('./schedule/states.js') },
  service: { functions: () => import('./service/functions.js'), states: () => import('./service/states.js') },
  shadow: { functions: () => import('./shadow.js') },
  slsutil: { functions: () => import('./slsutil/functions.js') },
  ssh: { functions: () => import('./ssh/functions.js') },
  ssh_auth: { states: () => import('./ssh/auth-states.js') },
  ssh_known_hosts: { states: () => import('./ssh/known-hosts-states.js') },
  state: { functions: () => import('./state/functions.js'), runners: () => import('./state/runners.js') },
  stateconf: { states: () => import('./stateconf.js') },
  status: { functions: () => import('./status.js'), light: true },
  sys: { functions: () => import('./sys.js') },
  sysctl: { functions: () => import('./sysctl/functions.js'), states: () => import('./sysctl/states.js') },
  test: { functions: () => import('./test/functions.js'), states: () => import('./test/states.js'), runners: () => import('./test/runners.js'), light: (name) => !/\.(cross_test|try)$/.test(name) },
  timezone: { functions: () => import('./timezone/functions.js'), states: () => import('./timezone/states.js') },
  tls: { functions: () => import('./tls.js') },
  user: { functions: () => import('./user/functions.js'), states: () => import('./user/states.js'), light: true },
  virtualenv: { functions: () => import('./virtualenv/functions.js'), states: () => import('./virtualenv/states.js') },
};
