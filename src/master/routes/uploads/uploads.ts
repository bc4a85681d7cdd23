import type { Opts } from '../../../config/opts.js';
import { BoundedCache } from '../../../core/bounded-cache.js';
import { RefusedError } from '../../../core/errors.js';
import { locateNoRoom } from '../../../core/full-disk.js';
import { KeyedQueue } from '../../../core/keyed-queue.js';
import type { Logger } from '../../../core/logger.js';
import type { Value } from '../../../value/value.js';
import { destinationOf, sweepIncoming, type UploadDestination } from './destination.js';
import { extendFile, PartialFile } from './partial-file.js';
import { type Allowance, Quota } from './quota.js';

export interface UploadChunk {
  readonly path: Value;
  readonly loc: number;
  readonly data: Uint8Array;
  /** The file's length when the minion began, which need not be how much it sends. */
  readonly size: number;
  /** Our minion's name for this one push. With it, only a chunk that has `sha256` ends the file. */
  readonly upload: string | null;
  readonly sha256: string | null;
}

interface Upload {
  readonly id: string;
  readonly file: PartialFile;
  readonly allowance: Allowance;
  readonly size: number;
  readonly firstLength: number;
  readonly expiry: NodeJS.Timeout;
}

const MOST_PER_MINION = 64;
/** Longer than a stock minion's three tries of a minute each. */
const ABANDONED_AFTER_MS = 5 * 60_000;
const OUTCOMES_KEPT = 4096;
/** Files under /sys claim this size whatever they hold. */
const SYSFS_SIZE = 4096;

