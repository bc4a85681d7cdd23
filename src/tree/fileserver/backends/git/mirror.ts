import { createHash } from 'node:crypto';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { mkdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../../../config/opts.js';
import { writeAtomic } from '../../../../core/atomic-write.js';
import { BoundedCache } from '../../../../core/bounded-cache.js';
import { CommandError, isExplained, messageOf } from '../../../../core/errors.js';
import { Lock } from '../../../../core/lock.js';
import type { FileHost } from '../source.js';
import { Blobs } from './blobs.js';
import { type GitOrigin, shownUrl } from './origin.js';
import type { RefType } from './remotes.js';
import { Repository } from './repository.js';
import { Tree } from './tree.js';

const LAYOUT_VERSION = 'v1';
const REMEMBERED_PATHS = 200_000;
const REMEMBERED_COMMITS = 1000;
const FIRST_FETCH_WAIT_MS = 20_000;
const POLL_MS = 50;

/** A remote as one fetch found it: each name with its object's ID. */
export interface Refs {
  readonly branch: ReadonlyMap<string, string>;
  readonly tag: ReadonlyMap<string, string>;
  readonly commits: BoundedCache<string, Promise<string | undefined>>;
}

/** This text stands in the list of refs until a fetch has succeeded, so that readers do not wait for one. */
const NEVER_FETCHED = 'never fetched\n';

export function isCommitName(name: string): boolean {
  return /^[\da-f]{7,64}$/i.test(name);
}

export function mirrorsFolder(opts: Opts): string {
  return join(opts.get('cachedir'), 'git', LAYOUT_VERSION);
}

/** This process's one view of a remote's copy. */
export function mirrorOf({ opts, caches }: FileHost, origin: GitOrigin): Mirror {
  const { url, refspecs, login, privkey, sslVerify, depth } = origin;
  const identity = JSON.stringify([url, refspecs, login?.user, privkey, sslVerify, depth]);
  const folder = join(mirrorsFolder(opts), createHash('sha256').update(identity).digest('hex'));
  const mirrors = caches.of(openMirrors);
  const mirror = mirrors.get(folder) ?? new Mirror(folder, origin);
  mirrors.set(folder, mirror);
  return mirror;
}

/** The map is bounded by the number of remotes in the config. */
function openMirrors(): Map<string, Mirror> {
  return new Map();
}

/**
 * The local copy of a remote, which processes and threads share. Readers go by a list of refs that is replaced in one
 * step after a whole fetch, so they never see a part of one.
 */
export class Mirror {
  readonly #repository: Repository;
  readonly #blobs: Blobs;
  readonly #listPath: string;
  readonly #holdPath: string;
  readonly #trees = new BoundedCache<string, Promise<Tree>>(REMEMBERED_PATHS);
  #known: { readonly version: string; readonly refs: Refs | undefined } | undefined;
  #fetchedAt = Number.NEGATIVE_INFINITY;
  #waitUntil: number | undefined;

  constructor(
    readonly folder: string,
    private readonly origin: GitOrigin,
  ) {
    this.#repository = new Repository(join(folder, 'repository'));
    this.#blobs = new Blobs(folder, this.#repository);
    this.#listPath = join(folder, 'refs');
    this.#holdPath = join(folder, 'hold');
  }

  /** Whether a fetch, even one that failed, has left its list of refs. */
  get exists(): boolean {
    return existsSync(this.#listPath);
  }

  /** The refs, or undefined if no fetch has ever succeeded. A master fetches in the background; others fetch here. */
  async refs(host: FileHost): Promise<Refs | undefined> {
    if (host.opts.role === 'master') await this.#awaitFirstFetch(host.signal);
    else if (performance.now() - this.#fetchedAt >= this.origin.intervalMs || (this.#known?.refs && !this.exists))
      await this.update(host);
    const stats = statSync(this.#listPath, { throwIfNoEntry: false });
    const version = [stats?.ino, stats?.size, stats?.ctimeMs].join();
    if (this.#known?.version !== version) this.#known = { version, refs: parseRefs(this.#readList()) };
    return this.#known.refs;
  }

  /** The files of the first kind of ref that has this name. */
  async tree(refs: Refs, name: string, types: readonly RefType[]): Promise<Tree | undefined> {
    for (const type of types) {
      const id = type === 'sha' ? await this.#commit(refs, name) : refs[type].get(name);
      if (id !== undefined) return this.#trees.get(id) ?? this.#readTree(id);
    }
    return undefined;
  }

  /** Fetches the remote. A failure is logged, and leaves the last good copy in service. `afresh` reuses none of it. */
  async update({ log, signal }: FileHost, { afresh = false } = {}): Promise<'changed' | 'unchanged' | 'failed'> {
    const url = shownUrl(this.origin.url);
    try {
      if (existsSync(this.#holdPath)) {
        log.warn(`The git remote ${url} is locked, so it is not fetched. To undo that: salt-run fileserver.clear_lock`);
        return 'failed';
      }
      await this.#makeFolder();
      const changed = await this.#fetchLock.hold({}, signal, () => this.#fetch(signal, afresh));
      if (changed) log.info(`Fetched changes from the git remote ${url}.`);
      return changed ? 'changed' : 'unchanged';
    } catch (error) {
      signal.throwIfAborted();
      if (!isExplained(error)) throw error;
      const outcome = parseRefs(this.#readList()) ? 'The last good copy stays in service' : 'There is no copy to serve';
      log.error(`The git remote ${url} could not be fetched. ${outcome}. The cause: ${messageOf(error)}`);
      return 'failed';
    } finally {
      this.#fetchedAt = performance.now();
    }
  }

  /** Keeps the copy as it is until `clearLock`. */
  async lock(): Promise<void> {
    await this.#makeFolder();
    await writeAtomic(this.#holdPath, '', { mode: 0o600 });
  }

  /** Removes the lock. The result is false if there is none, or only that of a fetch that is still at work. */
  async clearLock(): Promise<boolean> {
    const held = existsSync(this.#holdPath);
    await rm(this.#holdPath, { force: true });
    return this.#fetchLock.clearDead({}) || held;
  }

  get #fetchLock(): Lock {
    return new Lock(join(this.folder, 'lock'));
  }

  async #makeFolder(): Promise<void> {
    await mkdir(join(this.folder, '../../..'), { recursive: true });
    await mkdir(this.folder, { recursive: true, mode: 0o700 });
  }

  async #fetch(signal: AbortSignal, afresh: boolean): Promise<boolean> {
    const before = this.#readList();
    try {
      await this.#repository[afresh ? 'fetchAfresh' : 'fetch'](this.origin, signal);
    } catch (error) {
      if (before === undefined && !signal.aborted) await writeAtomic(this.#listPath, NEVER_FETCHED, { mode: 0o600 });
      throw error;
    }
    const format = '--format=%(objectname) %(objecttype)%(*objecttype) %(refname)';
    const after = await this.#repository.run(['for-each-ref', format], { signal });
    if (after === before) return false;
    await writeAtomic(this.#listPath, after, { mode: 0o600 });
    // Readers may still be at work on the previous commits, whose files therefore last until the next change.
    await this.#blobs.keepOnly(`${before ?? ''}${after}`.match(/^[\da-f]{40,}/gm) ?? [], signal);
    return true;
  }

  #readList(): string | undefined {
    return existsSync(this.#listPath) ? readFileSync(this.#listPath, 'utf8') : undefined;
  }

  /** A master fetches again at once when a copy that was in use is removed, so readers wait for that too. */
  async #awaitFirstFetch(signal: AbortSignal): Promise<void> {
    const wasInUse = this.#known?.refs !== undefined || Number.isFinite(this.#fetchedAt);
    while (!this.exists && (wasInUse || existsSync(this.folder))) {
      this.#waitUntil ??= performance.now() + FIRST_FETCH_WAIT_MS;
      if (performance.now() > this.#waitUntil) return;
      await sleep(POLL_MS, undefined, { signal });
    }
    this.#waitUntil = undefined;
  }

  /** Only hexadecimal digits ever reach git from a request. */
  #commit({ commits }: Refs, name: string): Promise<string | undefined> | undefined {
    if (!isCommitName(name)) return undefined;
    const lookup =
      commits.get(name) ??
      this.#repository
        .run(['cat-file', '--batch-check'], { stdin: `${name}^{commit}\n` })
        .then((answer) => /^(\w+) commit /.exec(answer)?.[1])
        // Git also takes a tag that is named like a hash, which 'ref_types' may have ruled out.
        .then((id) => (id?.startsWith(name.toLowerCase()) ? id : undefined));
    commits.set(name, lookup);
    lookup.catch(() => commits.delete(name));
    return lookup;
  }

  async #readTree(id: string): Promise<Tree> {
    const reading = Tree.read(this.#repository, this.#blobs, id);
    this.#trees.set(id, reading);
    try {
      this.#trees.set(id, reading, Math.min((await reading).size + 1, REMEMBERED_PATHS));
      return await reading;
    } catch (error) {
      this.#trees.delete(id);
      if (!isExplained(error)) throw error;
      throw new CommandError(
        `The copy of ${shownUrl(this.origin.url)} in ${this.folder} is unreadable: ${error.message}`,
      );
    }
  }
}

function parseRefs(list: string | undefined): Refs | undefined {
  if (list === undefined || list === NEVER_FETCHED) return undefined;
  const [branch, tag] = [new Map<string, string>(), new Map<string, string>()];
  const line = /^(\w+) (?:commit|tagcommit|tagtag) refs\/(tags|remotes\/origin)\/(.+)$/gm;
  for (const [, id = '', kind, name = ''] of list.matchAll(line)) {
    if (name !== 'HEAD') (kind === 'tags' ? tag : branch).set(name, id);
  }
  return { branch, tag, commits: new BoundedCache(REMEMBERED_COMMITS) };
}
