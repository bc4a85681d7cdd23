import { readlinkSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { unlessMissing } from './expand-glob.js';

/** The folder, in `cachedir` and in `sock_dir`, of what the master keeps for Salt's Python clients. */
export const CLIENT_FOLDER = 'python-client';
/** A link beside the clients' config, to the master's own. */
export const MASTER_CONFIG_LINK = 'saltpan-master';

/**
 * Returns the master's own config, if `path` is the one that it wrote for Salt's clients. A script whose environment
 * names that one may run our commands too.
 */
export function configBehind(path: string): string | undefined {
  const folder = dirname(path);
  if (basename(folder) !== CLIENT_FOLDER || basename(path) !== 'master') return undefined;
  return unlessMissing(() => readlinkSync(join(folder, MASTER_CONFIG_LINK)));
}
