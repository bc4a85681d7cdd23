import { type Stats, statSync } from 'node:fs';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { failed, type Plan, pending, type Report, settled, succeeded } from '../../../plugin/state.js';
import { fileParam, showMode } from '../../../system/files/arguments.js';
import { backUpToCache } from '../../../system/files/backups.js';
import { type Content, holds } from '../../../system/files/content.js';
import { isDirectory, lstatOf, permissionBits } from '../../../system/files/inspect.js';
import { followLinks, parentOf } from '../../../system/files/paths.js';
import { makeFolders, type Permissions } from '../../../system/files/permissions.js';
import { defaultFileMode, replaceFile } from '../../../system/files/replace-file.js';
import { Dict, dict, truthy } from '../../../value/value.js';
import { checkCommandParams, checkContent } from '../operations/check-command.js';
import { describeChange, HIDDEN_CHANGES, HIDDEN_TEMPLATE } from '../operations/describe-change.js';
import { makedirs, showChangesParam } from './shared-params.js';

/** What every state that writes a whole file accepts. */
export const writeParams = {
  makedirs,
  dir_mode: fileParam.mode('The mode of those folders; by default it follows from mode'),
  backup: fileParam.text("'minion' keeps the old file in the minion's cache", ''),
  ...showChangesParam,
  new_file_diff: p.bool("Report a new file's content as a diff").default(false),
  follow_symlinks: p.bool('Manage the file that a symbolic link leads to, instead of replacing the link').default(true),
  ...checkCommandParams,
};

/** A file to manage, and what is there now. */
export interface Destination {
  /** The path as the state names it. */
  readonly name: string;
  /** The file to write, which differs from `name` when a link is followed. */
  readonly path: string;
  readonly stats: Stats | undefined;
}

export function inspectDestination(name: string, followSymlinks: boolean): Destination {
  const stats = lstatOf(name);
  if (!followSymlinks || !stats?.isSymbolicLink()) return { name, path: name, stats };
  const path = followLinks(name);
  return { name, path, stats: lstatOf(path) };
}

export interface WantedFile {
  /** Null leaves an existing file's content alone, and makes a new file empty. */
  readonly content: Content | null;
  /** Salt reports the default mode of a new file only if it came from a source. */
  readonly isFromSource?: boolean;
  readonly permissions: Permissions;
}

type WriteOptions = Args<typeof writeParams>;

const SET_GROUP_ID = 0o2000;
const NOTHING = new Uint8Array();

/** Plans to give a file its content, owner and mode. */
export function planWrite(ctx: Context, target: Destination, wanted: WantedFile, options: WriteOptions): Plan {
  const { name, path, stats } = target;
  const comment = `The file ${name} is set to be changed\nNote: No changes made, actual changes may\nbe different due to other states.`;
  const diffFrom = (old: Content): string => shownDiff(ctx, old, wanted.content ?? NOTHING, options.show_changes);
  if (!stats) {
    const diff = options.new_file_diff && wanted.content ? diffFrom(NOTHING) : '';
    return pending(comment, diff ? dict({ diff }) : dict({ newfile: name }), () =>
      create(ctx, target, wanted, options, diff || 'New file'),
    );
  }
  const changes = new Dict();
  const content = wanted.content && !(stats.isFile() && holds(path, wanted.content)) ? wanted.content : null;
  if (content && stats.isSymbolicLink()) changes.set('diff', 'Replace symbolic link with regular file');
  else if (content) changes.set('diff', diffFrom(stats.isFile() ? { path } : NOTHING));
  changes.update(wanted.permissions.drift(stats));
  if (changes.size === 0) {
    return settled(`File ${name} is in the correct state`, `The file ${name} is in the correct state`);
  }
  return pending(comment, changes, async () => {
    const access = wanted.permissions.access();
    if (content) {
      const mode = access.mode ?? permissionBits(stats);
      const refusal = await checkContent(ctx, content, { ...access, mode }, options);
      if (refusal) return refusal;
      const backup = options.backup ?? ctx.opts.get('backup_mode');
      if ((backup === 'minion' || backup === 'both') && stats.isFile()) await backUpToCache(ctx.opts, path);
      await replaceFile(path, content, access);
    } else wanted.permissions.enforce(path);
    return succeeded(`File ${name} updated`, changes);
  });
}

function shownDiff(ctx: Context, old: Content, content: Content, showChanges: boolean): string {
  if (truthy(ctx.opts.data.get('obfuscate_templates'))) return HIDDEN_TEMPLATE;
  return showChanges ? describeChange(old, content) : HIDDEN_CHANGES;
}

async function create(
  ctx: Context,
  { name, path }: Destination,
  { content, permissions, isFromSource }: WantedFile,
  options: WriteOptions,
  diff: string,
): Promise<Report> {
  const access = permissions.access();
  const parent = parentOf(path);
  if (!options.makedirs && !isDirectory(parent)) return failed('Parent directory not present');
  const refusal = await checkContent(ctx, content ?? NOTHING, access, options);
  if (refusal) return refusal;
  makeFolders(parent, permissions.forParents(options.dir_mode));
  await replaceFile(path, content ?? NOTHING, access);
  const changes = content ? dict({ diff }) : dict({ new: `file ${name} created` });
  // Salt reports how the file differs from the private one that it starts with.
  const folder = statSync(parent);
  const [uid, gid] = [process.geteuid?.() ?? 0, folder.mode & SET_GROUP_ID ? folder.gid : (process.getegid?.() ?? 0)];
  const mode = permissions.mode ?? (isFromSource ? defaultFileMode() : null);
  changes.update(permissions.withMode(mode).drift({ uid, gid, mode: 0o600 }));
  return succeeded(content ? `File ${name} updated` : 'Empty file', changes);
}

/** Plans the owner and mode alone, in the words that Salt has for a file whose content it does not look at. */
export function planPermissions({ name, path }: Destination, stats: Stats, permissions: Permissions): Plan {
  const changes = permissions.drift(stats);
  const untouched = `File ${name} not updated`;
  if (changes.size === 0) return settled(`File ${name} exists with proper permissions. No changes made.`, untouched);
  const comment = changes.has('mode')
    ? `File ${name} will be updated with permissions ${changes.get('mode')} from its current state of ${showMode(permissionBits(stats))}`
    : untouched;
  return pending(comment, changes, () => succeeded('', permissions.enforce(path)));
}
