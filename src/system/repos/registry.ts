import type { Registry } from '../../plugin/providers.js';
import { onFamily } from '../os-family.js';
import type { RepoStore } from './store.js';

/** As in Salt, the functions for repositories belong to `pkg`, and its providers' names are used. */
export const PKGREPO_PROVIDERS: Registry<RepoStore> = {
  module: 'pkg',
  providers: [
    { name: 'aptpkg', suits: onFamily('Debian'), load: async () => (await import('./apt-repos.js')).aptRepos },
    { name: 'yumpkg', suits: onFamily('RedHat'), load: async () => (await import('./yum-repos.js')).yumRepos },
    { name: 'zypperpkg', suits: onFamily('Suse'), load: async () => (await import('./zypper-repos.js')).zypperRepos },
  ],
};
