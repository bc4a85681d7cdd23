import { execFileSync } from 'node:child_process';
import { mkdirSync, rmSync, statfsSync } from 'node:fs';
import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { errorCode } from '../../src/core/errors.js';

const MIB = 1024 * 1024;
const FULL_SIZE = 4096 * MIB;

/** A daemon's own file system, which can be filled. It holds the daemon's cachedir, log, keys and sockets. */
export class Disk {
  constructor(private readonly folder: string) {
    mkdirSync(folder, { recursive: true });
    execFileSync('mount', ['-t', 'tmpfs', '-o', `size=${FULL_SIZE}`, 'chaos', folder]);
  }

  /** The disk first shrinks to a little more than it holds, since writing gigabytes would take too long. */
  async fill(): Promise<void> {
    const { blocks, bfree, bsize } = statfsSync(this.folder);
    this.#resize((blocks - bfree) * bsize + 32 * MIB);
    try {
      for (;;) await appendFile(join(this.folder, 'filler'), Buffer.alloc(4 * MIB));
    } catch (error) {
      if (errorCode(error) !== 'ENOSPC') throw error;
    }
  }

  free(): void {
    rmSync(join(this.folder, 'filler'));
    this.#resize(FULL_SIZE);
  }

  unmount(): void {
    execFileSync('umount', ['--lazy', this.folder]);
  }

  #resize(bytes: number): void {
    execFileSync('mount', ['-o', `remount,size=${bytes}`, this.folder]);
  }
}
