import { closeSync, existsSync, ftruncateSync, mkdirSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { temporaryBeside } from '../../core/atomic-write.js';
import { errorCode, isExplained } from '../../core/errors.js';
import { removeAbandoned, temporaryIn } from '../../core/temporary-files.js';

const FILES = 64;
const FILE_BYTES = 16 * 1024;

/**
 * Files that were made while the disk had room. On a full disk a job's record or result is written over one of them,
 * which needs no new block or inode. The daemon makes them, and any process may take one.
 */
export class Reserve {
  readonly #folder: string;

  constructor(opts: Opts) {
    this.#folder = join(jobFolder(opts), 'reserve');
  }

  /** Makes those that are missing, as far as there is room. The first is made last, so it shows that all are there. */
  refill(): void {
    if (existsSync(this.#pathOf(0))) return;
    let draft: string | undefined;
    try {
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      removeAbandoned(this.#folder);
      for (let number = FILES - 1; number >= 0; number--) {
        if (existsSync(this.#pathOf(number))) continue;
        draft = temporaryIn(this.#folder);
        writeFileSync(draft, Buffer.alloc(FILE_BYTES), { mode: 0o600 });
        renameSync(draft, this.#pathOf(number));
      }
    } catch (error) {
      if (!isExplained(error)) throw error;
      if (draft) rmSync(draft, { force: true });
    }
  }

  /** Says whether the bytes are now at `path`, unflushed. For more than one file holds, others are removed. */
  write(path: string, bytes: Buffer): boolean {
    const numbers = Array.from({ length: FILES }, (_, number) => number);
    const spare = numbers.map((number) => this.#pathOf(number)).filter(existsSync);
    const needed = Math.ceil(bytes.length / FILE_BYTES);
    if (needed > spare.length) return false;
    const draft = temporaryBeside(path);
    try {
      for (const taken of spare.slice(0, needed)) renameSync(taken, draft);
      const descriptor = openSync(draft, 'r+');
      try {
        writeFileSync(descriptor, bytes);
        ftruncateSync(descriptor, bytes.length);
      } finally {
        closeSync(descriptor);
      }
      renameSync(draft, path);
      return true;
    } catch (error) {
      if (!isExplained(error)) throw error;
      rmSync(draft, { force: true });
      // Another process has just taken one of the files.
      return errorCode(error) === 'ENOENT' && !spare.every(existsSync) && this.write(path, bytes);
    }
  }

  #pathOf(number: number): string {
    return join(this.#folder, String(number));
  }
}
