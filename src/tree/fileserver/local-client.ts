import { readFileSync } from 'node:fs';
import { type Logger, silentLogger } from '../../core/logger.js';
import type { FileClient } from '../../plugin/files.js';
import { Dict } from '../../value/value.js';
import type { FileServer } from './server.js';

/** Serves `salt://` straight from this machine: masterless minions, pillar and runners. */
export function localFileClient(server: FileServer, log: Logger = silentLogger, scheme = 'salt://'): FileClient {
  const pathOf = async (saltenv: string, path: string): Promise<string | undefined> => {
    const found = await server.find(saltenv, path);
    if (found) log.at('debug')?.(`Found ${scheme}${path} in '${saltenv}' at ${found.path}`);
    else log.at('trace')?.(`There is no ${scheme}${path} in '${saltenv}'`);
    return found?.path;
  };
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
      const found = await pathOf(saltenv, path);
      return found === undefined ? undefined : readFileSync(found);
    },
    cache: pathOf,
    masterOpts: async () => new Dict(),
  };
}
