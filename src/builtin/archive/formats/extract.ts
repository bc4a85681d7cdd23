import {
  chmodSync,
  closeSync,
  lchownSync,
  linkSync,
  lutimesSync,
  mkdirSync,
  openSync,
  renameSync,
  rmSync,
  type Stats,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { isWithin } from '../../../core/confine.js';
import { CommandError } from '../../../core/errors.js';
import { locateNoRoom } from '../../../core/full-disk.js';
import { runProgram } from '../../../core/process.js';
import { removeAbandoned, temporaryIn } from '../../../core/temporary-files.js';
import { lstatOf } from '../../../system/files/inspect.js';
import { followLinks, withAncestors } from '../../../system/files/paths.js';
import { groupId, userId } from '../../../system/files/permissions.js';
import { swapInLink } from '../../../system/files/trees.js';
import type { Archive, Member, Sink } from './member.js';
import type { ExtractOptions } from './options.js';
import { readArchive } from './read.js';

/** The folder to extract into, which nothing from an archive can leave. */
export class ExtractionRoot {
  readonly path: string;

  constructor(folder: string) {
    this.path = followLinks(folder);
  }

  /**
   * Where a name from an archive belongs. The folders on the way are resolved and must be inside. The last part may
   * be a link to anywhere, so it must be replaced, never opened.
   */
  pathOf(name: string): string {
    const parts = name.split('/').filter((part) => part !== '' && part !== '.');
    if (parts.length === 0) return this.path;
    const path = join(this.path, ...parts);
    const parent = parts.includes('..') || name.includes('\0') ? undefined : nearestReal(dirname(path));
    if (parent === undefined || !isWithin(this.path, parent)) {
      throw new CommandError(`Refusing to extract '${name}': it would land outside ${this.path}`);
    }
    return join(parent, basename(path));
  }
}

/** Resolves links like `followLinks`, but also works when a file stands where one of the folders should. */
function nearestReal(folder: string): string {
  if (lstatOf(folder)) return followLinks(folder);
  return join(nearestReal(dirname(folder)), basename(folder));
}

/** The members that the options select, under the names that they will have. */
export function chosenMembers(members: readonly Member[], options: ExtractOptions): Member[] {
  return members.flatMap((member) => renamed(member, options) ?? []);
}

function renamed(member: Member, { select, rename, retarget }: ExtractOptions): Member | undefined {
  const name = select(member) ? rename(member.name) : '';
  if (name === '') return undefined;
  return { ...member, name, target: (member.kind === 'hardlink' ? rename : retarget)(member.target) };
}

/** An archive that is on this machine and has been listed, with where and how to extract it. */
export interface ListedArchive {
  readonly archive: Archive;
  readonly members: readonly Member[];
  readonly folder: string;
  readonly options: ExtractOptions;
  readonly signal: AbortSignal;
}

/** Extracts into a folder that exists. The names of all members are checked first. */
export async function extractArchive({ archive, members, folder, options, signal }: ListedArchive): Promise<void> {
  const root = new ExtractionRoot(folder);
  const chosen = chosenMembers(members, options);
  for (const { name, kind, target } of chosen) {
    root.pathOf(name);
    if (kind === 'hardlink') root.pathOf(target);
  }
  if (options.forTar) refuseOwnLinks(root, chosen);
  if (options.forTar) return runTar([`--file=${resolve(archive.path)}`, ...options.forTar], root.path, signal);
  const keepsOwners = options.keepOwners && process.geteuid?.() === 0;
  const owners = keepsOwners ? await localIds(options.numericOwners ? [] : members) : undefined;
  const extraction = new Extraction(root, options, owners);
  try {
    await readArchive(archive, (member) => extraction.take(member), signal);
  } finally {
    extraction.finish();
  }
}

/** tar makes links as it goes, so a path through one of them cannot be checked beforehand. */
function refuseOwnLinks(root: ExtractionRoot, members: readonly Member[]): void {
  const links = new Set(members.filter(({ kind }) => kind === 'symlink').map(({ name }) => root.pathOf(name)));
  for (const { name, kind, target } of members) {
    const paths = (kind === 'hardlink' ? [name, target] : [name]).map((one) => root.pathOf(one));
    const passed = [...paths.slice(1), ...paths.flatMap((path) => withAncestors(dirname(path)))];
    if (passed.some((path) => links.has(path))) {
      throw new CommandError(
        `Refusing to extract '${name}': through a link of the archive it could land outside ${root.path}`,
      );
    }
  }
}

async function runTar(options: readonly string[], cwd: string, signal: AbortSignal): Promise<void> {
  const { retcode, stderr } = await runProgram(['tar', '--extract', ...options], { cwd, signal });
  if (retcode !== 0) throw new CommandError(`tar failed: ${stderr.toString().trim()}`);
}

interface LocalIds {
  readonly users: ReadonlyMap<string | undefined, number | undefined>;
  readonly groups: ReadonlyMap<string | undefined, number | undefined>;
}

/** This machine's numbers for the owners that the archive names. */
async function localIds(members: readonly Member[]): Promise<LocalIds> {
  const [users, groups] = [new Map<string, number | undefined>(), new Map<string, number | undefined>()];
  for (const { owner: { user, group } = {} } of members) {
    if (user && !users.has(user)) users.set(user, await userId(user));
    if (group && !groups.has(group)) groups.set(group, await groupId(group));
  }
  return { users, groups };
}

class Extraction {
  readonly #folders: Member[] = [];
  readonly #cleared = new Set<string>();
  #abandonFile: (() => void) | undefined;

  constructor(
    private readonly root: ExtractionRoot,
    private readonly options: ExtractOptions,
    private readonly owners: LocalIds | undefined,
  ) {}

  take(original: Member): Sink | undefined {
    const member = renamed(original, this.options);
    if (!member) return undefined;
    // Links from earlier members are on disk by now, so each place is worked out afresh.
    const path = this.root.pathOf(member.name);
    const present = lstatOf(path);
    if (present && this.#keepsExisting(present, member)) return undefined;
    if (member.kind !== 'folder' && present?.isDirectory()) {
      throw new CommandError(`Unable to extract '${member.name}': ${path} is a directory`);
    }
    mkdirSync(dirname(path), { recursive: true });
    if (!this.#cleared.has(dirname(path))) removeAbandoned(dirname(path));
    this.#cleared.add(dirname(path));
    if (member.kind === 'file') return this.#receive(member, path);
    if (member.kind === 'hardlink') swapInLink(path, (link) => linkSync(this.root.pathOf(member.target), link));
    else if (member.kind === 'symlink') {
      swapInLink(path, (link) => symlinkSync(member.target, link));
      this.#setMetadata(member, path);
    } else {
      if (present && !present.isDirectory()) rmSync(path);
      mkdirSync(path, { recursive: true, mode: 0o700 });
      this.#folders.push({ ...member, name: path });
    }
    return undefined;
  }

  /** Folders get their modes and times last, since they may be read-only and writing in one changes its time. */
  finish(): void {
    this.#abandonFile?.();
    for (const folder of this.#folders.reverse()) this.#setMetadata(folder, folder.name);
  }

  #keepsExisting(present: Stats, { kind, mtime }: Member): boolean {
    const { overwrite, resetFolders } = this.options;
    if (overwrite === 'none') return true;
    if (kind === 'folder' && present.isDirectory()) return !resetFolders;
    return overwrite === 'older' && mtime !== undefined && present.mtime >= mtime;
  }

  #receive(member: Member, path: string): Sink {
    const temporaryPath = temporaryIn(dirname(path));
    const descriptor = openSync(temporaryPath, 'wx', 0o600);
    let isOpen = true;
    const close = (): void => {
      if (isOpen) closeSync(descriptor);
      isOpen = false;
    };
    this.#abandonFile = () => {
      close();
      rmSync(temporaryPath, { force: true });
    };
    return {
      write: (chunk) => {
        try {
          writeFileSync(descriptor, chunk);
        } catch (error) {
          throw locateNoRoom(error, path);
        }
      },
      end: () => {
        close();
        this.#setMetadata(member, temporaryPath);
        renameSync(temporaryPath, path);
      },
    };
  }

  #setMetadata({ kind, owner, mode, mtime }: Member, path: string): void {
    const { owners, options } = this;
    if (owners && owner) {
      const uid = owners.users.get(owner.user) ?? owner.uid ?? -1;
      lchownSync(path, uid, owners.groups.get(owner.group) ?? owner.gid ?? -1);
    }
    if (kind !== 'symlink') {
      const usual = (kind === 'folder' ? 0o777 : 0o666) & ~process.umask();
      chmodSync(path, options.keepModes && mode !== undefined ? mode & ~options.umask : usual);
    }
    if (mtime && options.keepTimes) lutimesSync(path, mtime, mtime);
  }
}
