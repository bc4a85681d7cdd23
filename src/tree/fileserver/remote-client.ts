import { createHash } from 'node:crypto';
import { existsSync, lstatSync, mkdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { replaceAtomic } from '../../core/atomic-write.js';
import { BoundedCache } from '../../core/bounded-cache.js';
import { confine, isPathComponent } from '../../core/confine.js';
import { SaltError } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { type Logger, since } from '../../core/logger.js';
import type { MasterLink, Memo } from '../../plugin/context.js';
import type { FileClient } from '../../plugin/files.js';
import {
  type FileCommand,
  type FileQuestion,
  type FileStat,
  MOST_CONTENT_BYTES,
  readStat,
  STAT,
} from '../../protocol/file-questions.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { FileHashes } from './backends/file-hashes.js';
import { isAbsence } from './backends/listing.js';
import { EarlierRun } from './earlier-runs.js';
import { LookAhead } from './look-ahead.js';
import { failed, MasterFiles } from './master-files.js';
import type { SaltLocation } from './url.js';

const DOWNLOAD_TRIES = 3;
/** When the cache has no room, a file up to this size is read straight into memory. */
const LARGEST_UNCACHED_BYTES = 64 * 1024 * 1024;
const MOST_FETCHED_AHEAD_BYTES = 4 * MOST_CONTENT_BYTES;

interface RemoteSetup {
  readonly master: MasterLink;
  readonly cachedir: string;
  readonly caches: Memo;
  readonly signal: AbortSignal;
  readonly log?: Logger;
}

class FileChangedError extends SaltError {}

/**
 * The master's file server. Copies are kept where Salt keeps them. Every use asks the master for the file's hash,
 * and downloads it only if the copy differs.
 */
export class RemoteFileClient implements FileClient {
  readonly #master: MasterFiles;
  /** Content that came with another file's, by its hash. It reaches the disk only if the run uses it. */
  readonly #fetchedAhead = new BoundedCache<string, Buffer>(MOST_FETCHED_AHEAD_BYTES);
  #ahead: LookAhead | undefined;

  readonly lookAhead: NonNullable<FileClient['lookAhead']> = {
    during: (work, kind) => this.#during(work, kind),
    expect: (files) => this.#ahead?.expect(files),
    forget: () => this.#ahead?.forget(),
  };

  constructor(private readonly setup: RemoteSetup) {
    this.#master = new MasterFiles(setup.master, setup.signal);
  }

  async envs(): Promise<string[]> {
    return this.#names('_file_envs');
  }

  files(saltenv: string, prefix = ''): Promise<string[]> {
    return this.#paths('_file_list', saltenv, prefix);
  }

  dirs(saltenv: string, prefix = ''): Promise<string[]> {
    return this.#paths('_dir_list', saltenv, prefix);
  }

  emptyDirs(saltenv: string, prefix = ''): Promise<string[]> {
    return this.#paths('_file_list_emptydirs', saltenv, prefix);
  }

  async symlinks(saltenv: string, prefix = ''): Promise<Map<string, string>> {
    const links = await this.#mapping('_symlink_list', saltenv, prefix);
    return new Map(Array.from(links, ([path, target]) => [str(path), str(target)]));
  }

  masterOpts(): Promise<Dict> {
    return this.#mapping('_master_opts');
  }

  async stat(saltenv: string, path: string, content = false): Promise<FileStat | undefined> {
    const served = readStat(await this.#ask({ command: STAT, saltenv, path, content }));
    if (!served) this.setup.log?.at('trace')?.(`There is no salt://${path} in '${saltenv}'`);
    return served;
  }

  async read(saltenv: string, path: string): Promise<Uint8Array | undefined> {
    try {
      const copy = await this.cache(saltenv, path);
      return copy === undefined ? undefined : readFileSync(copy);
    } catch (error) {
      if (!isNoRoom(error)) throw error;
      return this.#withServed({ saltenv, path }, true, async (served) => {
        const chunks: Uint8Array[] = [];
        await this.#download({ saltenv, path }, served, async (chunk, loc) => {
          if (Math.max(served.size ?? 0, loc + chunk.length) > LARGEST_UNCACHED_BYTES) throw error;
          chunks.push(chunk);
        });
        return Buffer.concat(chunks);
      });
    }
  }

  async cache(saltenv: string, path: string): Promise<string | undefined> {
    const copy = this.#copyOf({ saltenv, path });
    if (copy === undefined) return undefined;
    return this.#withServed({ saltenv, path }, !existsSync(copy), async (served) => {
      if (await this.#isCurrent(copy, served)) {
        this.setup.log?.at('debug')?.(`The cached copy of salt://${path} in '${saltenv}' is current`);
        return copy;
      }
      try {
        makeRoomFor(copy, this.#rootOf(saltenv));
      } catch (error) {
        throw locateNoRoom(error, copy);
      }
      const fill = (file: FileHandle): Promise<void> =>
        this.#download({ saltenv, path }, served, (chunk) => file.appendFile(chunk));
      await replaceAtomic(copy, fill, { mode: 0o600, disposable: true });
      return copy;
    });
  }

  async #during<T>(work: () => Promise<T>, kind: string | undefined): Promise<T> {
    if (this.#ahead) return work();
    const earlier = kind === undefined ? undefined : new EarlierRun(this.setup.cachedir, kind);
    const ahead = new LookAhead(this.#master, earlier?.questions ?? []);
    this.#ahead = ahead;
    try {
      const result = await work();
      await earlier?.replaceWith([...ahead.asked.values()]);
      return result;
    } finally {
      this.#ahead = undefined;
      this.#fetchedAhead.clear();
    }
  }

  #rootOf(saltenv: string): string {
    // An environment may be named after a branch, with slashes in it.
    const folder = isPathComponent(saltenv) ? saltenv : `%${Buffer.from(saltenv).toString('hex')}`;
    return join(this.setup.cachedir, 'files', folder);
  }

  #copyOf({ saltenv, path }: SaltLocation): string | undefined {
    return confine(this.#rootOf(saltenv), path);
  }

  /** Calls `fetch` with what the master says of a file, and again if the file changed meanwhile. */
  async #withServed<T>(
    { saltenv, path }: SaltLocation,
    withContent: boolean,
    fetch: (served: FileStat) => Promise<T>,
  ): Promise<T | undefined> {
    for (let tries = 1; ; tries++) {
      const served = await this.stat(saltenv, path, withContent);
      try {
        return served && (await fetch(served));
      } catch (error) {
        if (!(error instanceof FileChangedError) || tries === DOWNLOAD_TRIES) throw error;
        this.#ahead?.forget();
      }
    }
  }

  async #isCurrent(copy: string, { hash, hashType, size }: FileStat): Promise<boolean> {
    const byType = this.setup.caches.of(hashesOfCopies);
    const hashes = byType.get(hashType) ?? new FileHashes(hashType);
    byType.set(hashType, hashes);
    try {
      const stats = statSync(copy, { throwIfNoEntry: false });
      return !!stats?.isFile() && stats.size === (size ?? stats.size) && (await hashes.of(copy, stats)) === hash;
    } catch (error) {
      if (isAbsence(error)) return false;
      throw error;
    }
  }

  async #download(
    file: SaltLocation,
    served: FileStat,
    write: (chunk: Uint8Array, loc: number) => Promise<void>,
  ): Promise<void> {
    const [digest, started] = [createHash(served.hashType), performance.now()];
    const whole = served.content ?? this.#fetchedAhead.get(served.hash) ?? (await this.#fetchWithNext(file, served));
    let loc = 0;
    for await (const chunk of whole ? [whole] : this.#master.chunks(file, served.size)) {
      const writing = write(chunk, loc);
      digest.update(chunk);
      loc += chunk.length;
      await writing;
    }
    this.setup.log?.at('info')?.(
      `Fetched salt://${file.path} in '${file.saltenv}', ${loc} bytes, in ${since(started)}`,
    );
    if (digest.digest('hex') === served.hash) return;
    throw new FileChangedError(`salt://${file.path} does not match its hash: it keeps changing on the master.`);
  }

  /** Fetches a small file in one round trip with the coming ones whose copies differ. */
  async #fetchWithNext(file: SaltLocation, served: FileStat): Promise<Buffer | undefined> {
    let room = MOST_CONTENT_BYTES - (served.size ?? Number.POSITIVE_INFINITY);
    if (!this.#ahead || room < 0) return undefined;
    const wanted = [{ file, stat: served }];
    for (const [{ saltenv, path }, answer] of this.#ahead.comingFiles()) {
      const [stat, copy] = [readStat(answer), this.#copyOf({ saltenv, path })];
      if (wanted.length === this.#master.largestBatch) break;
      if (!stat?.size || stat.size > room || !copy || this.#fetchedAhead.get(stat.hash)) continue;
      if (await this.#isCurrent(copy, stat)) continue;
      wanted.push({ file: { saltenv, path }, stat });
      room -= stat.size;
    }
    const contents = await this.#master.contents(wanted.map((each) => each.file));
    for (const [at, { stat }] of wanted.entries()) {
      const content = contents[at];
      if (!content || createHash(stat.hashType).update(content).digest('hex') !== stat.hash) continue;
      this.#fetchedAhead.set(stat.hash, content, content.length);
    }
    return this.#fetchedAhead.get(served.hash);
  }

  async #ask(question: FileQuestion): Promise<Value> {
    return (await this.#ahead?.take(question)) ?? this.#master.ask(question);
  }

  async #paths(command: FileCommand, saltenv: string, prefix: string): Promise<string[]> {
    return (await this.#names(command, saltenv, prefix)).sort(compareText);
  }

  /** A failure is never read as an empty list, which `file.recurse` with `clean` would act on. */
  async #names(command: FileCommand, saltenv = '', path = ''): Promise<string[]> {
    const names = sequenceOf(await this.#ask({ command, saltenv, path }));
    if (!names) throw failed(`an answer to ${command}`);
    return names.map(str);
  }

  async #mapping(command: FileCommand, saltenv = '', path = ''): Promise<Dict> {
    const reply = await this.#ask({ command, saltenv, path });
    if (reply instanceof Dict) return reply;
    throw failed(`an answer to ${command}`);
  }
}

function hashesOfCopies(): Map<string, FileHashes> {
  return new Map();
}

/** What was a file on the master may have become a folder, or the other way round. */
function makeRoomFor(copy: string, root: string): void {
  for (let path = copy; path.length > root.length; path = dirname(path)) {
    try {
      if (lstatSync(path).isDirectory() === (path === copy)) rmSync(path, { recursive: true, force: true });
      break;
    } catch (error) {
      if (!isAbsence(error)) throw error;
    }
  }
  mkdirSync(dirname(copy), { recursive: true, mode: 0o700 });
}
