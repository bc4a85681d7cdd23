import { lstat, mkdir, readdir, rm } from 'node:fs/promises';
import { join, relative, sep } from 'node:path';
import { confine } from '../../../core/confine.js';
import { errorCode, RefusedError } from '../../../core/errors.js';
import type { Value } from '../../../value/value.js';

/** Pushed files can hold secrets, so other users cannot reach them. */
export const FOLDER_MODE = 0o750;
const MOST_COMPONENTS = 100;

/** Where one minion's pushed file goes. */
export interface UploadDestination {
  /** The folder `<cachedir>/minions/<id>/files`. */
  readonly root: string;
  readonly path: string;
  /** The folder beside `root` in which the file grows until it is whole. */
  readonly incoming: string;
}

/** `components` is the path as the minion split it. */
export function destinationOf(cachedir: string, id: string, components: Value): UploadDestination {
  const home = join(cachedir, 'minions', id);
  const root = join(home, 'files');
  const named = Array.isArray(components) && components.every((part) => typeof part === 'string');
  const joined = named ? components.join(sep) : '';
  const parts = joined.split(sep);
  const path = parts.includes('..') || parts.length > MOST_COMPONENTS ? undefined : confine(root, joined);
  if (path === undefined || path === confine(root, '')) {
    throw new RefusedError("the path does not name a file inside the minion's own folder");
  }
  return { root, path, incoming: join(home, 'incoming') };
}

/** Makes the folders above the file. None may be a link, which could lead out of the minion's folder. */
export async function makeParents({ root, path }: UploadDestination): Promise<void> {
  await mkdir(root, { recursive: true, mode: FOLDER_MODE });
  let folder = root;
  for (const name of relative(root, path).split(sep).slice(0, -1)) {
    folder = join(folder, name);
    await mkdir(folder, FOLDER_MODE).catch((error: unknown) => {
      if (errorCode(error) !== 'EEXIST') throw error;
    });
    if (!(await lstat(folder)).isDirectory()) {
      throw new RefusedError(`'${relative(root, folder)}' exists on the master and is not a folder`);
    }
  }
}

/** Removes the partial files of uploads that a crash cut short. */
export async function sweepIncoming(cachedir: string): Promise<void> {
  const minions = join(cachedir, 'minions');
  for (const entry of await readdir(minions, { withFileTypes: true }).catch(() => [])) {
    if (entry.isDirectory()) await rm(join(minions, entry.name, 'incoming'), { recursive: true, force: true });
  }
}
