import { readFileSync } from 'node:fs';
import type { FileClient } from '../plugin/files.js';
import { Dict } from '../value/value.js';
import type { Roots } from './roots.js';

/** Serves `salt://` straight from folders on this machine: masterless minions, pillar and runners. */
export function localFileClient(roots: Roots): FileClient {
  return {
    envs: async () => roots.envs(),
    files: async (saltenv, prefix) => (await roots.listing(saltenv, prefix)).files,
    dirs: async (saltenv, prefix) => (await roots.listing(saltenv, prefix)).dirs,
    emptyDirs: async (saltenv, prefix) => (await roots.listing(saltenv, prefix)).emptyDirs,
    symlinks: async (saltenv, prefix) => (await roots.listing(saltenv, prefix)).symlinks,
    stat: async (saltenv, path) => {
      const found = roots.find(saltenv, path);
      return found && { hash: await roots.hash(found), hashType: roots.hashType, mode: found.stats.mode & 0o7777 };
    },
    read: async (saltenv, path) => {
      const found = roots.find(saltenv, path);
      return found && readFileSync(found.path);
    },
    cache: async (saltenv, path) => roots.find(saltenv, path)?.path,
    masterOpts: async () => new Dict(),
  };
}
