import { readlinkSync, realpathSync } from 'node:fs';
import { posix } from 'node:path';
import { CommandError, errorCode } from '../../core/errors.js';
import { stripEnd } from '../../value/strings.js';
import { isLink, lstatOf } from './inspect.js';

const MOST_LINKS = 40;

/** Python's `os.path.dirname`, which unlike Node's takes `a/b/` to be in `a/b`. */
export function parentOf(path: string): string {
  const head = path.slice(0, path.lastIndexOf('/') + 1);
  return withoutTrailingSlashes(head) || head;
}

/** Python's `os.path.basename`. */
export function lastPartOf(path: string): string {
  return path.slice(path.lastIndexOf('/') + 1);
}

/** Python's `os.path.join`: an absolute part starts afresh, and nothing is normalised. */
export function joinParts(parts: readonly string[]): string {
  return parts.reduce((path, part) => {
    if (part.startsWith('/')) return part;
    return path === '' || path.endsWith('/') ? path + part : `${path}/${part}`;
  }, '');
}

/** Python's `os.path.normpath`. */
export function normalise(path: string): string {
  const normal = withoutTrailingSlashes(posix.normalize(path)) || '/';
  return /^\/\/(?!\/)/.test(path) ? `/${normal}` : normal;
}

export function withoutTrailingSlashes(path: string): string {
  return stripEnd(path, '/');
}

/** Where a write to `path` would land. Links are followed even if what they lead to does not exist yet. */
export function followLinks(path: string, linksLeft: number = MOST_LINKS): string {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (errorCode(error) !== 'ENOENT' || linksLeft === 0) throw error;
  }
  const parent = followLinks(posix.dirname(path), linksLeft);
  // The system cannot find `missing/../link` as it is written, so the link is looked for in the resolved folder.
  const here = posix.join(parent, posix.basename(path));
  return isLink(here) ? followLinks(joinParts([parent, readlinkSync(here)]), linksLeft - 1) : here;
}

/** The path with its links resolved. Root follows only those that no other user could have put there. */
export function trustedPath(path: string, linksLeft: number = MOST_LINKS): string {
  if (process.geteuid?.() !== 0) return followLinks(path);
  if (path === '/') return path;
  const folder = trustedPath(posix.dirname(path), linksLeft);
  const here = posix.resolve(folder, posix.basename(path));
  const link = lstatOf(here);
  if (!link?.isSymbolicLink()) return here;
  if (link.uid !== 0 || lstatOf(folder)?.uid !== 0 || linksLeft === 0) {
    throw new CommandError(`${here} is a symbolic link that another user controls, so it is not followed`);
  }
  return trustedPath(posix.resolve(folder, readlinkSync(here)), linksLeft - 1);
}

export function requireAbsolute(path: string): void {
  if (!path.startsWith('/')) throw new CommandError(`Specified file ${path} is not an absolute path`);
}

/** A path and each of the folders that lead to it. */
export function withAncestors(path: string): string[] {
  const parent = posix.dirname(path);
  return parent === path ? [path] : [path, ...withAncestors(parent)];
}
