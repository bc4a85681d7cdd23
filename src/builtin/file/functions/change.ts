import {
  chmodSync,
  chownSync,
  lchownSync,
  linkSync,
  readlinkSync,
  renameSync,
  statSync,
  symlinkSync,
  truncateSync,
} from 'node:fs';
import { basename, join } from 'node:path';
import { ArgumentError, CommandError } from '../../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../../plugin/function.js';
import { type Args, Param, p } from '../../../plugin/params.js';
import { fileParam, parseMode, showMode } from '../../../system/files/arguments.js';
import { isDirectory, isLink, lstatOf, permissionBits, statOf } from '../../../system/files/inspect.js';
import { followLinks, normalise, parentOf } from '../../../system/files/paths.js';
import { makeFolders, Permissions } from '../../../system/files/permissions.js';
import { accessOf, type FileAccess, replaceFile } from '../../../system/files/replace-file.js';
import {
  copyTree,
  foldersToPrune,
  moveTree,
  removeEmptyFolders,
  removeTree,
  replaceWithCopy,
  swapInLink,
  touchFile,
} from '../../../system/files/trees.js';
import { dict } from '../../../value/value.js';
import { ownerParams } from '../states/shared-params.js';

const path = fileParam.path('The path');
const { user, group } = ownerParams;
const mode = fileParam.mode('The mode');
const src = fileParam.absolutePath('The absolute path of the original');
const dst = fileParam.path('The new path');

async function setOwner(a: Args<typeof ownerParams> & { readonly path: string }, follow: boolean): Promise<null> {
  const { uid = -1, gid = -1 } = (await Permissions.of(a.user, a.group)).access();
  if (!lstatOf(a.path)) throw new CommandError(`${a.path}: File not found`);
  (follow && statOf(a.path) ? chownSync : lchownSync)(a.path, uid, gid);
  return null;
}

function ownerFunction(summary: string, follow: boolean): FunctionSpec {
  return defineFunction({ summary, params: { path, user, group }, run: (a) => setOwner(a, follow) });
}

