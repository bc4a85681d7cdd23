import { compileGlob, isGlob } from '../../../value/glob.js';
import { lstatOf, namesIn } from './inspect.js';
import { joinParts } from './paths.js';

/** The existing paths that a shell pattern matches, sorted. As in a shell, a wildcard skips names that start with a dot. */
export function expandGlob(pattern: string): string[] {
  if (!isGlob(pattern)) return lstatOf(pattern) ? [pattern] : [];
  let paths = [pattern.startsWith('/') ? '/' : ''];
  for (const part of pattern.replace(/^\/+/, '').split('/')) {
    const matches = compileGlob(part);
    const namesFor = (folder: string): string[] =>
      isGlob(part)
        ? namesIn(folder || '.').filter((name) => matches(name) && (part.startsWith('.') || !name.startsWith('.')))
        : [part];
    paths = paths.flatMap((folder) => namesFor(folder).map((name) => joinParts([folder, name])));
  }
  return paths.filter((path) => lstatOf(path));
}
