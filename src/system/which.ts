import { accessSync, constants, statSync } from 'node:fs';
import { resolve } from 'node:path';

/** These folders are searched after the PATH, which is often bare in a service. */
const USUAL_FOLDERS = ['/usr/local/sbin', '/usr/local/bin', '/usr/sbin', '/usr/bin', '/sbin', '/bin'];

export function isExecutable(path: string): boolean {
  try {
    if (!statSync(path, { throwIfNoEntry: false })?.isFile()) return false;
    accessSync(path, constants.X_OK);
    return true;
  } catch {
    return false;
  }
}

/** The full path of a program. A name with a slash is only checked. */
export function which(program: string, searchPath: string = process.env.PATH ?? ''): string | undefined {
  if (program.includes('/')) return isExecutable(program) ? program : undefined;
  const folders = [...searchPath.split(':').filter(Boolean), ...USUAL_FOLDERS];
  return folders.map((folder) => resolve(folder, program)).find(isExecutable);
}
