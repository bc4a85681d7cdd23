import { basename } from 'node:path';
import { ArgumentError } from '../../../core/errors.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  pending,
  type StateTable,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, namesIn, type TreeEntry, walk } from '../../../system/files/inspect.js';
import { followLinks, joinParts, requireAbsolute, withAncestors } from '../../../system/files/paths.js';
import { foldersToPrune, removeEmptyFolders, removeTree } from '../../../system/files/trees.js';
import { compileRegex } from '../../../value/regex.js';
import { str } from '../../../value/repr.js';
import { dict, type Value } from '../../../value/value.js';

/** `10K` and `10KiB` are 10240 bytes, and `10KB` is 10000. */
function toBytes(value: Value): number {
  const [, amount, unit = '', suffix] =
    /^(\d+(?:\.\d+)?)\s*(?:([kmgtp])(i?b)?|b)?$/.exec(str(value).trim().toLowerCase()) ?? [];
  if (amount === undefined) throw new ArgumentError('must be a size such as 500, 10K or 2GB');
  return Number(amount) * (suffix === 'b' ? 1000 : 1024) ** 'bkmgtp'.indexOf(unit);
}

function anyCase<const T extends string>(doc: string, choices: readonly T[]): Param<T> {
  const param = p.oneOf(doc, choices);
  return new Param(doc, param.type, (value) => param.coerce(str(value).toLowerCase()));
}

const tidyParams = {
  name: fileParam.path('The folder'),
  age: p.int('Remove what is at least this many days old').default(0),
  size: new Param('Remove what is at least this large', 'size', toBytes).default(0),
  age_size_logical_operator: anyCase('Whether either is enough, or both are needed', ['or', 'and']).default('OR'),
  age_size_only: anyCase('Judge by only one of them', ['age', 'size']).optional(),
  time_comparison: anyCase('The time that age is counted from', ['atime', 'ctime', 'mtime']).default('atime'),
  matches: p.strings('Regular expressions for the start of the names to remove').optional(),
  exclude: p.strings('The same, for names to leave').default(null),
  full_path_match: p.bool('Match those against whole paths').default(false),
  rmdirs: p.bool('Remove folders too, with all that is in them').default(false),
  rmlinks: p.bool('Remove symbolic links too').default(true),
  followlinks: p.bool('Also tidy the folders that links lead to').default(false),
};

function calendarDay(milliseconds: number): number {
  return Math.floor((milliseconds - new Date(milliseconds).getTimezoneOffset() * 60_000) / 86_400_000);
}

/** Each folder is entered once, and one that holds the root never is, so that links in a circle come to an end. */
function* walkThroughLinks(root: string): Generator<TreeEntry> {
  const entered = new Set(withAncestors(followLinks(root)));
  const waiting = [{ path: root, depth: 0 }];
  for (const folder of waiting) {
    for (const entry of walk(folder.path, folder.depth + 1, folder.depth + 1)) {
      yield entry;
      const real = isDirectory(entry.path) ? followLinks(entry.path) : undefined;
      if (real === undefined || entered.has(real)) continue;
      entered.add(real);
      waiting.push(entry);
    }
  }
}

function untidyPaths(a: Args<typeof tidyParams>): string[] {
  const [wanted, spared] = [a.matches ?? [''], a.exclude].map((patterns) => patterns.map((text) => compileRegex(text)));
  const today = calendarDay(Date.now());
  const isDue = ({ stats }: TreeEntry): boolean => {
    const age = Math.abs(today - calendarDay(stats[`${a.time_comparison}Ms`])) >= a.age;
    const size = (stats.isFile() ? stats.size : 0) >= a.size;
    if (a.age_size_only !== null) return { age, size }[a.age_size_only];
    // With `or`, a limit that was left at 0 would be met by everything.
    if (a.age_size_logical_operator === 'and' || a.age === 0 || a.size === 0) return age && size;
    return age || size;
  };
  const isEligible = ({ path, stats }: TreeEntry): boolean => {
    const name = a.full_path_match ? path : basename(path);
    if (stats.isDirectory() ? !a.rmdirs : stats.isSymbolicLink() && !a.rmlinks) return false;
    return !!wanted?.some((regex) => regex.match(name)) && !spared?.some((regex) => regex.match(name));
  };
  const entries = [...(a.followlinks ? walkThroughLinks(a.name) : walk(a.name))].filter(
    (entry) => isEligible(entry) && isDue(entry),
  );
  return entries.sort((x, y) => y.depth - x.depth).map(({ path }) => path);
}

/** The folders that would be empty once the empty ones inside them are gone. `folders` must list the deepest first. */
function emptyAmong(folders: readonly string[]): string[] {
  const empty = new Set<string>();
  for (const folder of folders)
    if (namesIn(folder).every((name) => empty.has(joinParts([folder, name])))) empty.add(folder);
  return [...empty];
}

export const tidyStates: StateTable = {
  tidied: defineState({
    summary: 'Remove old or large files from a folder.',
    params: tidyParams,
    plan(a) {
      requireAbsolute(a.name);
      if (!isDirectory(a.name)) return impossible(`${a.name} does not exist or is not a directory.`);
      const removed = untidyPaths(a);
      if (removed.length === 0) return settled(`Nothing to remove from directory ${a.name}`);
      return pending(`${a.name} is set for tidy`, dict({ removed }), () => {
        for (const path of removed) removeTree(path);
        return succeeded(`Removed ${removed.length} files or directories from directory ${a.name}`, dict({ removed }));
      });
    },
  }),

  pruned: defineState({
    summary: 'Remove a folder if it is empty.',
    params: {
      name: fileParam.absolutePath('The folder'),
      recurse: p.bool('First remove the empty folders below it').default(false),
      ignore_errors: p.bool('Recurse, and leave the folders that are not empty without failing').default(false),
      older_than: p.int('Only folders unchanged for this many days').optional(),
    },
    plan({ name, recurse, ignore_errors, older_than }) {
      if (!isDirectory(name)) return settled(`Directory ${name} is not present`);
      const candidates = foldersToPrune(name, recurse || ignore_errors, older_than);
      const folders = ignore_errors ? emptyAmong(candidates) : candidates;
      if (folders.length === 0) return settled(`Nothing to remove from directory ${name}`);
      return pending(`Directory ${name} is set for removal`, dict({ deleted: name }), () => {
        const { deleted, errors } = removeEmptyFolders(folders);
        if (errors.length > 0 && !ignore_errors)
          return failed(`Failed to remove directory ${name}`, dict({ deleted, errors }));
        if (!recurse && !ignore_errors) return succeeded(`Removed directory ${name}`, dict({ deleted: name }));
        return succeeded(`Recursively removed empty directories under ${name}`, dict({ deleted: deleted.sort() }));
      });
    },
  }),
};
