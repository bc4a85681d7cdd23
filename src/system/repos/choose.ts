import type { Context } from '../../plugin/context.js';
import { aptRepos } from './apt-repos.js';
import type { RepoStore } from './store.js';
import { yumRepos } from './yum-repos.js';

export function repoStore(ctx: Context): RepoStore {
  return ctx.grains.get('os_family') === 'Debian' ? aptRepos : yumRepos;
}
