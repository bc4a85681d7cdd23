/** Reads the config and key files for a backup, and puts them back. */
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  realpathSync,
  renameSync,
  type Stats,
  statSync,
} from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { unlessMissing } from '../../config/expand-glob.js';
import type { Opts } from '../../config/opts.js';
import { auditLogPath } from '../../config/paths.js';
import { ConfigReader } from '../../config/read.js';
import { defaultOf } from '../../config/table.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { isWithin } from '../../core/confine.js';
import { findGroup, findUser, localName } from '../../system/passwd.js';

/** The minion on the master's machine has an identity of its own, which a restore must not replace. */
const MINIONS_OWN = ['minion', 'minion.d', 'minion_id', 'grains', 'proxy', 'proxy.d', 'pki/minion', 'pki/proxy'];
/** What an earlier restore set aside, and Saltpan's temporary files and folders. */
const LEFT_OUT = /^\.before-restore-\d+$|^\.?saltpan-.*\.tmp$/;
const KEY_READINGS = 5;

export interface SavedFile {
  /** The path below the part's folder. */
  readonly name: string;
  readonly mode: number;
  readonly user: string;
  readonly group: string;
  /** A folder has none. */
  readonly content?: Buffer;
}

interface Found {
  readonly name: string;
  readonly stats: Stats;
}

/** Lists files and folders, each folder before what it holds. Links are followed, as the master follows them. */
function* walk(
  root: string,
  name: string,
  skipped: readonly string[],
  above: readonly string[] = [],
): Generator<Found> {
  const path = join(root, name);
  const stats = unlessMissing(() => statSync(path));
  if (!stats || (name && (skipped.includes(path) || LEFT_OUT.test(basename(name))))) return;
  if (stats.isFile()) yield { name, stats };
  const real = stats.isDirectory() ? realpathSync.native(path) : undefined;
  if (real === undefined || above.includes(real) || (name && skipped.includes(real))) return;
  if (name) yield { name, stats };
  for (const child of readdirSync(path).sort()) yield* walk(root, join(name, child), skipped, [...above, real]);
}

async function read(root: string, found: Iterable<Found>): Promise<SavedFile[]> {
  const files: SavedFile[] = [];
  const owners = new Map<string, Pick<SavedFile, 'user' | 'group'>>();
  for (const { name, stats } of found) {
    const { uid, gid } = stats;
    const owner = owners.get(`${uid}:${gid}`) ?? {
      user: (await localName('passwd', uid)) ?? String(uid),
      group: (await localName('group', gid)) ?? String(gid),
    };
    owners.set(`${uid}:${gid}`, owner);
    const content = stats.isFile() ? unlessMissing(() => readFileSync(join(root, name))) : undefined;
    if (content || stats.isDirectory()) files.push({ name, mode: stats.mode & 0o777, ...owner, content });
  }
  return files;
}

/** Returns the config folder's files, and those that the config names elsewhere. `backupFile` is never among them. */
export async function readConfigFiles(
  opts: Opts,
  backupFile: string,
): Promise<Record<'config' | 'outside', SavedFile[]>> {
  const folder = dirname(opts.get('conf_file'));
  const daemons = [
    opts.get('pki_dir'),
    opts.get('cachedir'),
    opts.get('sock_dir'),
    opts.get('pidfile'),
    opts.get('log_file'),
    auditLogPath(opts),
  ];
  const skipped = [
    backupFile,
    ...daemons.flatMap((path) => path ?? []),
    ...MINIONS_OWN.map((name) => join(folder, name)),
  ];
  const reader = new ConfigReader({ faults: [], warnings: [] });
  await reader.read(opts.get('conf_file'), defaultOf('default_include', 'master'));
  const named = [
    ...reader.files,
    opts.get('autosign_file'),
    opts.get('autoreject_file'),
    opts.get('autosign_grains_dir'),
  ];
  const outside = [...new Set(named)].flatMap((path) =>
    path && !isWithin(folder, path) ? [...walk('/', relative('/', path), skipped)] : [],
  );
  return { config: await read(folder, walk(folder, '', skipped)), outside: await read('/', outside) };
}

/** A key that moves between folders during one reading could be missed, so `settled` says that two readings agreed. */
export async function readKeyFiles(
  pkiDir: string,
  backupFile: string,
): Promise<{ pki: SavedFile[]; settled: boolean }> {
  const list = (): Found[] => [...walk(pkiDir, '', [backupFile])];
  const stamp = (found: readonly Found[]): string =>
    found.map(({ name, stats }) => `${name} ${stats.isFile() && `${stats.ino} ${stats.ctimeMs}`}`).join('\n');
  for (let reading = 1; ; reading++) {
    const found = list();
    const pki = await read(pkiDir, found);
    const settled = stamp(found) === stamp(list());
    if (settled || reading === KEY_READINGS) return { pki, settled };
  }
}

/** The steps that make a folder hold a backup's files. What is in their way is set aside, and never removed. */
export class FileRestore {
  /** The paths of the files that differ from the backup's, or that it lacks and must not stay. */
  readonly inTheWay: readonly string[];
  readonly #wanted: readonly SavedFile[];

  /** In the subfolder `exact`, files that the backup lacks are in the way too. */
  constructor(
    private readonly root: string,
    files: readonly SavedFile[],
    exact?: string,
  ) {
    const names = new Set(files.map(({ name }) => name));
    const extra =
      exact === undefined
        ? []
        : [...walk(root, exact, [])].filter(({ name, stats }) => stats.isFile() && !names.has(name));
    const differing = files.filter(({ name, content }) => {
      const stats = unlessMissing(() => statSync(join(root, name)));
      return content ? !(stats?.isFile() && content.equals(readFileSync(join(root, name)))) : !stats?.isDirectory();
    });
    // A link that has the right content loses it when its file is set aside, as Salt 3008's `master.pem` would.
    const realOf = ({ name }: { name: string }): string | undefined =>
      unlessMissing(() => realpathSync.native(join(root, name)));
    const leaving = new Set([...differing, ...extra].map(realOf));
    this.#wanted = files.filter((file) => leaving.has(realOf(file)));
    this.inTheWay = [...this.#wanted, ...extra].map(({ name }) => join(root, name)).filter((path) => existsSync(path));
  }

  /** `onAside` gets each folder that takes what is set aside. Without `owners`, the files belong to this user. */
  async apply(time: string, owners: boolean, onAside: (folder: string) => void): Promise<void> {
    const { root } = this;
    const asides = new Set<string>();
    for (const path of this.inTheWay) {
      const base = root === '/' ? dirname(path) : root;
      const aside = join(base, `.before-restore-${time}`);
      const kept = join(aside, relative(base, path));
      mkdirSync(dirname(kept), { recursive: true, mode: 0o700 });
      renameSync(path, kept);
      if (!asides.has(aside)) onAside(aside);
      asides.add(aside);
    }
    for (const file of this.#wanted) {
      const [path, mode] = [join(root, file.name), file.mode & 0o777];
      const owner = owners && process.geteuid?.() === 0 ? await ownerOf(file) : undefined;
      mkdirSync(file.content ? dirname(path) : path, { recursive: true });
      if (file.content) await writeAtomic(path, file.content, { mode, owner });
      else {
        if (owner) chownSync(path, owner.uid, owner.gid);
        chmodSync(path, mode);
      }
    }
  }
}

/** An account that this machine lacks gives way to root, as its number could be anyone's here. */
async function ownerOf({ user, group }: SavedFile): Promise<{ uid: number; gid: number }> {
  return { uid: (await findUser(user))?.uid ?? 0, gid: (await findGroup(group))?.gid ?? 0 };
}
