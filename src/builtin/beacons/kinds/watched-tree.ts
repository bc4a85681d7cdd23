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
  /** Also watch folders that appear later. */
  readonly autoAdd: boolean;
  readonly excludes: (path: string) => boolean;
}

/** What is kept of each file, which is much less than its `Stats`. */
interface Seen {
  /** Its inode, and when that was made, since inodes are used again at once. */
  readonly identity: string;
  readonly content: string;
  readonly changed: bigint;
  readonly isFolder: boolean;
  readonly isEmpty: boolean;
}

function look(path: string, stat: typeof statSync): Seen | undefined {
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

/** The kinds of change between two looks at a path. */
function kindsOf(before: Seen | undefined, after: Seen | undefined): string[] {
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
  readonly #folders = new Map<string, { readonly watcher: FSWatcher; readonly entries: Map<string, Seen> }>();
  readonly #touched = new Set<string>();
  #root: Seen | undefined;

  constructor(
    private readonly path: string,
    private readonly settings: TreeSettings,
  ) {
    this.#root = look(path, statSync);
    if (this.#root?.isFolder) this.#watch(path);
  }

  /** Those since the last call. */
  changes(): Change[] {
    const changes = this.#rootChanges();
    const looks = Array.from(this.#touched, (path) => {
      this.#touched.delete(path);
      return { path, before: this.#folders.get(dirname(path))?.entries.get(path), after: look(path, lstatSync) };
    });
    const arrived = new Set(looks.map(({ before, after }) => after?.identity !== before?.identity && after?.identity));
    const left = new Set(looks.map(({ before, after }) => !after && before?.identity));
    for (const { path, before, after } of looks) {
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
    const [before, after] = [this.#root, look(path, statSync)];
    const isFolder = (after ?? before)?.isFolder === true;
    const replaced = before?.identity !== after?.identity;
    this.#root = after;
    if (replaced) this.#unwatch(path);
    if (replaced && after?.isFolder) this.#watch(path);
    if (!replaced && (isFolder || !after)) return [];
    return (after ? kindsOf(before, after) : ['delete_self']).map((kind) => ({ watched: path, path, kind, isFolder }));
  }

  #remember(path: string, before: Seen | undefined, after: Seen | undefined): void {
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
    const touch = (path: string): unknown => excludes(path) || this.#touched.add(path);
    const entries = new Map<string, Seen>();
    try {
      const watcher = watch(folder, (_, name) => {
        // An event about the folder itself comes under its own name.
        const path = join(folder, name ?? '');
        const isOwn = folder.endsWith(`/${name}`) && !entries.has(path) && !lstatSync(path, { throwIfNoEntry: false });
        if (name && !isOwn) touch(path);
      });
      this.#folders.set(folder, { watcher: watcher.on('error', () => watcher.close()), entries });
      for (const path of readdirSync(folder).map((name) => join(folder, name))) {
        const seen = isNew || excludes(path) ? undefined : look(path, lstatSync);
        if (isNew) touch(path);
        if (seen) entries.set(path, seen);
        if (seen?.isFolder && recurse) this.#watch(path);
      }
    } catch (error) {
      // One that has gone again is reported by its parent.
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
