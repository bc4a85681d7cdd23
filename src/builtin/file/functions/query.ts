import { accessSync, constants, readFileSync, readlinkSync, type Stats, statfsSync } from 'node:fs';
import { resolve } from 'node:path';
import { expandGlob } from '../../../config/expand-glob.js';
import type { Awaitable } from '../../../core/awaitable.js';
import { isWithin } from '../../../core/confine.js';
import { ArgumentError, CommandError } from '../../../core/errors.js';
import { textOrBytes } from '../../../core/text.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { runTool } from '../../../system/command/tool.js';
import { type Account, fileParam, showMode } from '../../../system/files/arguments.js';
import { hashOf } from '../../../system/files/content.js';
import {
  isDirectory,
  isFile,
  isLink,
  lstatOf,
  namesIn,
  pathsBelow,
  permissionBits,
  statOf,
} from '../../../system/files/inspect.js';
import { followLinks, joinParts, lastPartOf, normalise, parentOf } from '../../../system/files/paths.js';
import { groupId, groupName, userId, userName } from '../../../system/files/permissions.js';
import { compare } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { dict, Float, type Value } from '../../../value/value.js';
import { activeMounts } from '../../mount/active.js';
import { findFiles, findParams, kindLetter, kindName } from '../operations/find.js';
import { readLimited } from '../operations/search.js';

const path = fileParam.path('The path');
const absolutePath = fileParam.absolutePath('The absolute path');
const follow_symlinks = p.bool('Describe what a symbolic link leads to').default(true);

const ACCESS_MODES = { f: constants.F_OK, r: constants.R_OK, w: constants.W_OK, x: constants.X_OK };

const MOUNT_FLAGS: ReadonlyMap<string, number> = new Map(
  Object.entries({ ro: 1, nosuid: 2, nodev: 4, noexec: 8, sync: 16, noatime: 1024, nodiratime: 2048, relatime: 4096 }),
);

function ofText(summary: string, run: (path: string) => Value): FunctionSpec {
  return defineFunction({ summary, params: { path: p.str('The path') }, run: (a) => run(a.path) });
}

function ofPath(summary: string, run: (path: string) => Value): FunctionSpec {
  return defineFunction({ summary, params: { path }, run: (a) => run(a.path) });
}

function ofStats(summary: string, run: (stats: Stats) => Awaitable<Value>): FunctionSpec {
  return defineFunction({
    summary,
    params: { path, follow_symlinks },
    run: (a) => run(found(a.path, a.follow_symlinks)),
  });
}

function isKind(what: string, letter: string): FunctionSpec {
  return defineFunction({
    summary: `Tell whether a path is ${what}.`,
    params: { name: path },
    run({ name }) {
      const stats = statOf(name);
      return stats !== undefined && kindLetter(stats) === letter;
    },
  });
}

/** A link that leads nowhere is described itself. */
function found(path: string, followSymlinks: boolean): Stats {
  const stats = statOf(path, followSymlinks) ?? lstatOf(path);
  if (!stats) throw new CommandError(`Path not found: ${path}`);
  return stats;
}

/** The `ST_` flags of the mount that holds a path. The deepest mount on the way to it counts. */
function mountFlags(path: string): number {
  const mount = activeMounts()
    .sort((a, b) => a.name.length - b.name.length)
    .findLast(({ name }) => isWithin(name, path));
  const options = mount ? [...mount.opts, ...mount.superopts] : [];
  return options.reduce((all, name) => all | (MOUNT_FLAGS.get(name) ?? 0), 0);
}

function seconds(milliseconds: number): Float {
  return new Float(milliseconds / 1000);
}

async function idOf(account: Account | null, find: typeof userId): Promise<Value> {
  return (account === null ? undefined : await find(account)) ?? '';
}

