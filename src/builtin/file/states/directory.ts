import { renameSync, rmSync, type Stats } from 'node:fs';
import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type StateSite,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { fileParam } from '../../../system/files/arguments.js';
import { isDirectory, isFile, lstatOf, statOf, type TreeEntry, walk } from '../../../system/files/inspect.js';
import { followLinks, parentOf, requireAbsolute, withoutTrailingSlashes } from '../../../system/files/paths.js';
import { makeFolders, Permissions } from '../../../system/files/permissions.js';
import { makeWayFor, removeTree } from '../../../system/files/trees.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../../value/value.js';
import { CLEAN_DOC, findUnmanaged, outermost } from './clean.js';
import { makedirs, olderOwnerParam, ownerParams, windowsParams } from './shared-params.js';

const RECURSE_WORDS = ['user', 'group', 'mode', 'ignore_files', 'ignore_dirs', 'silent'];

function toWords(value: Value): string[] {
  if (truthy(value) && !Array.isArray(value)) throw new CommandError('"recurse" must be formed as a list of strings');
  return Array.isArray(value) ? value.map(str) : [];
}

export const directoryParams = {
  name: fileParam.path('The folder'),
  ...ownerParams,
  dir_mode: fileParam.mode("The folder's mode"),
  mode: fileParam.mode('Another name for dir_mode'),
  file_mode: fileParam.mode('With recurse, the mode of the files; by default, dir_mode'),
  recurse: new Param(
    `What to enforce on everything inside, and how: ${RECURSE_WORDS.join(', ')}`,
    'list',
    toWords,
  ).default(null),
  max_depth: p.int('How many levels recurse goes down').optional(),
  children_only: p.bool("With recurse, leave the folder's own owner and mode alone").default(false),
  follow_symlinks: p.bool('Set the owner and mode of what links lead to').default(false),
  makedirs,
  clean: p.bool(CLEAN_DOC).default(false),
  exclude_pat: p.strings('Paths that clean leaves: globs, or regular expressions after E@').default(null),
  force: p.bool('Remove a file or link that is in its place').default(false),
  backupname: fileParam.text('Rename such a file or link to this path instead'),
  allow_symlink: p.bool('Accept a link to a folder').default(true),
  ...olderOwnerParam,
  ...windowsParams,
};

type DirectoryArgs = Args<typeof directoryParams>;

export const directory: StateSpec = defineState({
  summary: 'Keep a folder, with the owner and mode of it and its contents.',
  params: directoryParams,
  toleratesUnknown: true,
  plan: planDirectory,
});

export async function planDirectory(given: DirectoryArgs, ctx: Context, site: StateSite): Promise<Plan> {
  requireAbsolute(given.name);
  const a = { ...given, name: withoutTrailingSlashes(given.name) || '/' };
  checkRecursion(a);
  const permissions = await Permissions.of(a.user ?? a.owner, a.group, a.dir_mode ?? a.mode);
  const stats = lstatOf(a.name);
  if (!stats) return planCreation(a, permissions);
  if (!isDirectory(a.name) || (stats.isSymbolicLink() && (a.force || !a.allow_symlink))) {
    return planInPlaceOfFile(a, stats, permissions);
  }
  const unmanaged = a.clean ? await findUnmanaged(ctx, site, a.name, { managed: [], exclude: a.exclude_pat }) : [];
  return planUpdate(a, findDrift(a, permissions), unmanaged);
}

function checkRecursion({ recurse, max_depth, clean }: DirectoryArgs): void {
  if (max_depth !== null && clean) throw new CommandError('Cannot specify both max_depth and clean');
  if (!recurse.every((word) => RECURSE_WORDS.includes(word))) {
    throw new CommandError(`Types for "recurse" limited to ${RECURSE_WORDS.map((word) => `"${word}"`).join(', ')}.`);
  }
  if (recurse.includes('ignore_files') && recurse.includes('ignore_dirs')) {
    throw new CommandError('Must not specify "recurse" options "ignore_files" and "ignore_dirs" at the same time.');
  }
}

function describe(changes: ReadonlyMap<string, Dict>): string {
  const lines = [...changes].flatMap(([path, found]) =>
    Array.from(found, ([key, to]) => `${path}: ${str(key)} - ${str(to)}\n`),
  );
  return `The following files will be changed:\n${lines.join('')}`;
}

function planCreation({ name, makedirs }: DirectoryArgs, permissions: Permissions): Plan {
  const changes = new Map([[name, dict({ directory: 'new' })]]);
  return pending(describe(changes), new Dict(changes), () => {
    permissions.access();
    if (!makedirs && !isDirectory(parentOf(name))) return failed(`No directory to create ${name} in`);
    makeFolders(name, permissions);
    return succeeded('', new Dict(changes));
  });
}

