import type { Opts } from '../../config/opts.js';
import { Roots } from './backends/roots.js';
import { type FileHost, type FileSource, layered } from './backends/source.js';

export interface FileServer extends FileSource, Pick<Roots, 'hashType' | 'hash' | 'knownHash' | 'readChunk'> {}

/** Salt also takes `git` for `gitfs`, and `minion` for `minionfs`. */
export function fullBackendName(name: string): string {
  return name === 'git' || name === 'minion' ? `${name}fs` : name;
}

export function usesGitfs(opts: Opts): boolean {
  return opts.get('fileserver_backend').map(fullBackendName).includes('gitfs');
}

/** What `salt://` serves on this machine: the backends of `fileserver_backend`, in order. */
export function openFileServer(host: FileHost): FileServer {
  const roots = new Roots(host.opts, 'file_roots');
  const names = host.opts.get('fileserver_backend').map(fullBackendName);
  if (names.join() === 'roots') return roots;
  const git = deferred(async () => (await import('./backends/git/gitfs.js')).gitfs(host));
  const pushed = deferred(async () => (await import('./backends/minionfs.js')).minionfs(host.opts));
  return serving(layered(names.map((name) => (name === 'roots' ? roots : name === 'gitfs' ? git : pushed))), roots);
}

/** Serves what the source finds. Every source finds plain files, which `Roots` can hash and read. */
export function serving(source: FileSource, roots: Roots): FileServer {
  return {
    ...source,
    hashType: roots.hashType,
    hash: (found) => roots.hash(found),
    knownHash: (found) => roots.knownHash(found),
    readChunk: (found, offset, length) => roots.readChunk(found, offset, length),
  };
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
