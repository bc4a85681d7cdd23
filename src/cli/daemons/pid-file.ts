import { mkdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { commandLineOf, userOf } from '../../core/live-process.js';
import type { Logger } from '../../core/logger.js';

/** Writes this process's ID, unless the file names a daemon that still runs. Returns the function that removes it. */
export function claimPidFile(opts: Opts, log: Logger, daemon: string): () => void {
  const path = opts.get('pidfile');
  const holder = Number(readIfPossible(path));
  // The file holds only a number, which after a crash may belong to something else, so the command line decides.
  if (holder !== process.pid && commandLineOf(holder).includes(daemon) && mayRunDaemon(userOf(holder), opts)) {
    throw new SaltError(`An instance is already running as process ${holder}, according to ${path}.`);
  }
  try {
    write(path);
  } catch (error) {
    if (!isNoRoom(error)) throw error;
    log.warn(`There is no pid file. ${messageOf(locateNoRoom(error, path))}`);
  }
  return () => {
    try {
      if (readIfPossible(path) === String(process.pid)) rmSync(path);
    } catch {
      // After changing user we may no longer be allowed to. The next start sees that the file is stale.
    }
  };
}

function write(path: string): void {
  mkdirSync(dirname(path), { recursive: true });
  // The file is made afresh, so that a link left in its place is not followed.
  rmSync(path, { force: true });
  try {
    writeFileSync(path, String(process.pid), { flag: 'wx', mode: 0o644 });
  } catch (error) {
    if (isNoRoom(error)) rmSync(path, { force: true });
    throw error;
  }
}

/** Anyone can give a process a daemon's name. The daemon's own user is the owner of its keys. */
function mayRunDaemon(uid: number | undefined, opts: Opts): boolean {
  return (
    uid === 0 || uid === process.getuid?.() || uid === statSync(opts.get('pki_dir'), { throwIfNoEntry: false })?.uid
  );
}

function readIfPossible(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}
