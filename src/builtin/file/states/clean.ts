import { dirname, relative, resolve } from 'node:path';
import { isWithin } from '../../../core/confine.js';
import { bind } from '../../../plugin/bind.js';
import type { Context } from '../../../plugin/context.js';
import type { StateSite } from '../../../plugin/state.js';
import { expandHome } from '../../../system/files/arguments.js';
import { pathsBelow } from '../../../system/files/inspect.js';
import { withAncestors } from '../../../system/files/paths.js';
import { pathFilter } from '../../../system/files/patterns.js';
import { isGlob } from '../../../value/glob.js';
import { GlobIndex } from '../../../value/glob-index.js';
import { str } from '../../../value/repr.js';
import { Dict, sequenceOf } from '../../../value/value.js';
import { listServedTree, treeParams } from './served-tree.js';

export const CLEAN_DOC =
  'Remove whatever else is in the folder, except what the file states that this one requires manage';

/** What `clean` would remove from a folder, each folder before its contents. */
export async function findUnmanaged(
  ctx: Context,
  site: StateSite,
  folder: string,
  { managed, exclude }: { readonly managed: readonly string[]; readonly exclude: readonly string[] },
): Promise<string[]> {
  const root = resolve(folder);
  const present = pathsBelow(root);
  const mayRemove = pathFilter(null, exclude);
  const excluded = present.filter((path) => !mayRemove(relative(root, path)));
  const required = await requiredPaths(ctx, site, root);
  const kept = new Set([...managed, ...excluded, ...required].flatMap(withAncestors));
  return present.filter((path) => !kept.has(path));
}

/** The paths that are not inside another of the list. */
export function outermost(unmanaged: readonly string[]): string[] {
  const all = new Set(unmanaged);
  return unmanaged.filter((path) => !all.has(dirname(path)));
}

async function requiredPaths(ctx: Context, site: StateSite, root: string): Promise<string[]> {
  const paths: string[][] = [];
  for (const chunk of requiredFileStates(site)) {
    const name = resolve(expandHome(str(chunk.get('name') ?? '')));
    if (!isWithin(root, name)) continue;
    paths.push([name]);
    if (chunk.get('fun') === 'recurse') {
      const a = bind(treeParams, { args: [], kwargs: chunk }, { warn: () => {}, toleratesUnknown: true });
      paths.push((await listServedTree(ctx, a, str(chunk.get('__env__') ?? site.saltenv))).paths());
    } else paths.push(pathsBelow(name));
  }
  return paths.flat();
}

function requiredFileStates({ chunk, chunks }: StateSite): Dict[] {
  const wanted = (sequenceOf(chunk.get('require')) ?? []).flatMap((requisite) => {
    const reference = requisite instanceof Dict ? (requisite.get('file') ?? requisite.get('id')) : requisite;
    return reference === undefined ? [] : str(reference);
  });
  const files = chunks.filter((other) => other.get('state') === 'file');
  const namesOf = (other: Dict): string[] => ['name', '__id__'].map((key) => str(other.get(key) ?? ''));
  const index = new GlobIndex(files.flatMap(namesOf));
  const named = new Set([...wanted, ...wanted.filter(isGlob).flatMap((glob) => index.matching(glob))]);
  return files.filter((other) => other !== chunk && namesOf(other).some((name) => named.has(name)));
}
