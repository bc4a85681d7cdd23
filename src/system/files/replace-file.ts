import { constants, readFileSync, type Stats } from 'node:fs';
import { type FileHandle, open } from 'node:fs/promises';
import { replaceAtomic } from '../../core/atomic-write.js';
import { CommandError, errorCode } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { runProgram } from '../../core/process.js';
import { type Content, chunksOf, sizeOf } from './content.js';
import { secureRoom } from './in-place.js';
import { isFile, lstatOf, permissionBits } from './inspect.js';

/** What is left out stays as it is, or for a new file is what the process would give it. */
export interface FileAccess {
  readonly uid?: number;
  readonly gid?: number;
  readonly mode?: number;
}

/**
 * Why a file that can be written may still not be replaceable: it is a mount point, as /etc/hosts is in a container;
 * it is in /proc or /sys; its folder is closed to us; or it belongs to someone that we cannot give a new file to.
 */
const NOT_REPLACEABLE: ReadonlySet<string | undefined> = new Set(['EBUSY', 'ENOENT', 'EACCES', 'EPERM', 'EROFS']);

/** Each write is a trip to the thread pool, and `writeFile` makes none larger than this. */
const WRITE_BYTES = 512 * 1024;
const COPY_PROGRAM = '/bin/cp';
const SELINUX_ENFORCE = '/sys/fs/selinux/enforce';

export function accessOf(stats: Stats): Required<FileAccess> {
  return { uid: stats.uid, gid: stats.gid, mode: permissionBits(stats) };
}

export function defaultFileMode(): number {
  return 0o666 & ~process.umask();
}

/**
 * Replaces the content of `path` in one step, keeping its owner and mode. Nobody else can read the content before it has
 * both. A symbolic link at `path` is replaced, not followed.
 */
export async function replaceFile(path: string, content: Content, access: FileAccess = {}): Promise<void> {
  const found = lstatOf(path);
  const old = found && !found.isSymbolicLink() ? found : undefined;
  if (old && !old.isFile()) return overwriteFile(path, content, access);
  const mode = access.mode ?? (old ? permissionBits(old) : defaultFileMode());
  const owner = { uid: access.uid ?? old?.uid ?? -1, gid: access.gid ?? old?.gid ?? -1 };
  // An ACL is part of who has access, so it goes when the owner or mode is set anew.
  const keepsAccess = old && mode === permissionBits(old) && owner.uid === old.uid && owner.gid === old.gid;
  const finish = keepsAccess ? (file: FileHandle) => carryAttributes(path, old, file) : undefined;
  try {
    await replaceAtomic(path, (file) => fill(file, content), { mode, owner, finish });
  } catch (error) {
    if (!old || !NOT_REPLACEABLE.has(errorCode(error))) throw error;
    return overwriteFile(path, content, access);
  }
  await restoreSecurityLabel(path);
}

/**
 * Copies the ACL and extended attributes. Node has no call for them, so GNU cp does it where there is one. It is given
 * descriptors, as the folder's owner could put a link under either name.
 */
async function carryAttributes(path: string, old: Stats, file: FileHandle): Promise<void> {
  const source = await open(path, constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK).catch(
    () => undefined,
  );
  try {
    const stats = await source?.stat();
    if (!source || stats?.ino !== old.ino || stats.dev !== old.dev || !isFile(COPY_PROGRAM)) return;
    const descriptors = [source, file].map(({ fd }) => `/proc/${process.pid}/fd/${fd}`);
    const { size } = await file.stat();
    await runProgram([COPY_PROGRAM, '--attributes-only', '--preserve=mode,xattr', '--', ...descriptors]);
    if ((await file.stat()).size !== size) throw new CommandError(`${COPY_PROGRAM} damaged the new content of ${path}`);
  } finally {
    await source?.close();
  }
}

/** Writes into a file that must keep its inode, once there is room. A reader may see it half written. */
export async function overwriteFile(
  path: string,
  content: Content,
  { uid, gid, mode }: FileAccess = {},
): Promise<void> {
  const file = await open(path, 'r+');
  try {
    const stats = await file.stat();
    // Fails now, before anything is lost, if the new content cannot be read.
    const [_] = chunksOf(content);
    await secureRoom(file, path, 0, sizeOf(content));
    if ((uid ?? stats.uid) !== stats.uid || (gid ?? stats.gid) !== stats.gid) await file.chown(uid ?? -1, gid ?? -1);
    if (mode !== undefined && mode !== permissionBits(await file.stat())) await file.chmod(mode);
    const length = await fill(file, content);
    if (stats.isFile() && (await file.stat()).size > length) await file.truncate(length);
  } catch (error) {
    throw locateNoRoom(error, path);
  } finally {
    await file.close();
  }
}

/** Returns the number of bytes written. */
export async function fill(file: FileHandle, content: Content): Promise<number> {
  let length = 0;
  for (const chunk of chunksOf(content, WRITE_BYTES)) {
    await file.writeFile(chunk);
    length += chunk.length;
  }
  return length;
}

/** A new file takes its folder's SELinux label, which may not be the one that the policy has for its name. */
async function restoreSecurityLabel(path: string): Promise<void> {
  if (isFile(SELINUX_ENFORCE) && readFileSync(SELINUX_ENFORCE, 'utf8').trim() === '1' && isFile('/sbin/restorecon')) {
    await runProgram(['/sbin/restorecon', '--', path]);
  }
}
