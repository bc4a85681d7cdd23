import { mkdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { dirname } from 'node:path';
import { SaltError } from '../../core/errors.js';

/** Writes this process's ID, unless the file names a daemon that still runs. Gives the function that removes it. */
export function claimPidFile(path: string, daemon: string): () => void {
  const holder = readIfPossible(path)?.trim() ?? '';
  // After a crash the number may belong to something else, so the command line is checked too.
  if (
    /^\d+$/.test(holder) &&
    Number(holder) !== process.pid &&
    readIfPossible(`/proc/${holder}/cmdline`)?.includes(daemon)
  ) {
    throw new SaltError(`An instance is already running as process ${holder}, according to ${path}.`);
  }
  mkdirSync(dirname(path), { recursive: true });
  // Made afresh, so that a link left in its place is not followed.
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
