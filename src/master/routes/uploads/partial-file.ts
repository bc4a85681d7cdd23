import { createHash, randomBytes } from 'node:crypto';
import { constants, createReadStream } from 'node:fs';
import { type FileHandle, mkdir, open, rename, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { syncFolder } from '../../../core/atomic-write.js';
import { writeAt } from '../../../system/files/in-place.js';
import { FOLDER_MODE, makeParents, type UploadDestination } from './destination.js';

const FILE_MODE = 0o644;

/** A pushed file on its way in. It holds no descriptor between chunks, and replaces the old copy only when whole. */
export class PartialFile {
  readonly #hash = createHash('sha256');
  #hashed = 0;
  #length = 0;

  private constructor(
    private readonly destination: UploadDestination,
    private readonly path: string,
  ) {}

  static async create(destination: UploadDestination): Promise<PartialFile> {
    await mkdir(destination.incoming, { recursive: true, mode: FOLDER_MODE });
    const path = join(destination.incoming, randomBytes(12).toString('hex'));
    await (await open(path, 'wx', FILE_MODE)).close();
    return new PartialFile(destination, path);
  }

  /** The end of the furthest chunk. */
  get length(): number {
    return this.#length;
  }

  async write(offset: number, data: Uint8Array): Promise<void> {
    await withFile(this.path, (file) => writeAt(file, data, offset));
    this.#length = Math.max(this.#length, offset + data.length);
  }

  /** Writes a chunk of a file that `digest` will check. What the hash already covers is never written again. */
  async writeHashed(offset: number, data: Uint8Array): Promise<void> {
    const start = Math.max(offset, this.#hashed);
    const fresh = data.subarray(start - offset);
    if (fresh.length === 0) return;
    const written = this.write(start, fresh);
    if (start === this.#hashed) {
      this.#hash.update(fresh);
      this.#hashed += fresh.length;
    }
    await written;
  }

  /** Returns the SHA-256 of the content. Only what arrived out of order is read back. */
  async digest(): Promise<string> {
    if (this.#hashed < this.#length) {
      for await (const chunk of createReadStream(this.path, { start: this.#hashed })) this.#hash.update(chunk);
    }
    return this.#hash.digest('hex');
  }

  /** Puts the first `length` bytes in place, durably, since the minion may now delete its own copy. */
  async commit(length: number): Promise<void> {
    await withFile(this.path, async (file) => {
      if (length < this.#length) await file.truncate(length);
      await file.datasync();
    });
    await makeParents(this.destination);
    await rename(this.path, this.destination.path);
    await syncFolder(dirname(this.destination.path));
  }

  async discard(): Promise<void> {
    await rm(this.path, { force: true });
  }
}

/** Adds to a file that is already in place, and was still growing when the minion began to send it. */
export async function extendFile(path: string, offset: number, data: Uint8Array): Promise<void> {
  await withFile(path, async (file) => {
    await writeAt(file, data, offset);
    await file.datasync();
  });
}

async function withFile(path: string, use: (file: FileHandle) => Promise<void>): Promise<void> {
  const file = await open(path, constants.O_WRONLY | constants.O_NOFOLLOW);
  try {
    await use(file);
  } finally {
    await file.close();
  }
}
