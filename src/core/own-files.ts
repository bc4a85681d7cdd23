import { existsSync, renameSync, statSync } from 'node:fs';
import { dirname } from 'node:path';
import { errorCode, messageOf } from './errors.js';
import { isNoRoom, whyNoRoom } from './full-disk.js';

/** A daemon looks this often for files of its own that were removed, as by `rm -rf` of its cachedir. */
export const LOSS_CHECK_MS = 1000;

/** Returns what tells the file at this path from any other, for as long as it is held open. */
export function fileIdentity(path: string): string | undefined {
  try {
    const { dev, ino } = statSync(path, { bigint: true });
    return `${dev}:${ino}`;
  } catch {
    // A file that cannot be reached is as good as gone.
    return undefined;
  }
}

/** Returns an unused name beside `path`, under which a file that cannot be used is kept for the operator. */
export function asideName(path: string): string {
  for (let time = Date.now(); ; time++) {
    const name = `${path}.aside-${new Date(time).toISOString().replace(/\D/g, '')}`;
    if (!existsSync(name)) return name;
  }
}

/** Returns the file's new path. */
export function moveAside(path: string): string {
  const aside = asideName(path);
  renameSync(path, aside);
  return aside;
}

/** Says why the system refused one of the program's own files and, where it can, what mends that. */
export function explainFileError(path: string, error: unknown): string {
  const code = errorCode(error);
  if (code === 'EISDIR') return 'it is a folder. Move that out of the way.';
  if (isNoRoom(error)) return `${whyNoRoom(error, path)}.`;
  if (code !== 'EACCES' && code !== 'EPERM') return `${messageOf(error)}.`;
  // A folder that cannot be entered hides what is in it, so the last path that can be seen is the one at fault.
  let barred = path;
  while (!existsSync(barred) && barred !== dirname(barred)) barred = dirname(barred);
  const [stats, own] = [statSync(barred), process.geteuid?.()];
  const subject = barred === path ? 'it' : barred;
  if (stats.uid !== own) {
    return `${subject} belongs to user ${stats.uid}, and this is user ${own}. Run as its owner, or run: chown ${own} ${barred}`;
  }
  const wanted = stats.isDirectory() ? 0o700 : 0o600;
  if ((stats.mode & wanted) === wanted) return `${messageOf(error)}.`;
  return `${subject} has mode ${(stats.mode & 0o777).toString(8).padStart(3, '0')}. Run: chmod u+rwX ${barred}`;
}
