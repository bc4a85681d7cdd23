import { linkSync, readlinkSync, renameSync, type Stats, symlinkSync } from 'node:fs';
import { resolve } from 'node:path';
import { isWithin } from '../../../core/confine.js';
import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import {
  defineState,
  failed,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateSpec,
  settled,
  succeeded,
} from '../../../plugin/state.js';
import { type Account, fileParam } from '../../../system/files/arguments.js';
import { isDirectory, lstatOf } from '../../../system/files/inspect.js';
import { followLinks, normalise, parentOf, requireAbsolute } from '../../../system/files/paths.js';
import { groupName, makeFolders, Permissions, userName } from '../../../system/files/permissions.js';
import { makeWayFor, moveTree, removeTree, swapInLink } from '../../../system/files/trees.js';
import { findUser } from '../../../system/passwd.js';
import { Dict, dict } from '../../../value/value.js';
import { makedirs, olderOwnerParam, ownerParams, windowsParams } from './shared-params.js';

const linkParams = {
  name: fileParam.path('The link'),
  target: p.str('What it leads to'),
  force: p.bool('Remove whatever else is in its place').default(false),
  makedirs,
  ...ownerParams,
  ...olderOwnerParam,
};

export const symlinkParams = {
  ...linkParams,
  backupname: fileParam.text('Rename whatever else is in its place to this name or absolute path'),
  mode: fileParam.mode('The mode of new parent folders'),
  atomic: p.bool('Replace a file in its place. A link is always replaced in one step').default(false),
  disallow_copy_and_unlink: p.bool('Fail rather than copy to a backupname on another file system').default(false),
  inherit_user_and_group: p.bool("Keep an existing link's owner and group unless others are given").default(false),
  follow_symlinks: p.bool('Makes no difference: a link that leads nowhere is still a link').default(true),
  ...windowsParams,
};

type SymlinkArgs = Args<typeof symlinkParams>;

/** The owner is the minion's user unless one is given, and the group is the owner's own. */
export async function ownershipOrDefault(
  ctx: Context,
  user: Account | null,
  group: Account | null,
  mode: number | null,
): Promise<Permissions> {
  const owner = user ?? ctx.opts.get('user');
  return Permissions.of(owner, group ?? (await groupName((await findUser(owner))?.gid ?? 0)), mode);
}

function requireAccounts(permissions: Permissions): void {
  const missing = permissions.missingAccounts().map((who) => `${who} does not exist`);
  if (missing.length > 0) throw new CommandError(missing.join('. ') + (missing.length > 1 ? '.' : ''));
}

function inTheWay(kind: string, link: string): Plan {
  const where = `exists where the ${link} should be`;
  return impossible(`${kind} ${where}`, `File or directory ${where}. Did you mean to use force?`);
}

export async function planSymlink(a: SymlinkArgs, ctx: Context): Promise<Plan> {
  const { name, target } = a;
  requireAbsolute(name);
  const stats = lstatOf(name);
  const link = stats?.isSymbolicLink() ? stats : undefined;
  const inherited = a.inherit_user_and_group ? link : undefined;
  const user = a.user ?? a.owner ?? (inherited ? await userName(inherited.uid) : null);
  const group = a.group ?? (inherited ? await groupName(inherited.gid) : null);
  const permissions = await ownershipOrDefault(ctx, user, group, a.mode);
  if (link && normalise(readlinkSync(name)) === normalise(target)) return planLinkOwner(name, link, permissions);
  const apply = (): Promise<Report> => createSymlink(a, link ? undefined : stats, permissions);
  if (link) return pending(`Link ${name} target is set to be changed to ${target}`, dict({ change: name }), apply);
  if (!stats) {
    const parent = parentOf(name);
    const note = a.makedirs ? `\n${parent} will be created` : `\nDirectory ${parent} for symlink is not present`;
    const comment = `Symlink ${name} to ${target} is set for creation${isDirectory(parent) ? '' : note}`;
    return pending(comment, dict({ new: name }), apply);
  }
  if (a.force || a.backupname !== null || (a.atomic && !stats.isDirectory())) {
    const fate = a.backupname === null ? 'for removal' : `to be renamed to ${a.backupname}`;
    const comment = `The file or directory ${name} is set ${fate} to make way for a new symlink targeting ${target}`;
    return pending(comment, new Dict(), apply);
  }
  const kind = stats.isFile() ? 'File' : stats.isDirectory() ? 'Directory' : 'File system entry';
  return inTheWay(kind, `symlink ${name}`);
}

