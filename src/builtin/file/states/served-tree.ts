import { dirname, isAbsolute, join } from 'node:path';
import { confine } from '../../../core/confine.js';
import { CommandError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { type Args, p } from '../../../plugin/params.js';
import { fileParam } from '../../../system/files/arguments.js';
import { withAncestors, withoutTrailingSlashes } from '../../../system/files/paths.js';
import { pathFilter } from '../../../system/files/patterns.js';
import { parseSaltUrl, type SaltLocation } from '../../../tree/fileserver/url.js';

export const treeParams = {
  name: fileParam.path('The folder on the minion'),
  source: p.strings('A salt:// folder, or a list of which the first that exists is used'),
  merge: p.bool('Use every source that exists; the earlier wins where two have the same file').default(false),
  include_pat: p.strings('Copy only the paths that match: globs, or regular expressions after E@').default(null),
  exclude_pat: p.strings('Neither copy nor clean the paths that match').default(null),
  maxdepth: p.int('How many levels of folders to copy; 0 is only the files at the top').optional(),
  include_empty: p.bool('Copy empty folders too').default(false),
  keep_symlinks: p.bool('Copy symbolic links as links').default(false),
};

type TreeArgs = Args<typeof treeParams>;

/** What a `file.recurse` puts on the minion, by each thing's path there. */
export class ServedTree {
  /** The URL of each file. */
  readonly files = new Map<string, string>();
  /** The target of each link. */
  readonly links = new Map<string, string>();
  readonly folders = new Set<string>();
  readonly #ancestors = new Set<string>();

  /** Reserves a path, unless an earlier source has put a file, link or folder in its way. */
  claim(path: string): boolean {
    if (this.#ancestors.has(path)) return false;
    const paths = withAncestors(path);
    if (paths.some((step) => this.files.has(step) || this.links.has(step))) return false;
    for (const ancestor of paths.slice(1)) this.#ancestors.add(ancestor);
    return true;
  }

  addFolder(path: string): void {
    this.folders.add(path);
    this.#ancestors.add(path);
  }

  hasFolder(path: string): boolean {
    return this.#ancestors.has(path);
  }

  paths(): string[] {
    return [...this.files.keys(), ...this.links.keys(), ...this.folders];
  }
}

export async function listServedTree(ctx: Context, a: TreeArgs, saltenv: string): Promise<ServedTree> {
  const tree = new ServedTree();
  let found = false;
  for (const url of a.source) {
    const root = parseSaltUrl(url, saltenv);
    if (!root) throw new CommandError(`Recurse failed: Invalid source '${url}' (must be a salt:// URI)`);
    const path = withoutTrailingSlashes(root.path);
    const folders = await ctx.files.dirs(root.saltenv, path);
    if ((found && !a.merge) || (path !== '' && !folders.includes(path))) continue;
    found = true;
    await addSource(ctx, tree, { saltenv: root.saltenv, path: path && `${path}/` }, folders, a);
  }
  if (!found) throw new CommandError('Recurse failed: none of the specified sources were found');
  return tree;
}

async function addSource(
  ctx: Context,
  tree: ServedTree,
  { saltenv, path: prefix }: SaltLocation,
  folders: readonly string[],
  a: TreeArgs,
): Promise<void> {
  const isWanted = pathFilter(a.include_pat, a.exclude_pat);
  const links = a.keep_symlinks ? await ctx.files.symlinks(saltenv, prefix) : new Map<string, string>();
  const files = await ctx.files.files(saltenv, prefix);
  const place = (served: string): string | undefined => {
    const relative = served.slice(prefix.length);
    const isTooDeep = a.maxdepth !== null && relative.split('/').length > a.maxdepth + 1;
    if (!served.startsWith(prefix) || isTooDeep || !isWanted(relative)) return undefined;
    const path = withAncestors(dirname(served)).some((folder) => links.has(folder))
      ? undefined
      : confine(a.name, relative);
    return path !== undefined && tree.claim(path) ? path : undefined;
  };
  const [isFolder, isFilled] = [new Set(folders), new Set(links.size > 0 ? files.flatMap(withAncestors) : [])];
  // A link is left out if an earlier source has made its target another kind of thing, or if that is left out as empty.
  const keepsMeaning = (served: string): boolean => {
    const end = lastTarget(served, links);
    if (!end.startsWith(prefix) || /^(\/|\.\.(\/|$))/.test(end)) return true;
    const path = join(a.name, end.slice(prefix.length));
    if (!isFolder.has(end)) return !tree.hasFolder(path);
    return !tree.files.has(path) && (a.include_empty || isFilled.has(end) || tree.hasFolder(path));
  };
  for (const [served, target] of [...links].filter(([served]) => keepsMeaning(served))) {
    const path = place(served);
    if (path !== undefined) tree.links.set(path, target);
  }
  const sources: SaltLocation[] = [];
  for (const served of files) {
    const path = links.has(served) ? undefined : place(served);
    if (path === undefined) continue;
    tree.files.set(path, `salt://${/^\||\?/.test(served) ? '|' : ''}${served}?saltenv=${saltenv}`);
    tree.folders.add(dirname(path));
    sources.push({ saltenv, path: served });
  }
  ctx.files.lookAhead?.expect(sources);
  for (const served of a.include_empty ? folders : []) {
    const path = links.has(served) ? undefined : place(served);
    if (path !== undefined) tree.addFolder(path);
  }
}

/** Where a served link leads, through any further links. */
function lastTarget(served: string, links: ReadonlyMap<string, string>): string {
  const passed = new Set<string>();
  let path = served;
  for (let target = links.get(path); target !== undefined && !passed.has(path); target = links.get(path)) {
    passed.add(path);
    path = withoutTrailingSlashes(isAbsolute(target) ? target : join(dirname(path), target));
  }
  return path;
}
