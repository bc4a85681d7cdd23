import { existsSync, linkSync, lstatSync, readFileSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import type { Role } from '../../config/options/option.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { packagePath } from '../../core/bundle.js';
import { quoteWord } from '../../core/shell-words.js';

const NAMES = {
  master: ['salt', 'salt-api', 'salt-cp', 'salt-key', 'salt-master', 'salt-run'],
  minion: ['salt-call', 'salt-minion'],
} as const;
/** The first is the only one that cron and every `sudo` search. */
const FOLDERS = ['/usr/bin', '/usr/local/bin', '/usr/local/sbin'];
const ASIDE = '.salt';
const MARK = "#!/bin/sh\n# Written by 'saltpan switch'.";

/** Returns the words that run one of this installation's commands whatever `PATH` is, and after an upgrade too. */
export function ourCommand(name: string): string[] {
  const root = dirname(packagePath('bin'));
  // A package runs each release from a folder of its own, and keeps links to the newest two folders above.
  if (basename(dirname(root)) === 'releases') return [join(root, '../../bin', name)];
  const script = join(root, 'bin', name);
  const flags = /exec \S*node (.*) "\$0"/.exec(readFileSync(script, 'utf8'))?.[1]?.split(' ') ?? [];
  return [process.execPath, ...flags, script];
}

/** Says whether the path leads into an installation of Saltpan. */
export function isSaltpans(path: string): boolean {
  if (!existsSync(path)) return false;
  // The tarball's commands are one folder further out.
  return ['..', '../lib'].some((root) =>
    existsSync(join(dirname(realpathSync.native(path)), root, 'dist/lib/saltpan.js')),
  );
}

/**
 * One role's commands on `PATH`. Each becomes a script that runs Saltpan's, and not a link, through which an installer
 * might write. What was there is kept beside it. The files themselves say what has been done, so any step can be repeated.
 */
export class Commands {
  readonly #all: readonly string[];

  constructor(
    role: Role,
    private readonly folders: readonly string[] = FOLDERS,
  ) {
    this.#all = folders.flatMap((folder) => NAMES[role].map((name) => join(folder, name)));
  }

  /** The paths that `take` sees to. */
  paths(): string[] {
    return this.#all.filter((path) => (dirname(path) === this.folders[0] || isThere(path)) && !isSaltpans(path));
  }

  /** The paths that run Saltpan whichever daemon is in place, because it was installed there. */
  installed(): string[] {
    return this.#all.filter(isSaltpans);
  }

  async take(): Promise<void> {
    for (const path of this.paths()) {
      const script = `${MARK}\nexec ${ourCommand(basename(path)).map(quoteWord).join(' ')} "$@"\n`;
      const found = textOf(path);
      if (found === script) continue;
      if (isThere(path) && !found.startsWith(MARK)) {
        rmSync(path + ASIDE, { force: true });
        linkSync(path, path + ASIDE);
      }
      await writeAtomic(path, script, { mode: 0o755, durable: true });
    }
  }

  giveBack(): void {
    for (const path of this.#all) {
      // Installing saltpan-minion has dpkg move the script aside, and removing it brings that file back.
      const script = [path, `${path}.distrib`].find((one) => textOf(one).startsWith(MARK));
      // What is not our script came with an upgrade of Salt, and is newer than the copy.
      if (script && existsSync(path + ASIDE)) renameSync(path + ASIDE, script);
      else if (script) rmSync(script);
      rmSync(path + ASIDE, { force: true });
    }
  }
}

/** Returns where the program that was at this path is now. */
export function originalOf(path: string): string {
  return textOf(path).startsWith(MARK) ? path + ASIDE : path;
}

function isThere(path: string): boolean {
  return lstatSync(path, { throwIfNoEntry: false }) !== undefined;
}

function textOf(path: string): string {
  return existsSync(path) ? readFileSync(path, 'utf8') : '';
}
