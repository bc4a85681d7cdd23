import type { Registry } from '../../plugin/providers.js';
import { isDirectory } from '../files/inspect.js';
import { onFamily } from '../os-family.js';
import { which } from '../which.js';
import type { NetworkConfig } from './network-config.js';

/** Neither suits a machine whose network is set up from other files, which would make theirs do nothing. */
export const IP_PROVIDERS: Registry<NetworkConfig> = {
  module: 'ip',
  providers: [
    {
      name: 'debian_ip',
      suits: (grains) =>
        onFamily('Debian')(grains) && !(isDirectory('/etc/netplan') && which('netplan') && !which('ifup')),
      load: async () => (await import('./debian.js')).debian,
    },
    {
      name: 'rh_ip',
      suits: (grains) => onFamily('RedHat')(grains) && !(isDirectory('/run/NetworkManager') && !which('ifup')),
      load: async () => (await import('./red-hat.js')).redHat,
    },
  ],
};
