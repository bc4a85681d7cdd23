import type { ProviderTable } from '../../plugin/catalog.js';
import type { StateSpec } from '../../plugin/state.js';
import { unlessFamily } from '../../system/os-family.js';

export const builtinStates: ProviderTable<StateSpec> = {
  // In alphabetical order.
  alias: [{ load: async () => (await import('../aliases/states.js')).states }],
  alternatives: [{ load: async () => (await import('../alternatives/states.js')).states }],
  archive: [{ load: async () => (await import('../archive/states.js')).states }],
  beacon: [{ load: async () => (await import('../beacons/states.js')).states }],
  cmd: [{ load: async () => (await import('../cmd/states.js')).states }],
  cron: [{ load: async () => (await import('../cron/states.js')).states }],
  debconf: [{ load: async () => (await import('../debconf/states.js')).states, unavailable: unlessFamily('Debian') }],
  environ: [{ load: async () => (await import('../environ/states.js')).states }],
  file: [{ load: async () => (await import('../file/states/table.js')).states }],
  git: [{ load: async () => (await import('../git/states/table.js')).states }],
  event: [{ load: async () => (await import('../event/states.js')).states }],
  grains: [{ load: async () => (await import('../grains/states.js')).states }],
  group: [{ load: async () => (await import('../group/states.js')).states }],
  host: [{ load: async () => (await import('../hosts/states.js')).states }],
  http: [{ load: async () => (await import('../http/states.js')).states }],
  ini: [{ load: async () => (await import('../ini/states.js')).states }],
  locale: [{ load: async () => (await import('../locale/states.js')).states }],
  module: [{ load: async () => (await import('../module.js')).states }],
  mount: [{ load: async () => (await import('../mount/states.js')).states }],
  pip: [{ load: async () => (await import('../pip/states.js')).states }],
  pkg: [
    {
      load: async () => (await import('../pkg/states/table.js')).states,
      unavailable: unlessFamily('Debian', 'RedHat'),
    },
  ],
  pkgrepo: [
    { load: async () => (await import('../pkg/repo-states.js')).states, unavailable: unlessFamily('Debian', 'RedHat') },
  ],
  salt: [{ load: async () => (await import('../salt/states.js')).states }],
  service: [{ load: async () => (await import('../service/states.js')).states }],
  ssh_auth: [{ load: async () => (await import('../ssh/auth-states.js')).states }],
  ssh_known_hosts: [{ load: async () => (await import('../ssh/known-hosts-states.js')).states }],
  schedule: [{ load: async () => (await import('../schedule/states.js')).states }],
  stateconf: [{ load: async () => (await import('../stateconf.js')).states }],
  sysctl: [{ load: async () => (await import('../sysctl/states.js')).states }],
  test: [{ load: async () => (await import('../test/states.js')).states }],
  timezone: [{ load: async () => (await import('../timezone/states.js')).states }],
  user: [{ load: async () => (await import('../user/states.js')).states }],
  virtualenv: [{ load: async () => (await import('../virtualenv/states.js')).states }],
};
