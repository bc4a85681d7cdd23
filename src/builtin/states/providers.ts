import type { ProviderTable } from '../../plugin/catalog.js';
import type { StateSpec } from '../../plugin/state.js';
import { unlessFamily } from '../system/os-family.js';

export const builtinStates: ProviderTable<StateSpec> = {
  // In alphabetical order.
  alias: [{ load: async () => (await import('./alias.js')).states }],
  alternatives: [{ load: async () => (await import('./alternatives.js')).states }],
  archive: [{ load: async () => (await import('./archive.js')).states }],
  beacon: [{ load: async () => (await import('./beacon.js')).states }],
  cmd: [{ load: async () => (await import('./cmd.js')).states }],
  cron: [{ load: async () => (await import('./cron.js')).states }],
  debconf: [{ load: async () => (await import('./debconf.js')).states, unavailable: unlessFamily('Debian') }],
  environ: [{ load: async () => (await import('./environ.js')).states }],
  file: [{ load: async () => (await import('./file.js')).states }],
  git: [{ load: async () => (await import('./git.js')).states }],
  event: [{ load: async () => (await import('./event.js')).states }],
  grains: [{ load: async () => (await import('./grains.js')).states }],
  group: [{ load: async () => (await import('./group.js')).states }],
  host: [{ load: async () => (await import('./host.js')).states }],
  ini: [{ load: async () => (await import('./ini.js')).states }],
  locale: [{ load: async () => (await import('./locale.js')).states }],
  module: [{ load: async () => (await import('./module.js')).states }],
  mount: [{ load: async () => (await import('./mount.js')).states }],
  pip: [{ load: async () => (await import('./pip.js')).states }],
  pkg: [{ load: async () => (await import('./pkg.js')).states, unavailable: unlessFamily('Debian', 'RedHat') }],
  pkgrepo: [{ load: async () => (await import('./pkgrepo.js')).states, unavailable: unlessFamily('Debian', 'RedHat') }],
  salt: [{ load: async () => (await import('./salt.js')).states }],
  service: [{ load: async () => (await import('./service.js')).states }],
  ssh_auth: [{ load: async () => (await import('./ssh-auth.js')).states }],
  ssh_known_hosts: [{ load: async () => (await import('./ssh-known-hosts.js')).states }],
  schedule: [{ load: async () => (await import('./schedule.js')).states }],
  stateconf: [{ load: async () => (await import('./stateconf.js')).states }],
  sysctl: [{ load: async () => (await import('./sysctl.js')).states }],
  test: [{ load: async () => (await import('./test.js')).states }],
  timezone: [{ load: async () => (await import('./timezone.js')).states }],
  user: [{ load: async () => (await import('./user.js')).states }],
  virtualenv: [{ load: async () => (await import('./virtualenv.js')).states }],
};
