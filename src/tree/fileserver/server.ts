import type { Opts } from '../../config/opts.js';
import type { Awaitable } from '../../core/awaitable.js';
import type { Logger } from '../../core/logger.js';
import type { Memo } from '../../plugin/context.js';
import { compareText } from '../../value/compare.js';
import type { Listing } from './backends/listing.js';
import { type FoundFile, Roots } from './backends/roots.js';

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

export interface FileServer extends FileSource, Pick<Roots, 'hashType' | 'hash' | 'readChunk'> {}

export function usesGitfs(opts: Opts): boolean {
  return opts.strings('fileserver_backend').some((name) => name !== 'roots');
}

/** What `salt://` serves on this machine: the backends of `fileserver_backend`, in order. */
export function openFileServer(host: FileHost): FileServer {
  const roots = new Roots(host.opts, 'file_roots');
  const names = host.opts.strings('fileserver_backend');
  if (names.join() === 'roots') return roots;
  const git = deferred(async () => (await import('./backends/git/gitfs.js')).gitfs(host));
  return serving(layered(names.map((name) => (name === 'roots' ? roots : git))), roots);
}

/** Serves what the source finds. Every source finds plain files, which `Roots` can hash and read. */
export function serving(source: FileSource, roots: Roots): FileServer {
  return {
    ...source,
    hashType: roots.hashType,
    hash: (found) => roots.hash(found),
    readChunk: (found, offset, length) => roots.readChunk(found, offset, length),
  };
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

function deferred(load: () => Promise<FileSource>): FileSource {
  let loading: Promise<FileSource> | undefined;
  const source = (): Promise<FileSource> => {
    loading ??= load();
    return loading;
  };
  return {
    envs: async () => (await source()).envs(),
    listing: async (saltenv, prefix) => (await source()).listing(saltenv, prefix),
    find: async (saltenv, path) => (await source()).find(saltenv, path),
  };
}
