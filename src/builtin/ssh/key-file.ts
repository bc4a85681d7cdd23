import { closeSync, constants, fchownSync, fstatSync, mkdirSync, openSync, readFileSync, type Stats } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { isWithin } from '../../core/confine.js';
import { CommandError, errorCode } from '../../core/errors.js';
import { locateNoRoom } from '../../core/full-disk.js';
import { isDirectory, lstatOf, permissionBits } from '../../system/files/inspect.js';
import { joinLines, storedLines } from '../../system/files/lines.js';
import { trustedPath } from '../../system/files/paths.js';
import type { User } from '../../system/passwd.js';
import { utf8 } from '../../value/encodings.js';

const LARGEST_MIB = 64;

const FOLDER = constants.O_RDONLY | constants.O_DIRECTORY | constants.O_NOFOLLOW;
/** Without O_NONBLOCK, opening a named pipe would wait for ever. */
const FILE = constants.O_RDONLY | constants.O_NOFOLLOW | constants.O_NONBLOCK;

/** A name in a folder that is open, which nobody can swap for another. This stands in for `openat`. */
function inside(folder: number, name: string): string {
  return `/proc/self/fd/${folder}/${name}`;
}

/** One of OpenSSH's lists of keys. It may be in a folder where its user can replace anything at any moment. */
export class KeyFile {
  constructor(
    readonly path: string,
    /** This user owns a new file, and new folders within their home. */
    private readonly owner: User | undefined,
  ) {}

  /** The file's lines, or undefined if there is no file. */
  async read(): Promise<string[] | undefined> {
    try {
      return await this.#inFolder(false, (path) => {
        const file = openSync(path, FILE);
        try {
          this.#requirePlain(fstatSync(file));
          return storedLines(utf8.decode(readFileSync(file)));
        } finally {
          closeSync(file);
        }
      });
    } catch (error) {
      if (errorCode(error) === 'ENOENT' || errorCode(error) === 'ENOTDIR') return undefined;
      throw error;
    }
  }

  async write(lines: readonly string[]): Promise<void> {
    const { owner } = this;
    if (owner && isWithin(owner.home, this.path) && !isDirectory(owner.home)) {
      throw new CommandError(`The home folder ${owner.home} of the user ${owner.name} does not exist`);
    }
    await this.#inFolder(true, (path) => {
      const old = lstatOf(path);
      if (old) this.#requirePlain(old);
      const newMode = owner ? 0o600 : 0o644;
      return writeAtomic(path, utf8.encode(joinLines(lines)), {
        mode: old ? permissionBits(old) : newMode,
        owner: process.geteuid?.() === 0 ? (old ?? owner) : undefined,
      });
    });
  }

  #requirePlain(stats: Stats): void {
    if (!stats.isFile() || stats.size > LARGEST_MIB * 1024 * 1024) {
      throw new CommandError(`${this.path} is not a regular file of at most ${LARGEST_MIB} MiB`);
    }
  }

  async #inFolder<T>(create: boolean, use: (path: string) => T | Promise<T>): Promise<T> {
    const path = trustedPath(resolve(this.path));
    const home = this.owner && create ? trustedPath(resolve(this.owner.home)) : undefined;
    const names = dirname(path).split('/').filter(Boolean);
    let [folder, reached] = [openSync('/', FOLDER), ''];
    try {
      for (const name of names) {
        const isNew = create && !lstatOf(inside(folder, name));
        reached += `/${name}`;
        const owner = isNew && home && isWithin(home, reached) ? this.owner : undefined;
        if (isNew) mkdirSync(inside(folder, name), owner ? 0o700 : 0o755);
        const parent = folder;
        folder = openSync(inside(parent, name), FOLDER);
        closeSync(parent);
        if (owner && process.geteuid?.() === 0) fchownSync(folder, owner.uid, owner.gid);
      }
      return await use(inside(folder, basename(path)));
    } catch (error) {
      locateNoRoom(error, this.path);
      if (error instanceof Error) error.message = error.message.replace(/\/proc\/self\/fd\/[^':]*/g, () => this.path);
      throw error;
    } finally {
      closeSync(folder);
    }
  }
}
