import { readdir } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { undefinedIfMissing } from '../../../core/errors.js';
import { compareText } from '../../../value/compare.js';
import { matchesExpression } from '../../../value/expression-match.js';
import { dict } from '../../../value/value.js';
import { emptyListing } from './listing.js';
import { Roots } from './roots.js';
import type { FileSource } from './source.js';

/** Serves the files that minions have pushed, as `<minionfs_mountpoint>/<minion's ID>/<path>`. */
export function minionfs(opts: Opts): FileSource {
  const folder = join(opts.get('cachedir'), 'minions');
  // Each minion's folder is the root of an environment named by its ID, and so is confined as any root is.
  const pushed = new Roots(
    opts.with(
      dict({
        file_roots: dict({ __env__: [join(folder, '__env__', 'files')] }),
        fileserver_followsymlinks: false,
        fileserver_ignoresymlinks: true,
      }),
    ),
    'file_roots',
  );
  const envs = opts.get('file_recv') ? [opts.get('minionfs_env')] : [];
  const mountpoint = withoutOuterSlashes(opts.get('minionfs_mountpoint').replace(/^salt:\/\//, ''));
  const mount = mountpoint && `${mountpoint}/`;
  const [allowed, denied] = [opts.get('minionfs_whitelist'), opts.get('minionfs_blacklist')];

  function isExposed(id: string): boolean {
    const isIn = (list: readonly string[]): boolean => list.some((entry) => matchesExpression(id, entry));
    // Every minion runs what it finds in a folder such as `salt://_modules`.
    return !`${mount}${id}`.startsWith('_') && !isIn(denied) && (allowed.length === 0 || isIn(allowed));
  }

  return {
    envs: () => [...envs],
    find: (saltenv, path) => {
      const [id = '', ...rest] = path.slice(mount.length).split('/');
      if (!envs.includes(saltenv) || !path.startsWith(mount) || !isExposed(id)) return undefined;
      const found = pushed.find(id, rest.join('/'));
      return found && isServed(found.path) ? found : undefined;
    },
    listing: async (saltenv, given = '') => {
      const [all, prefix] = [emptyListing(), withoutOuterSlashes(given)];
      const ids = envs.includes(saltenv) ? await readdir(folder).catch(undefinedIfMissing) : [];
      for (const id of ids ?? []) {
        const top = `${mount}${id}/`;
        if (!(top.startsWith(prefix) || prefix.startsWith(top)) || !isExposed(id)) continue;
        const { files, dirs } = await pushed.listing(id, prefix.slice(top.length));
        for (const file of files) if (isServed(file)) all.files.push(top + file);
        for (const dir of dirs) all.dirs.push(top + dir);
      }
      return { ...all, files: all.files.sort(compareText), dirs: all.dirs.sort(compareText) };
    },
  };
}

/** A top file would let one minion assign states to the others. */
function isServed(path: string): boolean {
  return basename(path) !== 'top.sls';
}

function withoutOuterSlashes(path: string): string {
  return path.replace(/^\/+|\/+$/g, '');
}
