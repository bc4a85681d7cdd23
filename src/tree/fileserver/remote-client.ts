import { createHash } from 'node:crypto';
import { lstatSync, mkdirSync, readFileSync, rmSync, statSync } from 'node:fs';
import type { FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { replaceAtomic } from '../../core/atomic-write.js';
import { confine, isPathComponent } from '../../core/confine.js';
import { SaltError } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { type Logger, since } from '../../core/logger.js';
import type { MasterLink, Memo } from '../../plugin/context.js';
import type { FileClient, ServedFile } from '../../plugin/files.js';
import { bytesOf } from '../../protocol/codec.js';
import { FILE_STATS_COMMAND } from '../../protocol/extensions.js';
import { compareText } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { FileHashes } from './backends/file-hashes.js';
import { isAbsence } from './backends/listing.js';
import { LookAhead } from './look-ahead.js';
import type { SaltLocation } from './url.js';

const DOWNLOAD_TRIES = 3;
/** When the cache has no room, a file up to this size is read straight into memory. */
const LARGEST_UNCACHED_BYTES = 64 * 1024 * 1024;
/** Positions in the list of numbers that the master gives for a file. */
const STAT_MODE = 0;
const STAT_SIZE = 6;

interface RemoteSetup {
  readonly master: MasterLink;
  readonly cachedir: string;
  readonly caches: Memo;
  readonly signal: AbortSignal;
  readonly log?: Logger;
}

interface RemoteFile extends ServedFile {
  /** Not every backend of Salt's file server gives the size. */
  readonly size: number | undefined;
}

class FileChangedError extends SaltError {}

/**
 * The master's file server. Copies are kept where Salt keeps them. Every use asks the master for the file's hash,
 * and downloads it only if the copy differs.
 */
export class RemoteFileClient implements FileClient {
  readonly lookAhead: LookAhead | undefined;

  constructor(private readonly setup: RemoteSetup) {
    const askMany = async (files: readonly SaltLocation[]): Promise<readonly Value[]> =>
      sequenceOf(
        await this.#ask(FILE_STATS_COMMAND, dict({ files: files.map(({ saltenv, path }) => [saltenv, path]) })),
      ) ?? [];
    this.lookAhead = setup.master.extended ? new LookAhead(askMany) : undefined;
  }

  async envs(): Promise<string[]> {
    return this.#names('_file_envs', new Dict());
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
    const links = await this.#mapping('_symlink_list', dict({ saltenv, prefix }));
    return new Map(Array.from(links, ([path, target]) => [str(path), str(target)]));
  }

  masterOpts(): Promise<Dict> {
    return this.#mapping('_master_opts', new Dict());
  }

  async stat(saltenv: string, path: string): Promise<RemoteFile | undefined> {
    const known = await this.lookAhead?.take({ saltenv, path });
    const reply = sequenceOf(known ?? (await this.#ask('_file_hash_and_stat', dict({ path, saltenv }))));
    if (!reply) throw failed(`the hash of salt://${path}`);
    const [digest, numbers] = reply;
    const [hash, hashType] = digest instanceof Dict ? [digest.get('hsum'), digest.get('hash_type')] : [];
    if (typeof hash !== 'string' || typeof hashType !== 'string')
      return void this.setup.log?.at('trace')?.(`There is no salt://${path} in '${saltenv}'`);
    const [mode, size] = [STAT_MODE, STAT_SIZE].map((at) => sequenceOf(numbers)?.[at]);
    return {
      hash,
      hashType,
      mode: typeof mode === 'number' ? mode & 0o7777 : 0o644,
      size: typeof size === 'number' ? size : undefined,
    };
  }

  async read(saltenv: string, path: string): Promise<Uint8Array | undefined> {
    try {
      const copy = await this.cache(saltenv, path);
      return copy === undefined ? undefined : readFileSync(copy);
    } catch (error) {
      if (!isNoRoom(error)) throw error;
      return this.#withServed(saltenv, path, async (served) => {
        const chunks: Uint8Array[] = [];
        await this.#download(saltenv, path, served, async (chunk, loc) => {
          if (Math.max(served.size ?? 0, loc + chunk.length) > LARGEST_UNCACHED_BYTES) throw error;
          chunks.push(chunk);
        });
        return Buffer.concat(chunks);
      });
    }
  }

  async cache(saltenv: string, path: string): Promise<string | undefined> {
    // An environment may be named after a branch, with slashes in it.
    const folder = isPathComponent(saltenv) ? saltenv : `%${Buffer.from(saltenv).toString('hex')}`;
    const root = join(this.setup.cachedir, 'files', folder);
    const copy = confine(root, path);
    if (copy === undefined) return undefined;
    return this.#withServed(saltenv, path, async (served) => {
      if (await this.#isCurrent(copy, served)) {
        this.setup.log?.at('debug')?.(`The cached copy of salt://${path} in '${saltenv}' is current`);
        return copy;
      }
      try {
        makeRoomFor(copy, root);
      } catch (error) {
        throw locateNoRoom(error, copy);
      }
      const fill = (file: FileHandle): Promise<void> =>
        this.#download(saltenv, path, served, (chunk) => file.appendFile(chunk));
      await replaceAtomic(copy, fill, { mode: 0o600 });
      return copy;
    });
  }

  /** Calls `fetch` with what the master says of a file, and again if the file changed meanwhile. */
  async #withServed<T>(
    saltenv: string,
    path: string,
    fetch: (served: RemoteFile) => Promise<T>,
  ): Promise<T | undefined> {
    for (let tries = 1; ; tries++) {
      const served = await this.stat(saltenv, path);
      try {
        return served && (await fetch(served));
      } catch (error) {
        if (!(error instanceof FileChangedError) || tries === DOWNLOAD_TRIES) throw error;
      }
    }
  }

  async #isCurrent(copy: string, { hash, hashType, size }: RemoteFile): Promise<boolean> {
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
    saltenv: string,
    path: string,
    served: RemoteFile,
    write: (chunk: Uint8Array, loc: number) => Promise<void>,
  ): Promise<void> {
    const digest = createHash(served.hashType);
    const started = performance.now();
    let loc = 0;
    let writing: Promise<unknown> = Promise.resolve();
    while (loc < (served.size ?? Number.POSITIVE_INFINITY)) {
      const [reply] = await Promise.all([this.#mapping('_serve_file', dict({ path, saltenv, loc })), writing]);
      const chunk = bytesOf(reply.get('data'));
      if (!chunk?.length) break;
      digest.update(chunk);
      writing = write(chunk, loc);
      loc += chunk.length;
    }
    await writing;
    this.setup.log?.at('info')?.(`Fetched salt://${path} in '${saltenv}', ${loc} bytes, in ${since(started)}`);
    if (digest.digest('hex') === served.hash) return;
    throw new FileChangedError(`salt://${path} does not match its hash: it keeps changing on the master.`);
  }

  #ask(command: string, fields: Dict): Promise<Value> {
    return this.setup.master.request(command, fields, this.setup.signal);
  }

  async #paths(command: string, saltenv: string, prefix: string): Promise<string[]> {
    return (await this.#names(command, dict({ saltenv, prefix }))).sort(compareText);
  }

  /** A failure is never read as an empty list, which `file.recurse` with `clean` would act on. */
  async #names(command: string, fields: Dict): Promise<string[]> {
    const names = sequenceOf(await this.#ask(command, fields));
    if (!names) throw failed(`an answer to ${command}`);
    return names.map(str);
  }

  async #mapping(command: string, fields: Dict): Promise<Dict> {
    const reply = await this.#ask(command, fields);
    if (reply instanceof Dict) return reply;
    throw failed(`an answer to ${command}`);
  }
}

function hashesOfCopies(): Map<string, FileHashes> {
  return new Map();
}

function failed(what: string): SaltError {
  return new SaltError(`The master's file server failed to give ${what}. See the master's log.`);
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
