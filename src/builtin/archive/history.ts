import { mkdirSync, readFileSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import type { Checksum } from '../../system/files/checksums.js';
import { hashOf } from '../../system/files/content.js';
import { isFile } from '../../system/files/inspect.js';

const FORMAT = 'v1';

/** Remembers which archive a state last extracted into a folder. */
export class ExtractionHistory {
  readonly #path: string;

  constructor(opts: Opts, stateId: string, folder: string) {
    this.#path = join(opts.get('cachedir'), 'archive_hash', hashOf(Buffer.from(`${stateId}\0${resolve(folder)}`)));
  }

  last(): Checksum | undefined {
    const [format, type, digest] = isFile(this.#path) ? readFileSync(this.#path, 'utf8').trim().split(' ') : [];
    return format === FORMAT && type && digest ? { type, digest } : undefined;
  }

  async record({ type, digest }: Checksum): Promise<void> {
    if (this.last()?.digest === digest) return;
    mkdirSync(dirname(this.#path), { recursive: true, mode: 0o700 });
    await writeAtomic(this.#path, `${FORMAT} ${type} ${digest}\n`, { mode: 0o600 });
  }
}
