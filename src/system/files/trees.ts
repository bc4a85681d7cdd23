import {
  chmodSync,
  lchownSync,
  lutimesSync,
  mkdirSync,
  readlinkSync,
  renameSync,
  rmdirSync,
  rmSync,
  type Stats,
  symlinkSync,
  utimesSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { temporaryBeside } from '../../core/atomic-write.js';
import { isWithin } from '../../core/confine.js';
import { CommandError, errorCode, messageOf } from '../../core/errors.js';
import { isDirectory, lstatOf, namesIn, permissionBits, statOf, systemPath, walk } from './inspect.js';
import { followLinks, withoutTrailingSlashes } from './paths.js';
import { accessOf, type FileAccess, replaceFile } from './replace-file.js';

/** Removes a file, a link (never what it leads to) or a whole folder. The result is false if nothing was there. */
export function removeTree(path: string): boolean {
  const target = withoutTrailingSlashes(path);
  const stats = lstatOf(target || '/');
  if (!stats) return false;
  if (stats.isDirectory() && followLinks(target || '/') === '/') throw new CommandError('Refusing to remove "/"');
  rmSync(systemPath(target), { recursive: true, force: true });
  return true;
}

/** Has `make` create a link under a temporary name, and then puts it in the place of whatever file or link is at `path`. */
export function swapInLink(path: string, make: (temporaryPath: string) => void): void {
  const temporaryPath = temporaryBeside(path);
  try {
    make(temporaryPath);
    renameSync(temporaryPath, path);
  } finally {
    rmSync(temporaryPath, { force: true });
  }
}

interface CopyOptions {
  /** The owner and mode for the copy of something. The default is its mode alone. */
  readonly access?: (original: Stats) => FileAccess;
  /** Copy what links lead to, instead of the links. */
  readonly followSymlinks?: boolean;
}

/** Copies a file, link or folder with its times, merging into a folder that is already there. */
export async function copyTree(source: string, destination: string, options: CopyOptions = {}): Promise<void> {
  const stats = statOf(source, options.followSymlinks ?? false);
  if (!stats) throw new CommandError(`No such file or directory '${source}'`);
  if (systemPath(source) !== source) throw new CommandError(`Unable to copy ${source}: its name is not UTF-8`);
  const { uid, gid, mode = permissionBits(stats) } = options.access?.(stats) ?? {};
  if (stats.isSymbolicLink()) {
    swapInLink(destination, (link) => symlinkSync(readlinkSync(source), link));
    lchownSync(destination, uid ?? -1, gid ?? -1);
  } else if (stats.isFile()) await replaceFile(destination, { path: source }, { uid, gid, mode });
  else if (!stats.isDirectory()) throw new CommandError(`Unable to copy ${source}: it is a device, pipe or socket`);
  else {
    if (isWithin(followLinks(source), followLinks(destination))) {
      throw new CommandError(`Unable to copy ${source} into itself`);
    }
    const isNew = !isDirectory(destination);
    if (isNew) mkdirSync(destination, 0o700);
    for (const name of namesIn(source)) await copyTree(join(source, name), join(destination, name), options);
    if (!isNew) return;
    lchownSync(destination, uid ?? -1, gid ?? -1);
    chmodSync(destination, mode);
  }
  lutimesSync(destination, stats.atimeMs / 1000, stats.mtimeMs / 1000);
}

/**
 * Puts a copy in the place of whatever is at `destination`. Half a copy would pass for a whole one in the next run, so
 * the old content goes, and the copy takes its name, only when it is complete and `finish` has seen to it.
 */
export async function replaceWithCopy(
  source: string,
  destination: string,
  options: CopyOptions,
  finish?: (draft: string) => void,
): Promise<void> {
  refuseToLose(source, destination);
  const draft = temporaryBeside(withoutTrailingSlashes(destination));
  try {
    await copyTree(source, draft, options);
    finish?.(draft);
    makeWayFor(source, destination);
    renameSync(draft, destination);
  } finally {
    removeTree(draft);
  }
}

/** Renames, or between file systems copies and then removes. With `force`, a folder at `destination` gives way too. */
export async function moveTree(source: string, destination: string, force = false): Promise<void> {
  if (force) refuseToLose(source, destination);
  try {
    renameSync(source, destination);
  } catch (error) {
    if (errorCode(error) === 'EXDEV') return moveByCopying(source, destination, force);
    if (!force || !['ENOTEMPTY', 'EEXIST', 'EISDIR', 'ENOTDIR'].includes(errorCode(error) ?? '')) throw error;
    makeWayFor(source, destination);
    renameSync(source, destination);
  }
}

async function moveByCopying(source: string, destination: string, force: boolean): Promise<void> {
  const [isFolder, present] = [lstatOf(source)?.isDirectory(), lstatOf(destination)];
  const copy = (isFolder || present?.isDirectory()) && (force || !present) ? replaceWithCopy : copyTree;
  await copy(source, destination, process.geteuid?.() === 0 ? { access: accessOf } : {});
  removeTree(source);
}

/** Clears the way for `source` to be put at `destination`, unless that would destroy the source itself. */
export function makeWayFor(source: string, destination: string): void {
  refuseToLose(source, destination);
  // A file or link gives way to another in one step.
  if (lstatOf(destination)?.isDirectory() || isDirectory(source)) removeTree(destination);
}

function refuseToLose(source: string, destination: string): void {
  const place = (path: string): string => join(followLinks(dirname(resolve(path))), basename(resolve(path)));
  if (isWithin(place(destination), place(source))) {
    throw new CommandError(`Unable to replace "${destination}": "${source}" would be lost with it`);
  }
}

/** Creates the file if it is missing, and sets its times, in seconds. A time that is null is now. */
export function touchFile(path: string, atime: number | null, mtime: number | null): void {
  if (!statOf(path)) writeFileSync(path, '', { flag: 'a' });
  const now = Date.now() / 1000;
  utimesSync(path, atime ?? now, mtime ?? now);
}

interface Pruning {
  readonly deleted: string[];
  readonly errors: [path: string, reason: string][];
}

/** Which of a folder and, with `recurse`, those below it are old enough to go if they are empty. The deepest come first. */
export function foldersToPrune(root: string, recurse: boolean, olderThanDays: number | null): string[] {
  const below = recurse ? [...walk(root)].filter(({ stats }) => stats.isDirectory()).map(({ path }) => path) : [];
  const cutoff = olderThanDays ? Date.now() - olderThanDays * 86_400_000 : Number.POSITIVE_INFINITY;
  return [root, ...below].filter((path) => (statOf(path)?.mtimeMs ?? 0) < cutoff).reverse();
}

export function removeEmptyFolders(folders: readonly string[]): Pruning {
  const pruning: Pruning = { deleted: [], errors: [] };
  for (const folder of folders) {
    try {
      rmdirSync(systemPath(folder));
      pruning.deleted.push(folder);
    } catch (error) {
      pruning.errors.push([folder, messageOf(error)]);
    }
  }
  return pruning;
}
