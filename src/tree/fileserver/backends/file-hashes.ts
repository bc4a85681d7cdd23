import { createHash } from 'node:crypto';
import { createReadStream, readFileSync, type Stats } from 'node:fs';
import { BoundedCache } from '../../../core/bounded-cache.js';

const REMEMBERED_FILES = 50_000;
const READ_AT_ONCE = 256 * 1024;

/** Timestamps are coarse, so a file that is younger than this could change again without showing it. */
const RECENT_CHANGE_MS = 2000;

/** Hashes of files, each remembered until its file changes. */
export class FileHashes {
  readonly #known = new BoundedCache<string, { readonly version: string; readonly hash: string }>(REMEMBERED_FILES);

  constructor(private readonly hashType: string) {}

  async of(path: string, stats: Stats): Promise<string> {
    const version = [stats.dev, stats.ino, stats.size, stats.mtimeMs, stats.ctimeMs].join();
    const known = this.#known.get(path);
    if (known?.version === version) return known.hash;
    const settled = Date.now() - stats.ctimeMs > RECENT_CHANGE_MS;
    const digest = createHash(this.hashType);
    if (stats.size <= READ_AT_ONCE) digest.update(readFileSync(path));
    else for await (const chunk of createReadStream(path, { highWaterMark: READ_AT_ONCE })) digest.update(chunk);
    const hash = digest.digest('hex');
    if (settled) this.#known.set(path, { version, hash });
    return hash;
  }
}
