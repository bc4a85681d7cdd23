import { accessSync, constants, existsSync, readFileSync, realpathSync, statfsSync } from 'node:fs';
import { dirname, resolve } from 'node:path';

type SystemError = NodeJS.ErrnoException & { readonly dest?: string; readonly address?: string };

const LEAD = 'Cannot change ';

/** Whether a write failed because its file system is full or read-only, or the user is over quota. */
export function isNoRoom(error: unknown): error is SystemError {
  // The kernel also says ENOSPC when it has no more watches to give.
  if (!(error instanceof Error && 'syscall' in error) || error.syscall === 'watch') return false;
  return ['ENOSPC', 'EDQUOT', 'EROFS'].includes(trueCode(error as SystemError));
}

/**
 * Returns the error, for throwing again. If it is for want of room, its message now names `path`, the file system and
 * the cause. The system's error for a write to an open file names none of them, and others name a temporary file.
 */
export function locateNoRoom<T>(error: T, path: string): T {
  if (isNoRoom(error)) error.message = describeNoRoom(error, path);
  return error;
}

/** Names the path, its file system and the cause, unless `locateNoRoom` has done so or the path is unknown. */
export function describeNoRoom(error: SystemError, path = error.dest ?? error.path ?? error.address): string {
  if (path === undefined || error.message.startsWith(LEAD)) return error.message;
  return `${LEAD}${path}: ${whyNoRoom(error, path)}`;
}

/** Such as "the file system at /var is full (ENOSPC)". */
export function whyNoRoom(error: SystemError, path: string): string {
  const code = trueCode(error);
  return `${causeAt(path, code)} (${code})`;
}

/** Node's recursive `mkdir` gives ENOENT when it could not make a folder for want of room. */
function trueCode({ code = '', syscall, path }: SystemError): string {
  if (code !== 'ENOENT' || syscall !== 'mkdir' || !path) return code;
  try {
    const parent = nearestExisting(path);
    accessSync(parent, constants.W_OK);
    const { blocks, bavail, files, ffree } = statfsSync(parent);
    return (blocks > 0 && bavail === 0) || (files > 0 && ffree === 0) ? 'ENOSPC' : code;
  } catch (error) {
    return (error as SystemError).code === 'EROFS' ? 'EROFS' : code;
  }
}

function causeAt(path: string, code: string): string {
  let [fileSystem, lack] = ['its file system', 'is full'];
  try {
    const mountPoint = mountPointOf(path);
    const { files, ffree } = statfsSync(mountPoint);
    fileSystem = `the file system at ${mountPoint}`;
    if (files > 0 && ffree === 0) lack = 'has no free inodes';
  } catch {
    // The cause is still worth giving without the name.
  }
  if (code === 'EDQUOT') return `the user's quota on ${fileSystem} is used up`;
  return `${fileSystem} ${code === 'EROFS' ? 'is read-only' : lack}`;
}

function nearestExisting(path: string): string {
  const whole = resolve(path);
  return existsSync(whole) || whole === dirname(whole) ? whole : nearestExisting(dirname(whole));
}

function mountPointOf(path: string): string {
  let found = realpathSync.native(nearestExisting(path));
  const mounted = new Set(readFileSync('/proc/self/mounts', 'utf8').split('\n').map(mountPointIn));
  while (!mounted.has(found) && found !== dirname(found)) found = dirname(found);
  return found;
}

/** The kernel writes a space in a path, and a few other characters, as octal escapes. */
function mountPointIn(line: string): string | undefined {
  return line.split(' ')[1]?.replace(/\\([0-7]{3})/g, (_, octal) => String.fromCharCode(Number.parseInt(octal, 8)));
}
