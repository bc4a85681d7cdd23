import { chmodSync, constants, lchownSync, mkdirSync, type Stats } from 'node:fs';
import { dirname, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { Dict } from '../../value/value.js';
import { findGroup, findUser } from '../passwd.js';
import { type Account, showMode } from './arguments.js';
import { isDirectory, lstatOf, permissionBits, systemPath } from './inspect.js';
import type { FileAccess } from './replace-file.js';

/** An account as the user named it. It has no ID if it does not exist, as may be so in a dry run. */
interface Named {
  readonly name: Account;
  readonly id: number | undefined;
}

export async function userId(user: Account): Promise<number | undefined> {
  return typeof user === 'number' ? user : ((await findUser(user))?.uid ?? digitsOf(user));
}

export async function groupId(group: Account): Promise<number | undefined> {
  return typeof group === 'number' ? group : ((await findGroup(group))?.gid ?? digitsOf(group));
}

function digitsOf(name: string): number | undefined {
  return /^\d{1,10}$/.test(name) ? Number(name) : undefined;
}

/** An ID that has no name stays a number. */
export async function userName(uid: number): Promise<Account> {
  return (await findUser(uid))?.name ?? uid;
}

export async function groupName(gid: number): Promise<Account> {
  return (await findGroup(gid))?.name ?? gid;
}

/** The owner, group and mode that something should have. Each that is null is left as it is. */
export class Permissions {
  constructor(
    readonly user: Named | null = null,
    readonly group: Named | null = null,
    readonly mode: number | null = null,
  ) {}

  static async of(user: Account | null, group: Account | null, mode: number | null = null): Promise<Permissions> {
    return new Permissions(
      user === null ? null : { name: user, id: await userId(user) },
      group === null ? null : { name: group, id: await groupId(group) },
      mode,
    );
  }

  withMode(mode: number | null): Permissions {
    return new Permissions(this.user, this.group, mode);
  }

  /** A phrase for each account that does not exist, such as `User bob`. */
  missingAccounts(): string[] {
    return [
      ...(this.user && this.user.id === undefined ? [`User ${this.user.name}`] : []),
      ...(this.group && this.group.id === undefined ? [`Group ${this.group.name}`] : []),
    ];
  }

  /** An account that does not exist is an error here, so call this before changing anything. */
  access(): FileAccess {
    const missing = this.missingAccounts().map((who) => `${who} is not available${who.startsWith('User') ? ' ' : ''}`);
    if (missing.length > 0) throw new CommandError(missing.join(''));
    return { uid: this.user?.id, gid: this.group?.id, mode: this.mode ?? undefined };
  }

  /** What would have to change, as Salt reports it. A symbolic link has no mode. */
  drift(stats: Pick<Stats, 'uid' | 'gid' | 'mode'>): Dict {
    const changes = new Dict();
    if (this.user && this.user.id !== stats.uid) changes.set('user', this.user.name);
    if (this.group && this.group.id !== stats.gid) changes.set('group', this.group.name);
    const isLink = (stats.mode & constants.S_IFMT) === constants.S_IFLNK;
    if (this.mode !== null && this.mode !== permissionBits(stats) && !isLink) {
      changes.set('mode', showMode(this.mode));
    }
    return changes;
  }

  /** The result is what changed. A symbolic link is itself changed, and a path that has gone is no error. */
  enforce(path: string): Dict {
    const { uid = -1, gid = -1, mode } = this.access();
    const stats = lstatOf(path);
    if (!stats) return new Dict();
    const changes = this.drift(stats);
    if (changes.has('user') || changes.has('group')) lchownSync(systemPath(path), uid, gid);
    // A change of owner clears the set-ID bits, so the mode is set even if it was right.
    if (changes.size > 0 && !stats.isSymbolicLink()) chmodSync(systemPath(path), mode ?? permissionBits(stats));
    return changes;
  }

  /** A file's folders get its owner, and the right to enter them wherever the file's mode grants anything. */
  forParents(dirMode: number | null): Permissions {
    if (dirMode !== null || this.mode === null) return this.withMode(dirMode);
    const bits = this.mode & 0o777;
    return this.withMode(bits | ((bits >> 1) & 0o111) | ((bits >> 2) & 0o111));
  }
}

/** Makes a folder and its missing parents, each with these permissions. */
export function makeFolders(path: string, permissions: Permissions = new Permissions()): void {
  const folder = resolve(path);
  if (isDirectory(folder)) return;
  if (lstatOf(folder)) throw new CommandError(`The path '${folder}' already exists and is not a directory`);
  const { mode } = permissions.access();
  makeFolders(dirname(folder), permissions);
  // `recursive` only forgives a state running in parallel that has just made it.
  mkdirSync(folder, { mode: mode === undefined ? 0o777 : 0o700, recursive: true });
  permissions.enforce(folder);
}