/** Something that is not a folder has the name. */
function planInPlaceOfFile(a: DirectoryArgs, stats: Stats, permissions: Permissions): Plan {
  const { name, backupname } = a;
  const kind = stats.isSymbolicLink() && !isFile(name) ? 'Symlink' : 'File';
  const creation = planCreation(a, permissions);
  const made = creation.predicted.changes;
  if (backupname !== null) {
    const isTaken = lstatOf(backupname) !== undefined;
    if (isTaken && !a.force) return impossible(`File exists where the backup target ${backupname} should go`);
    const forced = isTaken ? `Existing file at backup path ${backupname} would be removed` : undefined;
    const changes = dict({ forced, backup: `${name} would be renamed to ${backupname}` }).update(made);
    return pending(`${name} would be backed up and replaced with a new directory`, changes, () => {
      permissions.access();
      makeWayFor(name, backupname);
      renameSync(name, backupname);
      return creation.apply();
    });
  }
  if (!a.force) return impossible(`Specified location ${name} exists and is a ${kind.toLowerCase()}`);
  const predicted = dict({ forced: `${kind} would be forcibly replaced` }).update(made);
  return pending(creation.predicted.comment, predicted, () => {
    permissions.access();
    rmSync(name);
    makeFolders(name, permissions);
    return succeeded('', dict({ forced: `${kind} was forcibly replaced` }).update(made));
  });
}

interface Drift {
  readonly path: string;
  readonly permissions: Permissions;
  readonly changes: Dict;
}

function findDrift(a: DirectoryArgs, own: Permissions): Drift[] {
  const drift: Drift[] = [];
  const inspect = (path: string, stats: Stats | undefined, permissions: Permissions): void => {
    const seen = a.follow_symlinks && stats?.isSymbolicLink() ? (statOf(path) ?? stats) : stats;
    const changes = seen && permissions.drift(seen);
    if (changes?.size) drift.push({ path, permissions, changes });
  };
  const recurses = (word: string): boolean => a.recurse.includes(word);
  const inner = (mode: number | null): Permissions =>
    new Permissions(
      recurses('user') ? own.user : null,
      recurses('group') ? own.group : null,
      recurses('mode') ? mode : null,
    );
  const [forFiles, forFolders] = [inner(a.file_mode ?? own.mode), inner(own.mode)];
  const entries = a.recurse.length === 0 ? [] : inSaltOrder(walk(a.name, a.max_depth ?? undefined));
  for (const { path, stats } of entries) {
    const isFolder = stats.isDirectory() || (stats.isSymbolicLink() && isDirectory(path));
    if (!recurses(isFolder ? 'ignore_dirs' : 'ignore_files')) inspect(path, stats, isFolder ? forFolders : forFiles);
  }
  if (!a.children_only) inspect(a.name, lstatOf(a.name), own);
  return drift;
}

/** Salt goes folder by folder from the top, and in each takes the files before the folders. */
function inSaltOrder(entries: Iterable<TreeEntry>): TreeEntry[] {
  const byFolder = new Map<string, [files: TreeEntry[], folders: TreeEntry[]]>();
  for (const entry of entries) {
    const listing = byFolder.get(parentOf(entry.path)) ?? [[], []];
    byFolder.set(parentOf(entry.path), listing);
    listing[entry.stats.isDirectory() ? 1 : 0].push(entry);
  }
  return [...byFolder.values()].flat(2);
}

function planUpdate(a: DirectoryArgs, drift: readonly Drift[], unmanaged: readonly string[]): Plan {
  const { name } = a;
  const found = new Map(drift.map(({ path, changes }) => [path, changes]));
  for (const path of unmanaged) found.set(path, dict({ removed: 'Removed due to clean' }));
  if (found.size === 0) return settled(`The directory ${name} is in the correct state`);
  return pending(describe(found), new Dict(found), () => {
    const changes = a.recurse.includes('silent') ? dict({ recursion: 'Changes silenced' }) : new Dict(found);
    // Salt also reports, at the top level, the last owner, group and mode that it set, starting with the folder's own.
    const ordered = [...drift.filter(({ path }) => path === name), ...drift.filter(({ path }) => path !== name)];
    for (const { path, permissions } of ordered) {
      changes.update(permissions.enforce(a.follow_symlinks && statOf(path) ? followLinks(path) : path));
    }
    const removed = outermost(unmanaged);
    for (const path of removed) removeTree(path);
    if (removed.length > 0) return succeeded(`Files cleaned from directory ${name}`, changes.set('removed', removed));
    return succeeded(`Directory ${name}${a.children_only ? '/*' : ''} updated`, changes);
  });
}
