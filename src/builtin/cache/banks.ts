import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { ArgumentError, CommandError, undefinedIfMissing } from '../../core/errors.js';
import { pack } from '../../protocol/codec.js';
import { unpackStored } from '../../protocol/stored.js';
import { compareText } from '../../value/compare.js';
import { repr } from '../../value/repr.js';
import type { Value } from '../../value/value.js';

const LAYOUT_VERSION = 'v1';
const KEY_SUFFIX = '.p';
const LONGEST_NAME = 250;

/** A bank of the operator's own, for `cache.store`. A slash in its name puts it inside another. */
export class Bank {
  readonly #folder: string;

  constructor(opts: Opts, name: string) {
    const parts = name.replace(/(.)\/$/, '$1').split('/');
    // Salt 3007 and earlier keep minions' data there. An empty answer would pass for a minion that has none.
    if (parts[0] === 'minions') {
      throw new ArgumentError("Minions' data is in the banks 'grains', 'pillar' and 'mine', with each ID as a key.");
    }
    this.#folder = join(opts.get('cachedir'), 'banks', LAYOUT_VERSION, ...parts.map(fileName));
  }

  async store(key: string, data: Value): Promise<void> {
    const path = this.#pathOf(key);
    await mkdir(dirname(path), { recursive: true, mode: 0o700 });
    await writeAtomic(path, pack(data), { mode: 0o600 });
  }

  async fetch(key: string): Promise<Value | undefined> {
    const path = this.#pathOf(key);
    const bytes = await readFile(path).catch(undefinedIfMissing);
    const data = bytes && unpackStored(bytes);
    if (!bytes || data !== undefined) return data;
    throw new CommandError(`${path} is damaged. Set the key again with cache.store, or drop it with cache.flush.`);
  }

  /** The bank's keys, and the banks inside it. */
  async list(): Promise<string[]> {
    const names = (await readdir(this.#folder).catch(undefinedIfMissing)) ?? [];
    const kept = names.filter((name) => !name.startsWith('.'));
    return kept.map((name) => decodeURIComponent(name.replace(/\.p$/, ''))).sort(compareText);
  }

  /** The result is False if there was nothing to drop. */
  async flush(key: string | null): Promise<boolean> {
    const path = key === null ? this.#folder : this.#pathOf(key);
    const existed = existsSync(path);
    await rm(path, { recursive: true, force: true });
    return existed;
  }

  #pathOf(key: string): string {
    return join(this.#folder, fileName(key) + KEY_SUFFIX);
  }
}

/** Names are data: no slash or dot in one reaches the file system. */
function fileName(name: string): string {
  const encoded = encodeURIComponent(name).replaceAll('.', '%2E');
  if (encoded !== '' && encoded.length <= LONGEST_NAME) return encoded;
  throw new ArgumentError(`${repr(name.slice(0, LONGEST_NAME))} is empty or too long for a bank or a key.`);
}