/** Receives `cp.push`. Every method throws a `RefusedError`, or the file system's own, whose text says why. */
export class Uploads {
  readonly #open = new Map<string, Upload>();
  readonly #counts = new Map<string, number>();
  readonly #quotas = new Map<string, Quota>();
  /** How recent uploads ended: the file's length, or the failure. Chunks that come later are answered from it. */
  readonly #outcomes = new BoundedCache<string, number | Error>(OUTCOMES_KEPT);
  readonly #keyedQueue = new KeyedQueue();
  #swept: Promise<void> | undefined;

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
  ) {}

  /** Clears what an earlier run left behind. Uploads wait for it. */
  sweep(): Promise<void> {
    this.#swept ??= sweepIncoming(this.opts.get('cachedir')).catch((error: unknown) =>
      this.log.error('Partial uploads from an earlier run could not be removed.', error),
    );
    return this.#swept;
  }

  async receive(id: string, chunk: UploadChunk): Promise<void> {
    if (!this.opts.get('file_recv')) throw new RefusedError("'file_recv' is not True in the master's config");
    const destination = destinationOf(this.opts.get('cachedir'), id, chunk.path);
    const key = `${destination.path}\0${chunk.upload ?? ''}`;
    await this.#keyedQueue.run(key, async () => {
      try {
        await this.sweep();
        this.#checkBounds(chunk);
        if (chunk.upload === null) await this.#receiveStock(key, id, destination, chunk);
        else await this.#receiveConfirmed(key, id, destination, chunk);
      } catch (error) {
        locateNoRoom(error, destination.path);
        if (error instanceof Error) this.#outcomes.set(key, error);
        await this.#close(key)?.file.discard();
        throw error;
      }
    });
  }

  async close(): Promise<void> {
    await Promise.all([...this.#open.keys()].map((key) => this.#abandon(key)));
  }

  #checkBounds({ loc, data, size }: UploadChunk): void {
    const mostMiB = this.opts.get('file_recv_max_size');
    if (loc < 0) throw new RefusedError('the offset is negative');
    if (Math.max(size, loc + data.length) > mostMiB * 2 ** 20) {
      throw new RefusedError(`the file is larger than the master's 'file_recv_max_size' of ${mostMiB} MiB`);
    }
  }

  /** A stock minion sends chunks in order, and no mark of the end. */
  async #receiveStock(key: string, id: string, destination: UploadDestination, chunk: UploadChunk): Promise<void> {
    const { loc, data, size } = chunk;
    if (loc === 0 && this.#open.get(key)?.size !== size) await this.#close(key)?.file.discard();
    if (loc > 0 && !this.#open.has(key)) return this.#receiveLate(key, destination, chunk);
    const { file, firstLength } = await this.#upload(key, id, destination, chunk);
    if (loc > file.length) throw new RefusedError('an earlier part of the file is missing');
    await file.write(loc, data);
    const end = loc + data.length;
    const short = loc > 0 ? data.length < firstLength : end === 0 || (size === SYSFS_SIZE && end % 512 !== 0);
    if (end >= size || short) await this.#commit(key, file, end);
  }

  /** After the file is in place comes either a repeated chunk or more of a file that has grown. */
  async #receiveLate(key: string, destination: UploadDestination, { loc, data }: UploadChunk): Promise<void> {
    const length = this.#outcomes.get(key);
    if (typeof length !== 'number' || loc > length) throw new RefusedError('an earlier part of the file is missing');
    if (loc + data.length <= length) return;
    const allowance = await this.#quotaOf(destination).allow(destination, loc + data.length);
    await extendFile(destination.path, loc, data).finally(allowance.release);
    this.#outcomes.set(key, loc + data.length);
  }

  async #receiveConfirmed(key: string, id: string, destination: UploadDestination, chunk: UploadChunk): Promise<void> {
    const outcome = this.#outcomes.get(key);
    if (outcome instanceof Error) throw outcome;
    if (outcome !== undefined) return;
    const { file } = await this.#upload(key, id, destination, chunk);
    await file.writeHashed(chunk.loc, chunk.data);
    if (chunk.sha256 === null) return;
    if ((await file.digest()) !== chunk.sha256) {
      throw new RefusedError('the file did not arrive intact; the master may have restarted meanwhile');
    }
    await this.#commit(key, file, file.length);
  }

  async #upload(key: string, id: string, destination: UploadDestination, chunk: UploadChunk): Promise<Upload> {
    const known = this.#open.get(key);
    known?.expiry.refresh();
    await known?.allowance.growTo(chunk.loc + chunk.data.length);
    if (known) return known;
    if (this.#count(id, 1) > MOST_PER_MINION) {
      this.#count(id, -1);
      throw new RefusedError(`this minion already has ${MOST_PER_MINION} uploads in progress`);
    }
    let allowance: Allowance | undefined;
    let file: PartialFile;
    try {
      allowance = await this.#quotaOf(destination).allow(
        destination,
        Math.max(chunk.size, chunk.loc + chunk.data.length),
      );
      file = await PartialFile.create(destination);
    } catch (error) {
      allowance?.release();
      this.#count(id, -1);
      throw error;
    }
    const expiry = setTimeout(() => {
      this.log
        .child({ minion: id })
        .warn(`${id} stopped partway through pushing ${JSON.stringify(destination.path)}. Nothing was kept.`);
      void this.#abandon(key);
    }, ABANDONED_AFTER_MS).unref();
    const upload = { id, file, allowance, size: chunk.size, firstLength: chunk.data.length, expiry };
    this.#open.set(key, upload);
    this.#outcomes.delete(key);
    return upload;
  }

  async #commit(key: string, file: PartialFile, length: number): Promise<void> {
    await file.commit(length);
    this.#close(key);
    this.#outcomes.set(key, length);
  }

  #abandon(key: string): Promise<void> {
    return this.#keyedQueue
      .run(key, async () => this.#close(key)?.file.discard())
      .catch((error: unknown) => this.log.error('A partial upload could not be removed.', error));
  }

  #close(key: string): Upload | undefined {
    const upload = this.#open.get(key);
    if (!upload) return undefined;
    this.#open.delete(key);
    clearTimeout(upload.expiry);
    upload.allowance.release();
    this.#count(upload.id, -1);
    return upload;
  }

  #quotaOf({ root }: UploadDestination): Quota {
    const quota = this.#quotas.get(root) ?? new Quota(this.opts, root);
    this.#quotas.set(root, quota);
    return quota;
  }

  #count(id: string, change: number): number {
    const count = (this.#counts.get(id) ?? 0) + change;
    if (count > 0) this.#counts.set(id, count);
    else this.#counts.delete(id);
    return count;
  }
}
