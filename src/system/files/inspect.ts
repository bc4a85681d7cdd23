import { lstatSync, readdirSync, type Stats, statSync } from 'node:fs';
import { errorCode } from '../../core/errors.js';
import { utf8 } from '../../value/encodings.js';

const NOTHING_THERE: ReadonlySet<string | undefined> = new Set(['ENOTDIR', 'ELOOP', 'ENAMETOOLONG']);

/** A path as the system knows it. One from `namesIn` may hold bytes that are not UTF-8, which Node takes only as a Buffer. */
export function systemPath(path: string): string | Buffer {
  return /[\udc80-\udcff]/u.test(path) ? utf8.encode(path) : path;
}

/** The result is undefined when nothing is there. A path that we may not look at throws, rather than passing for absent. */
export function statOf(path: string, followSymlinks = true): Stats | undefined {
  try {
    return (followSymlinks ? statSync : lstatSync)(systemPath(path), { throwIfNoEntry: false });
  } catch (error) {
    if (NOTHING_THERE.has(errorCode(error))) return undefined;
    throw error;
  }
}

/** Describes a symbolic link itself. */
export function lstatOf(path: string): Stats | undefined {
  return statOf(path, false);
}

export function isFile(path: string): boolean {
  return statOf(path)?.isFile() ?? false;
}

export function isDirectory(path: string): boolean {
  return statOf(path)?.isDirectory() ?? false;
}

export function isLink(path: string): boolean {
  return lstatOf(path)?.isSymbolicLink() ?? false;
}

export function permissionBits(stats: Pick<Stats, 'mode'>): number {
  return stats.mode & 0o7777;
}

export interface TreeEntry {
  readonly path: string;
  /** These describe a symbolic link itself. */
  readonly stats: Stats;
  /** The depth is 1 for what is directly in the root. */
  readonly depth: number;
}

/** Everything below `root`, sorted, each folder before its contents. Links are not followed. */
export function* walk(root: string, maxDepth: number = Number.POSITIVE_INFINITY, depth = 1): Generator<TreeEntry> {
  if (depth > maxDepth) return;
  for (const name of namesIn(root)) {
    const path = root.endsWith('/') ? root + name : `${root}/${name}`;
    const stats = lstatOf(path);
    if (!stats) continue;
    yield { path, stats, depth };
    if (stats.isDirectory()) yield* walk(path, maxDepth, depth + 1);
  }
}

export function pathsBelow(root: string): string[] {
  return Array.from(walk(root), ({ path }) => path);
}

/** The names are sorted, and there are none if there is no such folder. */
export function namesIn(folder: string): string[] {
  try {
    return readdirSync(systemPath(folder), 'buffer')
      .map((name) => utf8.decode(name))
      .sort();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || NOTHING_THERE.has(errorCode(error))) return [];
    throw error;
  }
}
