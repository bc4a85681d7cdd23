import { lstatSync, type Stats } from 'node:fs';
import { lstat, readdir } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { errorCode, RefusedError, undefinedIfMissing } from '../../../core/errors.js';
import type { UploadDestination } from './destination.js';

const MIB = 1024 * 1024;
/** Unless `file_recv_quota` is set, a minion has room for this many files of the largest size. */
const LARGEST_FILES_BY_DEFAULT = 100;
/** Operators add and remove files too, so a count is not trusted for longer than this. */
const COUNT_KEPT_MS = 600_000;
/** A minion that keeps being refused can have the master counting its files for about a tenth of the time. */
const PAUSE_PER_COUNTING_TIME = 10;
/** A count that takes less than this is always made again before a refusal. */
const QUICK_COUNT_MS = 100;

/** Folders count as files, since each takes an inode and a block. */
interface Amount {
  bytes: number;
  files: number;
}

/** A path to which uploads are in progress. */
interface Target {
  /** The size of the file that they would replace, and how many of the file and its folders do not exist yet. */
  present: { readonly bytes: number; readonly missing: number };
  readonly uploads: Set<{ bytes: number }>;
}

/** One upload's share of its minion's quota. */
export interface Allowance {
  /** Throws if the minion has no room for the file to be this long. */
  growTo(bytes: number): Promise<void>;
  /** Ends the share, and counts whatever is now at the destination. */
  release(): void;
}

/** Limits what one minion keeps on the master: its pushed files, and what its unfinished uploads would add to them. */
export class Quota {
  readonly #targets = new Map<string, Target>();
  #stored: Amount = { bytes: 0, files: 0 };
  #counted = { at: Number.NEGATIVE_INFINITY, took: 0 };
  #counting: Promise<void> | undefined;
  /** Uploads that end during a count are added to it, as it may have passed their folder. */
  #nextCount: Amount = { bytes: 0, files: 0 };

  constructor(
    private readonly opts: Opts,
    private readonly root: string,
  ) {}

  /** Throws if the minion has no room for a file of this size there. */
  async allow({ path }: UploadDestination, size: number): Promise<Allowance> {
    if (performance.now() - this.#counted.at > COUNT_KEPT_MS) await this.#count();
    const upload = { bytes: 0 };
    await this.#resize(path, upload, size);
    return {
      growTo: async (bytes) => (bytes > upload.bytes ? this.#resize(path, upload, bytes) : undefined),
      release: () => this.#release(path, upload),
    };
  }

  async #resize(path: string, upload: { bytes: number }, bytes: number): Promise<void> {
    let refusal = this.#tryResize(path, upload, bytes);
    const { at, took } = this.#counted;
    // The operator may have removed files since the last count.
    if (refusal && (took < QUICK_COUNT_MS || performance.now() - at > took * PAUSE_PER_COUNTING_TIME)) {
      await this.#count();
      refusal = this.#tryResize(path, upload, bytes);
    }
    if (refusal) throw new RefusedError(refusal);
  }

  /** Returns the reason for a refusal. A minion that is over its quota may still replace a file with one no larger. */
  #tryResize(path: string, upload: { bytes: number }, bytes: number): string | undefined {
    const target = this.#targets.get(path) ?? { present: this.#presentAt(path), uploads: new Set() };
    const [before, wasBytes, isNew] = [this.#used(), upload.bytes, !target.uploads.has(upload)];
    this.#targets.set(path, target);
    target.uploads.add(upload);
    upload.bytes = bytes;
    const refusal = this.#refusal(before, this.#used());
    if (refusal) upload.bytes = wasBytes;
    if (refusal && isNew) this.#release(path, upload);
    return refusal;
  }

  #refusal(before: Amount, after: Amount): string | undefined {
    const { opts } = this;
    const mostMiB = opts.get('file_recv_quota') ?? LARGEST_FILES_BY_DEFAULT * opts.get('file_recv_max_size');
    const mostFiles = opts.get('file_recv_quota_files');
    const advice = "Remove some from the minion's folder on the master, or raise that option in the master's config";
    if (mostMiB > 0 && after.bytes > Math.max(before.bytes, mostMiB * MIB)) {
      const used = `${(before.bytes / MIB).toFixed(1)} MiB`;
      return `it does not fit in the 'file_recv_quota' of ${mostMiB} MiB, of which this minion's files and unfinished uploads take ${used}. ${advice}`;
    }
    if (mostFiles > 0 && after.files > Math.max(before.files, mostFiles)) {
      return `it does not fit in the 'file_recv_quota_files' of ${mostFiles}, as this minion has ${before.files} files, folders and unfinished uploads. ${advice}`;
    }
    return undefined;
  }

  #used(): Amount {
    const used = { ...this.#stored };
    for (const { present, uploads } of this.#targets.values()) {
      const incoming = [...uploads].reduce((sum, { bytes }) => sum + bytes, 0);
      used.bytes += Math.max(0, incoming - present.bytes);
      used.files += present.missing + uploads.size - 1;
    }
    return used;
  }

  #release(path: string, upload: { bytes: number }): void {
    const target = this.#targets.get(path);
    if (!target?.uploads.delete(upload)) return;
    if (target.uploads.size === 0) this.#targets.delete(path);
    const [old, present] = [target.present, this.#presentAt(path)];
    const change: Amount = { bytes: present.bytes - old.bytes, files: old.missing - present.missing };
    target.present = present;
    for (const unit of ['bytes', 'files'] as const) {
      this.#stored[unit] += change[unit];
      this.#nextCount[unit] += Math.max(0, change[unit]);
    }
  }

  #presentAt(path: string): Target['present'] {
    let missing = 0;
    for (let part = path; part.length > this.root.length && !statsOf(part); part = dirname(part)) missing++;
    const stats = statsOf(path);
    return { bytes: stats?.isFile() ? stats.size : 0, missing };
  }

  #count(): Promise<void> {
    const count = async (): Promise<void> => {
      const began = performance.now();
      this.#nextCount = { bytes: 0, files: 0 };
      await addUp(this.root, this.#nextCount);
      this.#stored = { ...this.#nextCount };
      this.#counted = { at: performance.now(), took: performance.now() - began };
    };
    this.#counting ??= count().finally(() => {
      this.#counting = undefined;
    });
    return this.#counting;
  }
}

/** A path that cannot be reached is refused later, when the file is put in place. */
function statsOf(path: string): Stats | undefined {
  try {
    return lstatSync(path, { throwIfNoEntry: false });
  } catch (error) {
    if (errorCode(error) === undefined) throw error;
    return undefined;
  }
}

async function addUp(folder: string, total: Amount): Promise<void> {
  for (const entry of (await readdir(folder, { withFileTypes: true }).catch(undefinedIfMissing)) ?? []) {
    const path = join(folder, entry.name);
    total.files++;
    if (entry.isDirectory()) await addUp(path, total);
    const stats = entry.isFile() ? await lstat(path).catch(undefinedIfMissing) : undefined;
    total.bytes += stats?.size ?? 0;
  }
}
