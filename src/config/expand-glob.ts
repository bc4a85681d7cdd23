import { lstatSync, readdirSync } from 'node:fs';
import { errorCode } from '../core/errors.js';
import { compareText } from '../value/compare.js';
import { compileGlob, isGlob } from '../value/glob.js';

/**
 * The existing paths that a shell pattern names, sorted. As in Python's `glob.glob`, a wildcard passes over names that
 * start with a dot. Unlike there, a folder that cannot be read throws.
 */
export function expandGlob(pattern: string): string[] {
  const [first = '', ...rest] = pattern.split('/');
  let paths = namesIn('.', first);
  for (const part of rest) paths = paths.flatMap((path) => namesIn(`${path}/`, part).map((name) => `${path}/${name}`));
  return paths.filter((path) => unlessMissing(() => lstatSync(path))).sort(compareText);
}

function namesIn(folder: string, part: string): string[] {
  if (!isGlob(part)) return [part];
  const matches = compileGlob(part);
  const names = unlessMissing(() => readdirSync(folder)) ?? [];
  return names.filter((name) => matches(name) && (part.startsWith('.') || !name.startsWith('.')));
}

/** What `read` gives, or undefined where the path does not exist. Any other failure is thrown. */
export function unlessMissing<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
    throw error;
  }
}
