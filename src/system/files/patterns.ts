import { compileGlob } from '../../value/glob.js';
import { compileRegex } from '../../value/regex.js';

function compilePattern(pattern: string): (path: string) => boolean {
  if (!pattern.startsWith('E@')) return compileGlob(pattern);
  const regex = compileRegex(pattern.slice(2));
  return (path) => regex.search(path) !== undefined;
}

/** Salt's `include_pat` and `exclude_pat`: globs, or regular expressions after `E@`. Exclusion wins. */
export function pathFilter(
  include: readonly string[] | null,
  exclude: readonly string[] | null,
): (path: string) => boolean {
  const compile = (patterns: readonly string[] | null): ((path: string) => boolean)[] =>
    (patterns ?? []).filter(Boolean).map(compilePattern);
  const [wanted, unwanted] = [compile(include), compile(exclude)];
  return (path) => (wanted.length === 0 || wanted.some((test) => test(path))) && !unwanted.some((test) => test(path));
}
