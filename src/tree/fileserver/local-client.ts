import { readFileSync } from 'node:fs';
import type { FileClient } from '../../plugin/files.js';
import { Dict } from '../../value/value.js';
import type { FileServer } from './server.js';

/** Serves `salt://` straight from this machine: masterless minions, pillar and runners. */
export function localFileClient(server: FileServer): FileClient {
  return {
    envs: async () => server.envs(),
    files: async (saltenv, prefix) => (await server.listing(saltenv, prefix)).files,
    dirs: async (saltenv, prefix) => (await server.listing(saltenv, prefix)).dirs,
    emptyDirs: async (saltenv, prefix) => (await server.listing(saltenv, prefix)).emptyDirs,
    symlinks: async (saltenv, prefix) => (await server.listing(saltenv, prefix)).symlinks,
    stat: async (saltenv, path) => {
      const found = await server.find(saltenv, path);
      return found && { hash: await server.hash(found), hashType: server.hashType, mode: found.stats.mode & 0o7777 };
    },
    read: async (saltenv, path) => {
      const found = await server.find(saltenv, path);
      return found && readFileSync(found.path);
    },
    cache: async (saltenv, path) => (await server.find(saltenv, path))?.path,
    masterOpts: async () => new Dict(),
  };
}
