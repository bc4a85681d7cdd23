import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';

import { KeyFiles } from '../../store/keys/key-files.js';
import { masterKeyName } from '../../store/keys/master-key-name.js';
import { copyIntoPostgres } from '../../store/postgres/copy.js';
import { sqlitePath } from '../../store/sqlite/open.js';
import { openSharedDatabase } from './cluster.js';

/** Copies this master's own keys and store to `store_url`. Returns a report, and the IDs whose keys were left out. */
export async function copyToCluster(
  opts: Opts,
  signal: AbortSignal,
): Promise<{ report: string[]; conflicts: string[] }> {
  const [url, pkiDir] = [opts.get('store_url'), opts.get('pki_dir')];
  if (url === undefined) throw new ConfigError("Set 'store_url' in the master's config to the database to copy to.");
  if (!existsSync(join(pkiDir, `${masterKeyName(opts)}.pem`))) {
    throw new ConfigError(`There is nothing to copy: ${pkiDir} holds no master's key.`);
  }
  const db = await openSharedDatabase(opts, url);
  // Closing the database makes the copy's next write fail.
  onAbort(signal, () => void db.close());
  try {
    const { counts, conflicts } = await copyIntoPostgres(db, new KeyFiles(pkiDir), sqlitePath(opts.get('cachedir')));
    const report = Array.from(counts, ([kind, { found, added }]) => `${kind}: ${added} of ${found} copied`);
    return { report, conflicts };
  } finally {
    await db.close();
  }
}
