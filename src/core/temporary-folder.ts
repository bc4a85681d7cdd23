import { mkdir, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { temporaryFolderIn } from './temporary-files.js';

/** `use` gets a new folder that only this user can read, and that is removed afterwards. */
export async function withTemporaryFolder<T>(
  purpose: string,
  use: (folder: string) => Promise<T>,
  parent: string = tmpdir(),
): Promise<T> {
  const folder = temporaryFolderIn(parent, purpose);
  await mkdir(folder, 0o700);
  try {
    return await use(folder);
  } finally {
    await rm(folder, { recursive: true, force: true });
  }
}
