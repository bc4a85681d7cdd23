import { fstatSync, ftruncateSync, statfsSync, writeSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { locateNoRoom } from '../../core/full-disk.js';

const CHUNK_BYTES = 1024 * 1024;

/**
 * Gets the disk's blocks for the bytes from `start` to `end` of an open file, or throws and leaves the file as it was.
 * Node has no `fallocate`, so the old bytes are written again, as they may be holes or shared with a snapshot, and the
 * file is extended with newlines.
 */
export async function secureRoom(file: FileHandle, path: string, start: number, end: number): Promise<void> {
  const stats = await file.stat();
  // A file in /proc or /sys takes no room, and acts on whatever is written to it.
  if (!stats.isFile() || statfsSync(path).blocks === 0) return;
  const buffer = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, Math.max(0, end - start)));
  try {
    for (let at = start; at < end; at += buffer.length) {
      const chunk = buffer.subarray(0, end - at).fill('\n');
      if (at < stats.size) await file.read(chunk, 0, chunk.length, at);
      await writeAt(file, chunk, at);
    }
    // NFS and others report a lack of room only now.
    await file.datasync();
  } catch (error) {
    if (end > stats.size) await file.truncate(stats.size);
    await file.utimes(stats.atimeMs / 1000, stats.mtimeMs / 1000).catch(() => {});
    throw locateNoRoom(error, path);
  }
}

export async function writeAt(file: FileHandle, bytes: Uint8Array, offset: number): Promise<void> {
  for (let done = 0; done < bytes.length; ) {
    done += (await file.write(bytes, done, bytes.length - done, offset + done)).bytesWritten;
  }
}

/** Adds all of the bytes to a file that is open for appending, or none. */
export function appendWhole(descriptor: number, path: string, bytes: Uint8Array): void {
  const { size } = fstatSync(descriptor);
  let done = 0;
  try {
    while (done < bytes.length) done += writeSync(descriptor, bytes, done);
  } catch (error) {
    // What another program has added meanwhile must stay.
    if (done > 0 && fstatSync(descriptor).size === size + done) ftruncateSync(descriptor, size);
    throw locateNoRoom(error, path);
  }
}
