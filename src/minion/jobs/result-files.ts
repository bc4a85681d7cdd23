import { mkdirSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { readdir, readFile, rename, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { syncFolder, temporaryBeside } from '../../core/atomic-write.js';
import { errorCode, SaltError, undefinedIfMissing } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { explainFileError } from '../../core/own-files.js';
import { removeAbandoned } from '../../core/temporary-files.js';
import { CodecError, MAX_ITEMS, pack, unpack } from '../../protocol/codec.js';
import { Dict, dict } from '../../value/value.js';
import { failureOf } from './job.js';
import { Reserve } from './reserve.js';
import { keepUnsent } from './unsent-results.js';

const FORMAT_VERSION = 1;
const MIB = 1024 * 1024;
/** Sealing and the envelope add at most this much. */
const ENVELOPE_BYTES = 8192;
const MOST_ITEMS = MAX_ITEMS - 100;

export interface Result {
  /** The master of this name is owed the result. */
  readonly master: string;
  /** These are the fields of the `_return`. */
  readonly fields: Dict;
}

/** The outbox's folder: one file for each result, named by its job. Job processes write here too. */
export class ResultFiles {
  readonly #folder: string;
  readonly #largestBytes: number;
  readonly #reserve: Reserve;

  constructor(private readonly opts: Opts) {
    this.#folder = join(jobFolder(opts), 'outbox');
    this.#reserve = new Reserve(opts);
    this.#largestBytes = opts.get('max_message_size') * MIB - ENVELOPE_BYTES;
  }

  /** A result that could never be sent becomes a failure that says why. */
  encode(result: Result): Buffer {
    let reason: string;
    try {
      const bytes = packResult(result);
      // The master would refuse too many items, and an item takes at least a byte.
      if (bytes.length > MOST_ITEMS) unpack(bytes, { keepBinary: true, maxItems: MOST_ITEMS });
      if (bytes.length <= this.#largestBytes) return bytes;
      reason = `Its ${bytes.length} bytes are more than 'max_message_size' allows.`;
    } catch (error) {
      if (!(error instanceof CodecError)) throw error;
      reason = error.message;
    }
    return packResult({ ...result, fields: keepUnsent(this.opts, result.fields, reason) });
  }

  async write(jid: string, encoded: Buffer): Promise<void> {
    this.writeUnflushed(jid, encoded);
    await this.flush(jid);
  }

  /** Writes the file so that it outlives any process. After `flush` it outlives a power cut too. */
  writeUnflushed(jid: string, encoded: Buffer): void {
    const path = join(this.#folder, jid);
    const draft = temporaryBeside(path);
    mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
    try {
      writeFileSync(draft, encoded, { mode: 0o600 });
      renameSync(draft, path);
    } catch (error) {
      rmSync(draft, { force: true });
      if (!isNoRoom(error) || !this.#reserve.write(path, encoded)) throw locateNoRoom(error, path);
    }
  }

  /** A file that is gone has been delivered meanwhile. */
  async flush(jid: string): Promise<void> {
    for (const path of [join(this.#folder, jid), this.#folder]) await syncFolder(path).catch(undefinedIfMissing);
  }

  /** Returns undefined if the job has no file. */
  read(jid: string): Promise<Buffer | undefined> {
    const path = this.pathOf(jid);
    return readFile(path).catch((cause: unknown) => {
      if (errorCode(cause) === 'ENOENT') return undefined;
      throw new SaltError(`Cannot read the result ${path}: ${explainFileError(path, cause)}`, { cause });
    });
  }

  pathOf(jid: string): string {
    return join(this.#folder, jid);
  }

  async remove(jid: string): Promise<void> {
    await rm(join(this.#folder, jid), { force: true });
    this.#reserve.refill();
  }

  /** Moves a file that cannot be read out of the way, and returns its new path. */
  async setAside(jid: string): Promise<string> {
    const path = join(this.#folder, `.unreadable-${jid}`);
    await rename(join(this.#folder, jid), path);
    return path;
  }

  /** Lists the jobs that have a file, oldest first, and clears away what a crash left half written. */
  async list(): Promise<string[]> {
    this.#reserve.refill();
    const names = (await readdir(this.#folder).catch(undefinedIfMissing)) ?? [];
    removeAbandoned(this.#folder);
    return names.filter((name) => !name.startsWith('.')).sort();
  }
}

/** Encodes a short failure in place of the result. */
export function encodeNotice({ master, fields }: Result, message: string): Buffer {
  return packResult({ master, fields: failureOf(fields, message) });
}

/** Returns undefined if the bytes are damaged or in a later format. */
export function decodeResult(encoded: Buffer): Result | undefined {
  try {
    const record = unpack(encoded, { keepBinary: true });
    if (!(record instanceof Dict) || record.get('version') !== FORMAT_VERSION) return undefined;
    const [master, fields] = [record.get('master'), record.get('return')];
    return typeof master === 'string' && fields instanceof Dict ? { master, fields } : undefined;
  } catch (error) {
    if (error instanceof CodecError) return undefined;
    throw error;
  }
}

function packResult({ master, fields }: Result): Buffer {
  return pack(dict({ version: FORMAT_VERSION, master, return: fields }));
}
