import { resolve, sep } from 'node:path';

const LONGEST_FILE_NAME = 255;

/** Whether `path` is `root` or lies below it, comparing whole components. Both must be absolute and normalised. */
export function isWithin(root: string, path: string): boolean {
  return path === root || path.startsWith(root.endsWith(sep) ? root : root + sep);
}

/**
 * Where a relative path from outside lands below `root`, or undefined if it is absolute or would leave it.
 * Symbolic links are not resolved: where others can make them, also check the real path with `isWithin`.
 */
export function confine(root: string, relative: string): string | undefined {
  if (relative.includes('\0') || relative.startsWith(sep)) return undefined;
  const base = resolve(root);
  const path = resolve(base, relative);
  return isWithin(base, path) ? path : undefined;
}

/** Whether a name from outside, such as a minion's ID, is safe to use as one component of a path. */
export function isPathComponent(name: string): boolean {
  return !/^\.{0,2}$|[/\\\0]/.test(name) && Buffer.byteLength(name) <= LONGEST_FILE_NAME;
}
