import { type FileHandle, open, rename, rm } from 'node:fs/promises';
import { dirname } from 'node:path';
import { locateNoRoom } from './full-disk.js';
import { removeAbandoned, temporaryIn } from './temporary-files.js';

export interface AtomicWriteOptions {
  readonly mode: number;
  readonly owner?: { readonly uid: number; readonly gid: number };
  /** Whether to flush the folder too, so that the new name itself survives a power cut. */
  readonly durable?: boolean;
  /** The file is checked whenever it is used and can be made again, so it need not be flushed to disk. */
  readonly disposable?: boolean;
  /** Runs when the new file has its content, owner and mode, and before it takes the old one's place. */
  readonly finish?: ((file: FileHandle) => Promise<void>) | undefined;
}

/** Replaces `path` in one step: a reader, or a crash, sees the whole old content or the whole new. */
export async function writeAtomic(path: string, data: string | Uint8Array, options: AtomicWriteOptions): Promise<void> {
  await replaceAtomic(path, (file) => file.writeFile(data), options);
}

/** Replaces `path` with content that `fill` streams in or checks. If `fill` throws, `path` is untouched. */
export async function replaceAtomic(
  path: string,
  fill: (file: FileHandle, temporaryPath: string) => Promise<unknown>,
  { mode, owner, durable, disposable, finish }: AtomicWriteOptions,
): Promise<void> {
  const temporaryPath = temporaryBeside(path);
  const file = await open(temporaryPath, 'wx', 0o600).catch((error: unknown) => {
    throw locateNoRoom(error, path);
  });
  try {
    try {
      await fill(file, temporaryPath);
      // The owner goes first because changing it clears the set-ID bits.
      if (owner) await file.chown(owner.uid, owner.gid);
      await file.chmod(mode);
      await finish?.(file);
      if (!disposable) await file.datasync();
    } finally {
      await file.close();
    }
    await rename(temporaryPath, path);
  } catch (error) {
    // The first failure is the one to report. A file that stays is removed once this process has ended.
    await rm(temporaryPath, { force: true }).catch(() => {});
    throw locateNoRoom(error, path);
  }
  if (durable) await syncFolder(dirname(path));
}

/** An unused name from which something can be renamed to `path`. Abandoned ones in that folder are removed first. */
export function temporaryBeside(path: string): string {
  removeAbandoned(dirname(path));
  return temporaryIn(dirname(path));
}

export async function syncFolder(path: string): Promise<void> {
  const folder = await open(path, 'r');
  try {
    await folder.sync();
  } finally {
    await folder.close();
  }
}
