import { existsSync } from 'node:fs';
import { mkdir, readdir, readFile, rm, rmdir } from 'node:fs/promises';
import { dirname, extname, join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { confine } from '../../core/confine.js';
import { CommandError, errorCode } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { lookingAhead } from '../../plugin/files.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { JAVASCRIPT_SUFFIXES, SYNCED_KINDS } from './contract/files.js';

const SUFFIXES: ReadonlySet<string> = new Set([...JAVASCRIPT_SUFFIXES, '.json', '.py', '.so']);

export interface SyncRequest {
  readonly kinds: readonly string[];
  /** A later environment's file replaces an earlier one's. */
  readonly saltenvs: readonly string[];
  /** Names with commas, or lists of names by kind. Null leaves the choice to the option. */
  readonly whitelist: Value;
  readonly blacklist: Value;
}

export interface Synced {
  /** The new and changed modules of each kind, as `modules.site`. */
  readonly copied: Map<string, string[]>;
  /** The kinds in which a file was copied or removed. */
  readonly touched: Set<string>;
  /** The tree's files of kinds that cannot run here, which were left where they are. */
  readonly unusable: string[];
}

interface Source {
  readonly saltenv: string;
  readonly path: string;
}

/** Makes `extension_modules` hold what the tree's `_modules` and kin hold. */
export function syncModules(ctx: Context, request: SyncRequest): Promise<Synced> {
  return lookingAhead(ctx.files, () => syncKinds(ctx, request));
}

async function syncKinds(ctx: Context, request: SyncRequest): Promise<Synced> {
  const served: Source[] = [];
  for (const saltenv of request.saltenvs) {
    for (const path of await ctx.files.files(saltenv, '_')) served.push({ saltenv, path });
  }
  const synced: Synced = { copied: new Map(), touched: new Set(), unusable: [] };
  for (const kind of request.kinds) {
    const wanted = wantedFiles(served, kind, request, ctx);
    const copied: string[] = [];
    synced.copied.set(kind, copied);
    if (!SYNCED_KINDS.includes(kind)) {
      synced.unusable.push(...Array.from(wanted.values(), ({ path }) => path));
      continue;
    }
    const folder = join(ctx.opts.get('extension_modules'), kind);
    ctx.files.lookAhead?.expect([...wanted.values()]);
    for (const [relative, source] of wanted) {
      if (await copyIfChanged(ctx, source, confine(folder, relative))) copied.push(`${kind}.${dottedName(relative)}`);
    }
    const removed = ctx.opts.get('clean_dynamic_modules') && (await removeOthers(folder, wanted));
    if (removed || copied.length > 0) synced.touched.add(kind);
  }
  return synced;
}

/** The files of one kind that are to be synced, by their paths within the kind's folder. */
function wantedFiles(served: readonly Source[], kind: string, request: SyncRequest, ctx: Context): Map<string, Source> {
  const allowed = namesIn(request.whitelist ?? ctx.opts.value('extmod_whitelist'), kind);
  const denied = namesIn(request.blacklist ?? ctx.opts.value('extmod_blacklist'), kind);
  const prefix = `_${{ proxymodules: 'proxy' }[kind] ?? kind}/`;
  const wanted = new Map<string, Source>();
  for (const source of served) {
    if (!source.path.startsWith(prefix) || !SUFFIXES.has(extname(source.path))) continue;
    const relative = source.path.slice(prefix.length);
    const name = dottedName(relative);
    if ((allowed?.includes(name) ?? true) && !denied?.includes(name)) wanted.set(relative, source);
  }
  return wanted;
}

/** The names that a list gives for this kind, or undefined if it says nothing of the kind. */
function namesIn(list: Value, kind: string): string[] | undefined {
  const given = list instanceof Dict ? list.get(kind) : (list ?? undefined);
  if (given === undefined) return undefined;
  return sequenceOf(given)?.map(str) ?? str(given ?? '').split(',');
}

function dottedName(relative: string): string {
  return relative.slice(0, -extname(relative).length).replaceAll('/', '.');
}

async function copyIfChanged(ctx: Context, { saltenv, path }: Source, target: string | undefined): Promise<boolean> {
  if (target === undefined) throw new CommandError(`Cannot sync '${path}': it leads out of its folder.`);
  const content = await ctx.files.read(saltenv, path);
  if (content === undefined || (existsSync(target) && (await readFile(target)).equals(content))) return false;
  await mkdir(dirname(target), { recursive: true, mode: 0o700 });
  await writeAtomic(target, content, { mode: 0o600 });
  return true;
}

async function removeOthers(folder: string, wanted: ReadonlyMap<string, Source>): Promise<boolean> {
  const others = (await syncedFiles(folder)).filter((relative) => !wanted.has(relative));
  for (const relative of others) {
    await rm(join(folder, relative), { force: true });
    // An empty folder would still be importable in Python.
    for (let parent = dirname(relative); parent !== '.'; parent = dirname(parent)) {
      await rmdir(join(folder, parent)).catch((error: unknown) => {
        if (errorCode(error) !== 'ENOTEMPTY' && errorCode(error) !== 'ENOENT') throw error;
      });
    }
  }
  return others.length > 0;
}

/** The files below a folder that a sync could have put there. Links are not followed. */
async function syncedFiles(folder: string): Promise<string[]> {
  const found: string[] = [];
  for (const entry of existsSync(folder) ? await readdir(folder, { withFileTypes: true }) : []) {
    if (entry.isFile() && SUFFIXES.has(extname(entry.name))) found.push(entry.name);
    if (!entry.isDirectory()) continue;
    for (const below of await syncedFiles(join(folder, entry.name))) found.push(join(entry.name, below));
  }
  return found;
}

/** The names of the synced modules, by kind. */
export async function listSynced({ opts }: Context): Promise<Dict> {
  const listed = new Dict();
  for (const kind of SYNCED_KINDS) {
    const names = (await syncedFiles(join(opts.get('extension_modules'), kind))).map(dottedName);
    if (names.length > 0) listed.set(kind, [...new Set(names)].sort());
  }
  return listed;
}
