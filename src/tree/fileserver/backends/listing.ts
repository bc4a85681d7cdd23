import { type Dirent, statSync } from 'node:fs';
import { readdir, readlink, realpath } from 'node:fs/promises';
import { join } from 'node:path';
import { isWithin } from '../../../core/confine.js';
import { errorCode } from '../../../core/errors.js';
import { compareText } from '../../../value/compare.js';

/** The paths of a listing are relative and sorted. */
export interface Listing {
  readonly files: string[];
  readonly dirs: string[];
  readonly emptyDirs: string[];
  /** Each link that stays inside its root, mapped to its target. */
  readonly symlinks: Map<string, string>;
}

export function emptyListing(): Listing {
  return { files: [], dirs: [], emptyDirs: [], symlinks: new Map() };
}

export interface ListingPolicy {
  /** Whether links to folders are entered, and links that lead out of the root are served. */
  readonly followSymlinks: boolean;
  readonly ignoreSymlinks: boolean;
  readonly isIgnored: (path: string) => boolean;
}

/** Everything under the roots whose path starts with `prefix`. Only folders that can hold a match are read. */
export async function listRoots(roots: readonly string[], prefix: string, policy: ListingPolicy): Promise<Listing> {
  const walk = new RootLister(prefix.replace(/^\/+|\/+$/g, ''), policy);
  for (const root of roots) {
    const real = await unlessAbsent(realpath(root));
    if (real !== undefined) await walk.folder(real, '', [real]);
  }
  const sorted = (paths: Set<string>): string[] => [...paths].sort(compareText);
  return {
    files: sorted(walk.files),
    dirs: sorted(walk.dirs),
    emptyDirs: sorted(walk.emptyDirs),
    symlinks: walk.symlinks,
  };
}

class RootLister {
  readonly files = new Set<string>();
  readonly dirs = new Set<string>();
  readonly emptyDirs = new Set<string>();
  readonly symlinks = new Map<string, string>();

  constructor(
    private readonly prefix: string,
    private readonly policy: ListingPolicy,
  ) {}

  /** `trail` holds the real paths from the root down to this folder, which is how a loop of links is seen. */
  async folder(real: string, relative: string, trail: readonly string[]): Promise<void> {
    const entries = await unlessAbsent(readdir(real, { withFileTypes: true }));
    if (entries?.length === 0 && relative !== '' && relative.startsWith(this.prefix)) this.emptyDirs.add(relative);
    await Promise.all((entries ?? []).map((entry) => this.#entry(entry, real, join(relative, entry.name), trail)));
  }

  async #entry(entry: Dirent, parent: string, relative: string, trail: readonly string[]): Promise<void> {
    const wanted = relative.startsWith(this.prefix);
    if (!(wanted || this.prefix.startsWith(`${relative}/`)) || this.policy.isIgnored(relative)) return;
    const path = join(parent, entry.name);
    const real = entry.isSymbolicLink() ? await this.#link(path, relative, trail[0] ?? parent) : path;
    if (real === undefined) return;
    const kind = entry.isSymbolicLink() ? statSync(real, { throwIfNoEntry: false }) : entry;
    if (kind?.isFile() && wanted) this.files.add(relative);
    if (!kind?.isDirectory()) return;
    if (wanted) this.dirs.add(relative);
    const enters = !entry.isSymbolicLink() || (this.policy.followSymlinks && !trail.includes(real));
    if (enters) await this.folder(real, relative, [...trail, real]);
  }

  /** Records a link, and gives the real path to list in its place, if the policy allows one. */
  async #link(path: string, relative: string, root: string): Promise<string | undefined> {
    if (this.policy.ignoreSymlinks) return undefined;
    const target = await unlessAbsent(readlink(path));
    if (target === undefined) return undefined;
    const real = await unlessAbsent(realpath(path));
    const inside = isWithin(root, real ?? (target.startsWith('/') ? target : join(path, '..', target)));
    const listed = relative.startsWith(this.prefix) && (inside || !this.policy.followSymlinks);
    if (listed && !this.symlinks.has(relative)) this.symlinks.set(relative, target);
    return inside || this.policy.followSymlinks ? real : undefined;
  }
}

/** Whether a failed look-up only means that there is nothing to serve at that path. */
export function isAbsence(error: unknown): boolean {
  return ['ENOENT', 'ENOTDIR', 'ELOOP', 'ENAMETOOLONG'].includes(errorCode(error) ?? '');
}

async function unlessAbsent<T>(attempt: Promise<T>): Promise<T | undefined> {
  try {
    return await attempt;
  } catch (error) {
    // One folder that the master may not read must not hide the rest of the tree.
    if (isAbsence(error) || errorCode(error) === 'EACCES') return undefined;
    throw error;
  }
}
