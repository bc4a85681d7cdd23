import {
  accessSync,
  appendFileSync,
  chmodSync,
  closeSync,
  constants,
  existsSync,
  fsyncSync,
  mkdirSync,
  openSync,
  readSync,
  realpathSync,
  renameSync,
  rmSync,
  statSync,
  writeFileSync,
} from 'node:fs';
import { dirname } from 'node:path';
import { temporaryBeside } from '../../core/atomic-write.js';
import { isNoRoom } from '../../core/full-disk.js';
import type { Logger } from '../../core/logger.js';
import { asideName, explainFileError, fileIdentity, moveAside } from '../../core/own-files.js';
import { removeAbandoned } from '../../core/temporary-files.js';
import { StoreError } from '../store-error.js';

/** A database is its file, its log, and the log's index. */
export const SUFFIXES = ['', '-wal', '-shm'] as const;
/** A log starts with this number, or with the next. */
const LOG_MAGIC = 0x377f0682;
/** This is about what a new store takes. */
const PROBE_BYTES = 256 * 1024;

export function damaged(path: string, reason: string, cause?: unknown): StoreError {
  return new StoreError(
    `The store ${path} is damaged: ${reason}. With the master stopped, move ${path}* to another folder. ` +
      'Then put a backup in its place, or start without one and lose the job history and waiting jobs.',
    { cause },
  );
}

/** Makes the database's file if it is missing, and keeps SQLite from discarding a log that it cannot use. */
export function prepareFiles(path: string, log: Logger): void {
  let file = path;
  try {
    mkdirSync(dirname(path), { recursive: true });
    const size = sizeOf(path);
    const base = resolved(path);
    // A kill during `replace` leaves a draft that may be as large as the store.
    removeAbandoned(dirname(base));
    const wal = `${base}-wal`;
    for (file of SUFFIXES.map((suffix) => base + suffix).filter(existsSync)) {
      accessSync(file, constants.R_OK | constants.W_OK);
    }
    file = path;
    if (sizeOf(wal)) {
      if (size === 0) throw damaged(path, `it is empty, though its log ${wal} is not`);
      if (size === undefined) log.warn(`The store ${path} is gone, so its log was moved to ${moveAside(wal)}.`);
      else if (!startsAsLog(wal)) {
        log.error(`The store's log is damaged, and was moved to ${moveAside(wal)}. The latest jobs may be missing.`);
      }
    } else if (size === 0) log.warn(`The store ${path} is empty, so the master starts with no jobs or results.`);
    // SQLite gives the other two files the mode of this one.
    appendFileSync(path, '', { mode: 0o600 });
    chmodSync(path, 0o600);
    file = dirname(base);
    accessSync(file, constants.W_OK);
  } catch (error) {
    if (error instanceof StoreError) throw error;
    throw new StoreError(`The master cannot open its store ${file}: ${explainFileError(file, error)}`, {
      cause: error,
    });
  }
}

/** SQLite does not pass on the system's error, so this tries a write beside the store. It returns a lack of room. */
export function probeRoom(path: string): NodeJS.ErrnoException | undefined {
  const probe = temporaryBeside(resolved(path));
  try {
    writeFileSync(probe, Buffer.alloc(PROBE_BYTES), { mode: 0o600 });
    return undefined;
  } catch (error) {
    return isNoRoom(error) ? error : undefined;
  } finally {
    if (existsSync(probe)) rmSync(probe);
  }
}

/** The files that one connection has open. SQLite goes on writing to them after they have lost their names. */
export class OpenFiles {
  readonly #identities: ReadonlyMap<string, string | undefined>;
  #stamp: string | undefined;

  constructor(private readonly path: string) {
    const files = SUFFIXES.map((suffix) => (suffix ? resolved(path) + suffix : path));
    this.#identities = new Map(files.map((file) => [file, fileIdentity(file)]));
    this.noteOwnWrite();
  }

  /** Returns the first path that no longer names the open file. */
  lost(): string | undefined {
    for (const [file, identity] of this.#identities) if (!identity || fileIdentity(file) !== identity) return file;
    return undefined;
  }

  /** Says whether another program has written to the database's file since `noteOwnWrite`. */
  get overwritten(): boolean {
    return this.#currentStamp() !== this.#stamp;
  }

  noteOwnWrite(): void {
    this.#stamp = this.#currentStamp();
  }

  /**
   * Puts a new database in the place of these files. `fill` writes it into an empty file. Another's files in that place
   * are kept, and the name that they were given is returned.
   */
  replace(fill: (draft: string) => void): string | undefined {
    const base = resolved(this.path);
    const draft = temporaryBeside(base);
    mkdirSync(dirname(base), { recursive: true });
    try {
      writeFileSync(draft, '', { mode: 0o600 });
      fill(draft);
      flush(draft);
      const aside = this.#vacate(base);
      renameSync(draft, base);
      flush(dirname(base));
      return aside;
    } finally {
      rmSync(draft, { force: true });
    }
  }

  /** A log that stayed would be applied to the new database. */
  #vacate(base: string): string | undefined {
    const ours = new Set(this.#identities.values());
    const foreign = SUFFIXES.filter((suffix) => sizeOf(base + suffix) && !ours.has(fileIdentity(base + suffix)));
    const aside = asideName(base);
    for (const suffix of SUFFIXES) {
      if (foreign.includes(suffix)) renameSync(base + suffix, aside + suffix);
      else if (suffix) rmSync(base + suffix, { force: true });
    }
    return foreign.length > 0 ? aside + foreign[0] : undefined;
  }

  #currentStamp(): string | undefined {
    try {
      const { size, mtimeMs } = statSync(this.path);
      return `${size} ${mtimeMs}`;
    } catch {
      // `lost` reports a file that cannot be reached.
      return undefined;
    }
  }
}

/** SQLite keeps the log beside the file that a symbolic link leads to. */
export function resolved(path: string): string {
  return existsSync(path) ? realpathSync.native(path) : path;
}

function sizeOf(path: string): number | undefined {
  return statSync(path, { throwIfNoEntry: false })?.size;
}

function startsAsLog(path: string): boolean {
  const start = Buffer.alloc(4);
  withFile(path, (descriptor) => readSync(descriptor, start));
  return (start.readUInt32BE() & ~1) === LOG_MAGIC;
}

function flush(path: string): void {
  withFile(path, fsyncSync);
}

function withFile(path: string, use: (descriptor: number) => unknown): void {
  const descriptor = openSync(path, 'r');
  try {
    use(descriptor);
  } finally {
    closeSync(descriptor);
  }
}
