import type { Opts } from '../../../config/opts.js';
import type { Awaitable } from '../../../core/awaitable.js';
import type { Logger } from '../../../core/logger.js';
import type { Memo } from '../../../plugin/context.js';
import { compareText } from '../../../value/compare.js';
import type { Listing } from './listing.js';
import type { FoundFile } from './roots.js';

export interface FileHost {
  readonly opts: Opts;
  readonly log: Logger;
  readonly signal: AbortSignal;
  readonly caches: Memo;
}

/** Somewhere that files are found by environment and path. */
export interface FileSource {
  envs(): Awaitable<string[]>;
  listing(saltenv: string, prefix?: string): Promise<Listing>;
  find(saltenv: string, path: string): Awaitable<FoundFile | undefined>;
}

/** The sources as one, in which the first that has a path wins. */
export function layered(sources: readonly FileSource[]): FileSource {
  return {
    envs: async () => [...new Set((await Promise.all(sources.map((source) => source.envs()))).flat())],
    listing: async (saltenv, prefix) => overlay(await Promise.all(sources.map((one) => one.listing(saltenv, prefix)))),
    find: async (saltenv, path) => {
      for (const source of sources) {
        const found = await source.find(saltenv, path);
        if (found) return found;
      }
      return undefined;
    },
  };
}

function overlay(listings: readonly Listing[]): Listing {
  const [files, symlinks] = [new Set<string>(), new Map<string, string>()];
  for (const listing of listings) {
    for (const [path, target] of listing.symlinks)
      if (!files.has(path) && !symlinks.has(path)) symlinks.set(path, target);
    for (const path of listing.files) files.add(path);
  }
  const union = (kind: 'dirs' | 'emptyDirs'): string[] =>
    [...new Set(listings.flatMap((listing) => listing[kind]))].sort(compareText);
  return { files: [...files].sort(compareText), dirs: union('dirs'), emptyDirs: union('emptyDirs'), symlinks };
}
