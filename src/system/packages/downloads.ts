import { CommandError } from '../../core/errors.js';
import { Dict, dict } from '../../value/value.js';
import { walk } from '../files/inspect.js';
import type { Packages } from './packages.js';

/** The package files in the package manager's cache: by name and then by version, each file's path, size and date. */
export async function listDownloaded({ ctx, manager }: Packages): Promise<Dict> {
  const found = new Map<string, Dict>();
  for (const { path, stats } of (manager.downloadFolders ?? []).flatMap((folder) => [...walk(folder)])) {
    if (!stats.isFile() || !path.endsWith(manager.fileSuffix) || path.includes('/partial/')) continue;
    const inside = await manager.inspect(ctx, path).catch((error: unknown) => {
      // An interrupted download leaves a file that is no package.
      if (!(error instanceof CommandError)) throw error;
    });
    if (!inside) continue;
    const seconds = Math.floor(stats.ctimeMs / 1000);
    const creation_date_time = new Date(seconds * 1000).toISOString().slice(0, 19);
    const file = dict({ path, size: stats.size, creation_date_time_t: seconds, creation_date_time });
    found.set(inside.name, (found.get(inside.name) ?? new Dict()).set(inside.version, file));
  }
  return new Dict(found);
}
