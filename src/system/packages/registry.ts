import type { Registry } from '../../plugin/providers.js';
import { onFamily } from '../os-family.js';
import type { PackageManager } from './manager.js';

/** These functions read only the database of installed packages, so rpm alone serves them. */
const READERS = ['file_dict', 'file_list', 'list_pkgs', 'normalize_name', 'owner', 'version', 'version_cmp'];

export const PKG_PROVIDERS: Registry<PackageManager> = {
  module: 'pkg',
  providers: [
    { name: 'aptpkg', suits: onFamily('Debian'), load: async () => (await import('./apt.js')).apt },
    { name: 'yumpkg', suits: onFamily('RedHat'), load: async () => (await import('./dnf.js')).dnf },
    { name: 'zypperpkg', suits: onFamily('Suse'), load: async () => (await import('./dnf.js')).dnf, only: READERS },
  ],
};
