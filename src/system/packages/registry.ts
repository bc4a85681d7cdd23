import type { Registry } from '../../plugin/providers.js';
import { onFamily } from '../os-family.js';
import { which } from '../which.js';
import type { PackageManager } from './manager.js';

/** As in Salt, pacman and apk have none of these. */
const BEYOND_BASICS = [
  ...['hold', 'unhold', 'list_holds', 'autoremove', 'list_downloaded', 'info_installed'],
  ...['list_repos', 'get_repo', 'mod_repo', 'del_repo'],
];

export const PKG_PROVIDERS: Registry<PackageManager> = {
  module: 'pkg',
  providers: [
    { name: 'aptpkg', suits: onFamily('Debian'), load: async () => (await import('./apt.js')).apt },
    { name: 'yumpkg', suits: onFamily('RedHat'), load: loadDnfOrYum },
    {
      name: 'zypperpkg',
      suits: onFamily('Suse'),
      load: async () => (await import('./zypper.js')).zypper,
      lacks: ['autoremove'],
    },
    {
      name: 'pacmanpkg',
      suits: onFamily('Arch'),
      load: async () => (await import('./pacman.js')).pacman,
      lacks: BEYOND_BASICS,
    },
    {
      name: 'apkpkg',
      suits: onFamily('Alpine'),
      load: async () => (await import('./apk.js')).apk,
      lacks: [...BEYOND_BASICS, 'group_info'],
    },
  ],
};

async function loadDnfOrYum(): Promise<PackageManager> {
  return !which('dnf') && which('yum') ? (await import('./yum.js')).yum : (await import('./dnf.js')).dnf;
}
