import { lstatSync, realpathSync, type Stats, statSync } from 'node:fs';
import { open } from 'node:fs/promises';
import { join, relative } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { confine, isPathComponent, isWithin } from '../../../core/confine.js';
import { compileGlob } from '../../../value/glob.js';
import { compileRegex } from '../../../value/regex.js';
import { str } from '../../../value/repr.js';
import { sequenceOf } from '../../../value/value.js';
import { FileHashes } from './file-hashes.js';
import { isAbsence, type Listing, type ListingPolicy, listRoots } from './listing.js';

export interface FoundFile {
  /** The absolute path on this machine. */
  readonly path: string;
  readonly stats: Stats;
}

/** The environment whose roots serve every name that is not listed. */
const ANY_ENVIRONMENT = '__env__';

/** The folders behind `file_roots` or `pillar_roots`. Only regular files inside a known environment are found. */
export class Roots {
  readonly #folders: ReadonlyMap<string, readonly string[]>;
  readonly #policy: ListingPolicy;
  readonly #ignoresSome: boolean;
  readonly #hashes: FileHashes;
  readonly hashType: string;

  constructor(opts: Opts, option: 'file_roots' | 'pillar_roots') {
    this.#folders = new Map(
      Array.from(opts.get(option), ([name, folders]) => [str(name), (sequenceOf(folders) ?? [folders]).map(str)]),
    );
    this.hashType = opts.get('hash_type');
    this.#hashes = new FileHashes(this.hashType);
    const patterns = opts.get('file_ignore_regex').map((pattern) => compileRegex(pattern));
    const globs = opts.get('file_ignore_glob').map(compileGlob);
    this.#ignoresSome = patterns.length + globs.length > 0;
    this.#policy = {
      followSymlinks: opts.get('fileserver_followsymlinks'),
      ignoreSymlinks: opts.get('fileserver_ignoresymlinks'),
      isIgnored: (path) => patterns.some((pattern) => pattern.search(path)) || globs.some((glob) => glob(path)),
    };
  }

  envs(): string[] {
    return [...this.#folders.keys()];
  }

  listing(saltenv: string, prefix = ''): Promise<Listing> {
    return listRoots(this.#rootsOf(saltenv), prefix, this.#policy);
  }

  /** Where each file of a listed environment is on this machine, also one that an earlier root hides. */
  async allPaths(): Promise<string[]> {
    const paths: string[][] = [];
    for (const root of new Set([...this.#folders.values()].flat())) {
      paths.push((await listRoots([root], '', this.#policy)).files.map((file) => join(root, file)));
    }
    return paths.flat();
  }

  /** The first root that has the file wins. */
  find(saltenv: string, path: string): FoundFile | undefined {
    for (const root of this.#rootsOf(saltenv)) {
      const full = confine(root, path);
      const stats = full === undefined ? undefined : this.#servable(root, full);
      if (full !== undefined && stats) return { path: full, stats };
    }
    return undefined;
  }

  hash({ path, stats }: FoundFile): Promise<string> {
    return this.#hashes.of(path, stats);
  }

  knownHash({ path, stats }: FoundFile): string | undefined {
    return this.#hashes.known(path, stats);
  }

  /** Reads up to `length` bytes from `offset`. At the end of the file the result is empty. */
  async readChunk({ path, stats }: FoundFile, offset: number, length: number): Promise<Buffer> {
    const chunk = Buffer.allocUnsafe(Math.max(0, Math.min(length, stats.size - offset)));
    if (chunk.length === 0) return chunk;
    const file = await open(path, 'r');
    try {
      return chunk.subarray(0, (await file.read(chunk, 0, chunk.length, offset)).bytesRead);
    } finally {
      await file.close();
    }
  }

  #rootsOf(saltenv: string): readonly string[] {
    const listed = this.#folders.get(saltenv);
    if (listed || !isPathComponent(saltenv)) return listed ?? [];
    return (this.#folders.get(ANY_ENVIRONMENT) ?? []).map((root) => root.split(ANY_ENVIRONMENT).join(saltenv));
  }

  #servable(root: string, path: string): Stats | undefined {
    const { followSymlinks, ignoreSymlinks, isIgnored } = this.#policy;
    try {
      const stats = statSync(path, { throwIfNoEntry: false });
      if (!stats?.isFile()) return undefined;
      const parts = this.#ignoresSome ? relative(root, path).split('/') : [];
      if (parts.some((_, last) => isIgnored(parts.slice(0, last + 1).join('/')))) return undefined;
      if (ignoreSymlinks && lstatSync(path).isSymbolicLink()) return undefined;
      // Only the native call resolves a link before the '..' that follows it in another link's target.
      return followSymlinks || isWithin(realpathSync.native(root), realpathSync.native(path)) ? stats : undefined;
    } catch (error) {
      if (isAbsence(error)) return undefined;
      throw error;
    }
  }
}
