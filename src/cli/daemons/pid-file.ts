import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { SaltError } from '../../core/errors.js';
import { commandLineOf } from '../../core/live-process.js';

/** Writes this process's ID, unless the file names a daemon that still runs. Returns the function that removes it. */
export function claimPidFile(path: string, daemon: string): () => void {
  const holder = Number(readIfPossible(path));
  // The file holds only a number, which after a crash may belong to something else, so the command line decides.
  if (holder !== process.pid && commandLineOf(holder).includes(daemon)) {
    throw new SaltError(`An instance is already running as process ${holder}, according to ${path}.`);
  }
  mkdirSync(dirname(path), { recursive: true });
  // The file is made afresh, so that a link left in its place is not followed.
  rmSync(path, { force: true });
  writeFileSync(path, String(process.pid), { flag: 'wx', mode: 0o644 });
  return () => {
    try {
      if (readIfPossible(path) === String(process.pid)) rmSync(path);
    } catch {
      // After changing user we may no longer be allowed to. The next start sees that the file is stale.
    }
  };
}

function readIfPossible(path: string): string | undefined {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return undefined;
  }
}
