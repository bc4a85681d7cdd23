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

  /** Returns the hash if that needs no reading. */
  known(path: string, stats: Stats): string | undefined {
    const known = this.#known.get(path);
    return known?.version === versionOf(stats) ? known.hash : undefined;
  }

  async of(path: string, stats: Stats): Promise<string> {
    const known = this.known(path, stats);
    if (known !== undefined) return known;
    const settled = Date.now() - stats.ctimeMs > RECENT_CHANGE_MS;
    const digest = createHash(this.hashType);
    if (stats.size <= READ_AT_ONCE) digest.update(readFileSync(path));
    else for await (const chunk of createReadStream(path, { highWaterMark: READ_AT_ONCE })) digest.update(chunk);
    const hash = digest.digest('hex');
    if (settled) this.#known.set(path, { version: versionOf(stats), hash });
    return hash;
  }
}

function versionOf({ dev, ino, size, mtimeMs, ctimeMs }: Stats): string {
  return `${dev} ${ino} ${size} ${mtimeMs} ${ctimeMs}`;
}