export const changeFunctions: FunctionTable = {
  chown: ownerFunction("Set a file's owner and group.", true),
  lchown: ownerFunction('Set the owner and group of a file, or of a symbolic link itself.', false),
  chgrp: defineFunction({
    summary: "Set a file's group.",
    params: { path, group },
    run: (a) => setOwner({ ...a, user: null }, true),
  }),
  set_mode: defineFunction({
    summary: "Set a file's mode.",
    params: { path, mode: new Param('The mode', 'octal mode', parseMode) },
    run(a) {
      if (!statOf(a.path)) throw new CommandError(`${a.path}: File not found`);
      chmodSync(a.path, a.mode);
      return showMode(permissionBits(statSync(a.path)));
    },
  }),
  mkdir: defineFunction({
    summary: 'Make a folder and its missing parents.',
    params: { dir_path: path, user, group, mode },
    async run(a) {
      makeFolders(a.dir_path, await Permissions.of(a.user, a.group, a.mode));
      return true;
    },
  }),
  makedirs: defineFunction({
    summary: 'Make the folders that lead to a file.',
    params: { path: fileParam.path('The file; end it with a slash to make it a folder too'), user, group, mode },
    async run(a) {
      const folder = normalise(parentOf(a.path));
      if (isDirectory(folder)) return `Directory '${folder}' already exists`;
      makeFolders(folder, await Permissions.of(a.user, a.group, a.mode));
      return null;
    },
  }),
  makedirs_perms: defineFunction({
    summary: 'Make a folder and its missing parents, by default with mode 755.',
    params: { name: path, user, group, mode: fileParam.mode('The mode', '0755') },
    async run(a) {
      makeFolders(a.name, await Permissions.of(a.user, a.group, a.mode));
      return null;
    },
  }),
  touch: defineFunction({
    summary: 'Set the times of a file, creating it if it is missing.',
    params: {
      name: path,
      atime: fileParam.time('The time of last access'),
      mtime: fileParam.time('The time of last change'),
    },
    run(a) {
      touchFile(a.name, a.atime, a.mtime);
      return true;
    },
  }),
  truncate: defineFunction({
    summary: 'Cut or pad a file to a length.',
    params: { path, length: p.int('The length in bytes') },
    run(a) {
      truncateSync(a.path, a.length);
      return null;
    },
  }),
  remove: defineFunction({
    summary: 'Remove a file, a link or a whole folder, and tell whether there was one.',
    params: {
      path: fileParam.absolutePath('The absolute path'),
      force: p.bool('Makes no difference on Unix').default(false),
    },
    run: (a) => removeTree(a.path),
  }),
  rmdir: defineFunction({
    summary: 'Remove a folder if it is empty.',
    params: {
      path: fileParam.absolutePath('The absolute path'),
      recurse: p.bool('First remove the empty folders below it').default(false),
      verbose: p.bool('List what was and was not removed').default(false),
      older_than: p.int('Only folders unchanged for this many days').optional(),
    },
    run(a) {
      if (!isDirectory(a.path)) throw new ArgumentError(`A valid directory was not specified: ${a.path}`);
      const { deleted, errors } = removeEmptyFolders(foldersToPrune(a.path, a.recurse, a.older_than));
      const result = errors.length === 0 && (a.recurse || deleted.length > 0);
      return a.verbose ? dict({ deleted, errors, result }) : result;
    },
  }),
  link: defineFunction({
    summary: 'Give a file another name: a hard link.',
    params: { src, path: dst },
    run(a) {
      linkSync(a.src, a.path);
      return true;
    },
  }),
  symlink: defineFunction({
    summary: 'Make a symbolic link.',
    params: {
      src: p.str('What it leads to'),
      path: fileParam.path('The absolute path of the link'),
      force: p.bool('Replace a file or link that is in the way').default(false),
      atomic: p.bool('The same as force, which is always atomic').default(false),
      follow_symlinks: p.bool('Makes no difference: a link that leads nowhere is in the way too').default(true),
    },
    run(a) {
      if (!a.path.startsWith('/')) throw new ArgumentError(`Link path must be absolute: ${a.path}`);
      if (isLink(a.path) && normalise(readlinkSync(a.path)) === normalise(a.src)) return true;
      if (lstatOf(a.path) && !a.force && !a.atomic) {
        throw new CommandError(
          `${isLink(a.path) ? 'Found existing symlink' : 'Existing path is not a symlink'}: ${a.path}`,
        );
      }
      swapInLink(a.path, (link) => symlinkSync(a.src, link));
      return true;
    },
  }),
  rename: defineFunction({
    summary: 'Rename a file or folder within one file system.',
    params: { src, dst },
    run(a) {
      renameSync(a.src, a.dst);
      return true;
    },
  }),
  move: defineFunction({
    summary: 'Move a file or folder, to a new name or into a folder.',
    params: {
      src,
      dst: fileParam.absolutePath('The absolute path to move it to'),
      disallow_copy_and_unlink: p.bool('Fail rather than copy between file systems').default(false),
    },
    async run(a) {
      if (a.disallow_copy_and_unlink) {
        renameSync(a.src, a.dst);
        return true;
      }
      const inside = isDirectory(a.dst) ? join(a.dst, basename(a.src)) : undefined;
      if (inside && lstatOf(inside)) throw new CommandError(`Destination path '${inside}' already exists`);
      await moveTree(a.src, inside ?? a.dst);
      return dict({ result: true, comment: `'${a.src}' moved to '${a.dst}'` });
    },
  }),
  copy: defineFunction({
    summary: 'Copy a file or folder, with its owner and mode.',
    params: {
      src,
      dst,
      recurse: p.bool('Allow a folder to be copied').default(false),
      remove_existing: p.bool('Remove the destination folder first').default(false),
    },
    async run(a) {
      const stats = statOf(a.src);
      if (!stats) throw new CommandError(`No such file or directory '${a.src}'`);
      if ((stats.isDirectory() || isDirectory(a.dst)) && !a.recurse) {
        throw new ArgumentError('Cannot copy overwriting a directory without recurse flag set to true!');
      }
      const access: FileAccess = process.geteuid?.() === 0 ? accessOf(stats) : { mode: permissionBits(stats) };
      if (!stats.isDirectory()) {
        const target = isDirectory(a.dst) ? join(a.dst, basename(a.src)) : a.dst;
        await replaceFile(followLinks(target), { path: a.src }, access);
        return true;
      }
      makeFolders(parentOf(normalise(a.dst)));
      const copy = a.remove_existing || !lstatOf(a.dst) ? replaceWithCopy : copyTree;
      await copy(a.src, a.dst, { followSymlinks: true });
      chownSync(a.dst, access.uid ?? -1, access.gid ?? -1);
      chmodSync(a.dst, permissionBits(stats));
      return true;
    },
  }),
};
