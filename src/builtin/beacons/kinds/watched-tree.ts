import { type BigIntStats, type FSWatcher, lstatSync, readdirSync, statSync, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { errorCode } from '../../../core/errors.js';

export interface Change {
  /** The watched folder that holds the path, or the watched path itself. */
  readonly watched: string;
  readonly path: string;
  /** Salt's name in a `mask`, such as `create`. */
  readonly kind: string;
  readonly isFolder: boolean;
}

export interface TreeSettings {
  readonly recurse: boolean;
  /** Folders that appear later are watched too. */
  readonly autoAdd: boolean;
  readonly excludes: (path: string) => boolean;
}

/** Only these fields are kept of each file, because a whole `Stats` is large. */
interface Snapshot {
  /** The inode goes with its time of creation, because inode numbers are used again at once. */
  readonly identity: string;
  readonly content: string;
  readonly changed: bigint;
  readonly isFolder: boolean;
  readonly isEmpty: boolean;
}

function snapshotOf(path: string, stat: typeof statSync): Snapshot | undefined {
  let found: BigIntStats | undefined;
  try {
    found = stat(path, { bigint: true, throwIfNoEntry: false });
  } catch (error) {
    if (errorCode(error) !== 'ENOTDIR') throw error;
  }
  if (!found) return undefined;
  const { ino, birthtimeNs, size, mtimeNs, ctimeNs } = found;
  const shape = { isFolder: found.isDirectory(), isEmpty: size === 0n };
  return { identity: `${ino} ${birthtimeNs}`, content: `${size} ${mtimeNs}`, changed: ctimeNs, ...shape };
}

/** The kinds of change between two snapshots of a path. */
function kindsOf(before: Snapshot | undefined, after: Snapshot | undefined): string[] {
  if (!after) return before ? ['delete'] : ['create', 'delete'];
  const written = after.isFolder ? [] : ['modify', 'close_write'];
  if (!before) return ['create', ...(after.isEmpty ? written.slice(1) : written)];
  // Editors, and `file.managed`, write a file by moving a new one over it.
  if (before.identity !== after.identity) return ['moved_to', ...written];
  if (before.content !== after.content) return written;
  return before.changed === after.changed ? [] : ['attrib'];
}

/**
 * One watched file or folder. Node tells only which name in a folder was touched, so what happened to it is found
 * by comparing it with how it was before.
 */
export class WatchedTree {
  readonly #folders = new Map<string, { readonly watcher: FSWatcher; readonly entries: Map<string, Snapshot> }>();
  readonly #touched = new Set<string>();
  #root: Snapshot | undefined;

  constructor(
    private readonly path: string,
    private readonly settings: TreeSettings,
  ) {
    this.#root = snapshotOf(path, statSync);
    if (this.#root?.isFolder) this.#watch(path);
  }

  /** The changes since the last call. */
  changes(): Change[] {
    const changes = this.#rootChanges();
    // An exclusion can throw, so it is tested here and not in a watcher's callback, where that would end the daemon.
    for (const path of this.#touched) if (this.settings.excludes(path)) this.#touched.delete(path);
    const compared = Array.from(this.#touched, (path) => {
      this.#touched.delete(path);
      return { path, before: this.#folders.get(dirname(path))?.entries.get(path), after: snapshotOf(path, lstatSync) };
    });
    const arrived = new Set(
      compared.map(({ before, after }) => after?.identity !== before?.identity && after?.identity),
    );
    const left = new Set(compared.map(({ before, after }) => !after && before?.identity));
    for (const { path, before, after } of compared) {
      const [watched, isFolder] = [dirname(path), (after ?? before)?.isFolder === true];
      let kinds = kindsOf(before, after);
      if (before && !after && arrived.has(before.identity)) kinds = ['moved_from'];
      if (!before && after && left.has(after.identity)) kinds = ['moved_to'];
      changes.push(...kinds.map((kind) => ({ watched, path, kind, isFolder })));
      this.#remember(path, before, after);
    }
    return changes;
  }

  close(): void {
    this.#unwatch(this.path);
  }

  #rootChanges(): Change[] {
    const { path } = this;
    const [before, after] = [this.#root, snapshotOf(path, statSync)];
    const isFolder = (after ?? before)?.isFolder === true;
    const replaced = before?.identity !== after?.identity;
    this.#root = after;
    if (replaced) this.#unwatch(path);
    if (replaced && after?.isFolder) this.#watch(path);
    if (!replaced && (isFolder || !after)) return [];
    return (after ? kindsOf(before, after) : ['delete_self']).map((kind) => ({ watched: path, path, kind, isFolder }));
  }

  #remember(path: string, before: Snapshot | undefined, after: Snapshot | undefined): void {
    const entries = this.#folders.get(dirname(path))?.entries;
    if (after) entries?.set(path, after);
    else entries?.delete(path);
    if (before?.identity === after?.identity) return;
    if (before?.isFolder) this.#unwatch(path);
    if (after?.isFolder && entries && this.settings.autoAdd) this.#watch(path, true);
  }

  /** What a new folder already holds is new too. */
  #watch(folder: string, isNew = false): void {
    const { recurse, excludes } = this.settings;
    const entries = new Map<string, Snapshot>();
    try {
      const watcher = watch(folder, (_, name) => {
        // An event about the folder itself comes under its own name.
        const path = join(folder, name ?? '');
        const isOwn = folder.endsWith(`/${name}`) && !entries.has(path) && !lstatSync(path, { throwIfNoEntry: false });
        if (name && !isOwn) this.#touched.add(path);
      });
      this.#folders.set(folder, { watcher: watcher.on('error', () => watcher.close()), entries });
      for (const path of readdirSync(folder).map((name) => join(folder, name))) {
        const snapshot = isNew || excludes(path) ? undefined : snapshotOf(path, lstatSync);
        if (isNew) this.#touched.add(path);
        if (snapshot) entries.set(path, snapshot);
        if (snapshot?.isFolder && recurse) this.#watch(path);
      }
    } catch (error) {
      // A folder that has gone again is reported by its parent.
      if (errorCode(error) === 'ENOENT') return;
      this.#unwatch(folder);
      throw error;
    }
  }

  #unwatch(root: string): void {
    for (const [folder, { watcher }] of this.#folders) {
      if (folder !== root && !folder.startsWith(root === '/' ? root : `${root}/`)) continue;
      watcher.close();
      this.#folders.delete(folder);
    }
  }
}