async function planLinkOwner(name: string, link: Stats, permissions: Permissions): Promise<Plan> {
  const wanted = `${permissions.user?.name}:${permissions.group?.name}`;
  const present = `The symlink ${name} is present`;
  if (permissions.drift(link).size === 0) return settled(`Symlink ${name} is present and owned by ${wanted}`, present);
  const current = `${await userName(link.uid)}:${await groupName(link.gid)}`;
  const comment = `${present}, but the ownership of the symlink would be changed from ${current} to ${wanted}`;
  return pending(comment, dict({ ownership: current }), () => {
    requireAccounts(permissions);
    permissions.enforce(name);
    return succeeded(`Set ownership of symlink ${name} to ${wanted}`, dict({ ownership: wanted }));
  });
}

async function createSymlink(a: SymlinkArgs, obstacle: Stats | undefined, permissions: Permissions): Promise<Report> {
  const { name, target } = a;
  const parent = parentOf(name);
  requireAccounts(permissions);
  if (!a.makedirs && !isDirectory(parent)) return failed(`Directory ${parent} for symlink is not present`);
  if (obstacle && isWithin(followLinks(name), followLinks(resolve(parent, target)))) {
    return failed(`Unable to create new symlink ${name} -> ${target}: the target would be lost with what it replaces`);
  }
  makeFolders(parent, permissions);
  if (obstacle && a.backupname !== null) await moveAside(a, a.backupname);
  else if (obstacle?.isDirectory()) removeTree(name);
  swapInLink(name, (link) => {
    symlinkSync(target, link);
    permissions.enforce(link);
  });
  return succeeded(`Created new symlink ${name} -> ${target}`, dict({ new: name }));
}

async function moveAside(a: SymlinkArgs, backupName: string): Promise<void> {
  if (backupName.includes('/') && !backupName.startsWith('/')) {
    throw new CommandError(`Backupname must be an absolute path or a file name: ${backupName}`);
  }
  const backup = resolve(parentOf(normalise(a.name)), backupName);
  if (lstatOf(backup) && !a.force) {
    throw new CommandError(
      `Symlink & backup dest exists and Force not set. ${a.name} -> ${a.target} - backup: ${backup}`,
    );
  }
  if (!a.disallow_copy_and_unlink) return moveTree(a.name, backup, true);
  makeWayFor(a.name, backup);
  renameSync(a.name, backup);
}

export const symlink: StateSpec = defineState({
  summary: 'Keep a symbolic link.',
  params: symlinkParams,
  toleratesUnknown: true,
  plan: planSymlink,
});

export const hardlink: StateSpec = defineState({
  summary: 'Keep a hard link. The owner, group and dir_mode apply to new parent folders.',
  params: { ...linkParams, dir_mode: fileParam.mode('The mode of new parent folders') },
  toleratesUnknown: true,
  async plan(a, ctx) {
    const { name, target } = a;
    requireAbsolute(name);
    if (!target.startsWith('/')) return impossible(`Specified target ${target} is not an absolute path`);
    const [stats, original] = [lstatOf(name), lstatOf(target)];
    if (!original) return impossible(`Target ${target} for hard link does not exist`);
    if (isDirectory(target)) return impossible(`Unable to hard link from directory ${target}`);
    if (isDirectory(name)) return impossible(`Unable to hard link to directory ${name}`);
    if (stats?.ino === original.ino && stats.dev === original.dev) {
      return settled(
        `Target of hard link ${name} is already pointing to ${target}`,
        `The hard link ${name} is presently targetting ${target}`,
      );
    }
    const permissions = await ownershipOrDefault(ctx, a.user ?? a.owner, a.group, a.dir_mode);
    const link = (comment: string, forced?: string) => (): Report => {
      requireAccounts(permissions);
      if (!a.makedirs && !isDirectory(parentOf(name)))
        return failed(`Directory ${parentOf(name)} for hard link is not present`);
      makeFolders(parentOf(name), permissions);
      swapInLink(name, (path) => linkSync(target, path));
      return succeeded(`${comment} hard link ${name} -> ${target}`, dict({ forced, new: name }));
    };
    if (!stats)
      return pending(`Hard link ${name} to ${target} is set for creation`, dict({ new: name }), link('Created new'));
    if (stats.nlink > 1) {
      const comment = `Link ${name} target is set to be changed to ${target}`;
      return pending(comment, dict({ change: name }), link('Set target of'));
    }
    if (a.force) {
      const comment = `The file or directory ${name} is set for removal to make way for a new hard link targeting ${target}`;
      return pending(comment, new Dict(), link('Created new', 'File for hard link was forcibly replaced'));
    }
    return inTheWay('File', `hard link ${name}`);
  },
});