export const queryFunctions: FunctionTable = {
  basename: ofText('Give the last part of a path.', lastPartOf),
  dirname: ofText('Give all but the last part of a path.', parentOf),
  normpath: ofText("Remove a path's needless slashes and dots.", normalise),
  pardir: defineFunction({ summary: 'Give the name of the parent folder: two dots.', params: {}, run: () => '..' }),
  join: defineFunction({
    summary: 'Join the parts of a path.',
    params: { args: p.rest('The parts; an absolute one discards those before it') },
    run: (a) => joinParts(a.args.map(str)),
  }),
  file_exists: ofPath('Tell whether a path is, or leads to, a regular file.', isFile),
  directory_exists: ofPath('Tell whether a path is, or leads to, a folder.', isDirectory),
  path_exists_glob: ofPath('Tell whether anything matches a glob.', (glob) => expandGlob(glob).length > 0),
  is_hardlink: ofPath('Tell whether a file has more than one name.', (name) => (lstatOf(name)?.nlink ?? 0) > 1),
  is_link: defineFunction({
    summary: 'Tell whether a path is a symbolic link.',
    params: { path, nostat: p.ignored('What a link leads to is never touched.', false) },
    run: (a) => isLink(a.path),
  }),
  is_blkdev: isKind('a block device', 'b'),
  is_chrdev: isKind('a character device', 'c'),
  is_fifo: isKind('a named pipe', 'p'),
  get_user: ofStats("Give the name of a file's owner.", (stats) => userName(stats.uid)),
  get_group: ofStats("Give the name of a file's group.", (stats) => groupName(stats.gid)),
  get_uid: ofStats("Give the number of a file's owner.", (stats) => stats.uid),
  get_gid: ofStats("Give the number of a file's group.", (stats) => stats.gid),
  get_mode: ofStats("Give a file's mode, in octal.", (stats) => showMode(permissionBits(stats))),
  uid_to_user: defineFunction({
    summary: "Give a user's name, or the number if it has none.",
    params: { uid: p.int('The number') },
    run: (a) => userName(a.uid),
  }),
  gid_to_group: defineFunction({
    summary: "Give a group's name, or the number if it has none.",
    params: { gid: p.str('The number') },
    async run(a) {
      const gid = await groupId(a.gid);
      return gid === undefined ? '' : groupName(gid);
    },
  }),
  user_to_uid: defineFunction({
    summary: "Give a user's number, or '' if there is no such user.",
    params: { user: fileParam.account('The name; by default, the user that the minion runs as') },
    run: (a) => idOf(a.user ?? process.geteuid?.() ?? null, userId),
  }),
  group_to_gid: defineFunction({
    summary: "Give a group's number, or '' if there is no such group.",
    params: { group: fileParam.account('The name') },
    run: (a) => idOf(a.group, groupId),
  }),
  stats: defineFunction({
    summary: "Give a file's type, size, owner, mode and times.",
    params: { path, hash_type: fileParam.text('Also give this kind of checksum'), follow_symlinks },
    examples: ["salt '*' file.stats /etc/passwd"],
    async run(a) {
      const stats = found(a.path, a.follow_symlinks);
      return dict({
        inode: stats.ino,
        uid: stats.uid,
        gid: stats.gid,
        group: await groupName(stats.gid),
        user: await userName(stats.uid),
        atime: seconds(stats.atimeMs),
        mtime: seconds(stats.mtimeMs),
        ctime: seconds(stats.ctimeMs),
        size: stats.size,
        mode: showMode(permissionBits(stats)),
        sum: a.hash_type === null ? undefined : hashOf(a, a.hash_type),
        type: kindName(stats),
        target: a.follow_symlinks ? followLinks(resolve(a.path)) : resolve(a.path),
      });
    },
  }),
  lstat: defineFunction({
    summary: 'Give what the lstat system call says of a path, or nothing if it does not exist.',
    params: { path: absolutePath },
    run(a) {
      const stats = lstatOf(a.path);
      if (!stats) return dict();
      return dict({
        st_atime: seconds(stats.atimeMs),
        st_ctime: seconds(stats.ctimeMs),
        st_gid: stats.gid,
        st_mode: stats.mode,
        st_mtime: seconds(stats.mtimeMs),
        st_nlink: stats.nlink,
        st_size: stats.size,
        st_uid: stats.uid,
      });
    },
  }),
  statvfs: defineFunction({
    summary: 'Give the size and free space, in blocks and inodes, of the file system that holds a path.',
    params: { path: absolutePath },
    async run(a, ctx) {
      const { bavail, bfree, blocks, bsize, ffree, files } = statfsSync(a.path);
      const space = { f_bavail: bavail, f_bfree: bfree, f_blocks: blocks, f_bsize: bsize };
      // Node's `statfs` leaves out the last three.
      const [f_frsize, f_namemax] = (await runTool(ctx, ['stat', '-fc', '%S %l', a.path])).split(' ').map(Number);
      const inodes = { f_favail: ffree, f_ffree: ffree, f_files: files };
      return dict({ ...space, ...inodes, f_flag: mountFlags(followLinks(a.path)), f_frsize, f_namemax });
    },
  }),
  access: defineFunction({
    summary: 'Tell whether the minion may use a path.',
    params: { path: absolutePath, mode: p.oneOf('To find it, read it, write it or run it', ['f', 'r', 'w', 'x']) },
    run(a) {
      try {
        accessSync(a.path, ACCESS_MODES[a.mode]);
        return true;
      } catch {
        return false;
      }
    },
  }),
  read: defineFunction({
    summary: "Give a file's content.",
    params: { path, binary: p.bool('Give bytes instead of text').default(false) },
    run: (a) => (a.binary ? readFileSync(a.path) : readText(a.path)),
  }),
  readlink: defineFunction({
    summary: 'Give what a symbolic link leads to.',
    params: {
      path: fileParam.path('The absolute path'),
      canonicalize: p.bool('Follow every link on the way').default(false),
    },
    run(a) {
      if (!a.path.startsWith('/')) throw new ArgumentError(`Path to link must be absolute: ${a.path}`);
      if (!isLink(a.path)) throw new ArgumentError(`A valid link was not specified: ${a.path}`);
      return a.canonicalize ? followLinks(a.path) : readlinkSync(a.path);
    },
  }),
  readdir: defineFunction({
    summary: 'List the names in a folder, with . and .. first.',
    params: { path: absolutePath },
    run(a) {
      if (!isDirectory(a.path)) throw new ArgumentError(`A valid directory was not specified: ${a.path}`);
      return ['.', '..', ...namesIn(a.path)];
    },
  }),
  diskusage: ofPath('Add up the sizes of the files at or below a path, in bytes.', (root) => {
    const files = [root, ...pathsBelow(root)].map((name) => statOf(name));
    const sizes = new Map(files.map((stats) => [`${stats?.dev}:${stats?.ino}`, stats?.isFile() ? stats.size : 0]));
    return [...sizes.values()].reduce((sum, size) => sum + size, 0);
  }),
  find: defineFunction({
    summary: 'List the files that meet every criterion.',
    params: {
      path: fileParam.path('Where to look; it may be a glob'),
      args: p.rest("'delete' removes the regular files found"),
      ...findParams,
    },
    examples: ["salt '*' file.find /var/log name='*.gz' mtime=30d size=+10m"],
    async run(a) {
      const results = await findFiles(a.path, a.args.includes('delete') ? { ...a, delete: 'f' } : a);
      return results.sort(compare);
    },
  }),
};

function readText(path: string): string {
  const text = textOrBytes(readLimited(path));
  if (typeof text !== 'string') throw new CommandError(`${path} is not UTF-8 text. Pass binary=True for its bytes.`);
  return text;
}
