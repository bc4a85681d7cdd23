import { readdirSync, readFileSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join } from 'node:path';
import { unlessMissing } from '../../config/expand-glob.js';
import { isPathComponent } from '../../core/confine.js';
import { CommandError } from '../../core/errors.js';
import { decodeSource, textOrBytes } from '../../core/text.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { compareText } from '../../value/compare.js';
import { fnmatch } from '../../value/glob.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import { bindSettings } from './settings.js';

const PARAMS = {
  root_dir: p.str('The folder that holds `hosts` and `nodegroups`'),
  follow_dir_links: p.bool('Read the folders that links lead to').default(false),
  debug: p.bool('Salt logs more').default(false),
  keep_newline: p.any("True, or globs for the files that keep their last line's end").default(false),
  render_default: p.str('The renderers for a file that names none').default('text'),
  renderer_blacklist: p.strings('Renderers to skip').default(null),
  renderer_whitelist: p.strings('The only renderers to run').default(null),
  template: p.bool('Render each file').default(false),
};
type Settings = Args<typeof PARAMS>;
const LINE_FEED = 0x0a;

/** The files under `nodegroups/NAME` for each group that the minion is in, and then those under `hosts/ID`. */
export async function fileTreePillar(base: Context, given: Value): Promise<Dict> {
  const settings = bindSettings(PARAMS, given, base);
  const { keep_newline, renderer_blacklist, renderer_whitelist } = settings;
  if (typeof keep_newline !== 'boolean' && !sequenceOf(keep_newline)) {
    throw new CommandError("'keep_newline' must be True, False or a list of globs");
  }
  const ctx = base.derive({ opts: base.opts.with(dict({ renderer_blacklist, renderer_whitelist })) });
  const [id, groups] = [ctx.opts.get('id'), ctx.opts.get('nodegroups')];
  const data = new Dict();
  for (const root of rootsOf(ctx, settings.root_dir)) {
    const folders = (unlessMissing(() => readdirSync(join(root, 'nodegroups'))) ?? [])
      .sort(compareText)
      .filter((name) => groups.has(name) && matchesSelf(ctx, name, 'nodegroup'))
      .map((name) => join(root, 'nodegroups', name));
    if (isPathComponent(id) && unlessMissing(() => statSync(join(root, 'hosts', id))))
      folders.push(join(root, 'hosts', id));
    for (const folder of folders) updateInPlace(data, await readFolder(ctx, settings, folder, '.', []));
  }
  return data;
}

/** A relative folder is sought in each root of the pillar environment. */
function rootsOf({ opts }: Context, rootDir: string): string[] {
  const pillarenv = opts.get('pillarenv');
  if (!isAbsolute(rootDir) && pillarenv === undefined)
    throw new CommandError("'root_dir' is relative, but no pillarenv is set");
  const candidates = isAbsolute(rootDir)
    ? [rootDir]
    : (sequenceOf(opts.get('pillar_roots').get(pillarenv ?? null)) ?? []).map((root) => join(str(root), rootDir));
  const roots = candidates.filter((root) => unlessMissing(() => statSync(root))?.isDirectory());
  if (roots.length === 0)
    throw new CommandError(`there is no folder ${candidates.join(' or ') || `${rootDir} in that pillarenv`}`);
  return roots;
}

/** `above` holds the real paths of the folders that led here. */
async function readFolder(
  ctx: Context,
  settings: Settings,
  top: string,
  within: string,
  above: readonly string[],
): Promise<Dict> {
  const folder = join(top, within);
  const real = realpathSync.native(folder);
  if (above.includes(real)) throw new CommandError(`${folder} is a link to a folder that holds it`);
  const data = new Dict();
  for (const entry of readdirSync(folder, { withFileTypes: true }).sort((a, b) => compareText(a.name, b.name))) {
    const path = join(folder, entry.name);
    const stats = statSync(path);
    // Salt's globs see a file at the top as `./name`.
    if (stats.isFile()) data.set(entry.name, await contentOf(ctx, settings, path, `${within}/${entry.name}`));
    else if (!stats.isDirectory()) throw new CommandError(`${path} is not a regular file`);
    else if (entry.isSymbolicLink() && !settings.follow_dir_links) data.set(entry.name, new Dict());
    else data.set(entry.name, await readFolder(ctx, settings, top, join(within, entry.name), [...above, real]));
  }
  return data;
}

async function contentOf(ctx: Context, settings: Settings, path: string, name: string): Promise<Value> {
  const { keep_newline, template, render_default } = settings;
  const all = readFileSync(path);
  const keeps = sequenceOf(keep_newline)?.some((glob) => fnmatch(name, str(glob))) ?? keep_newline;
  const bytes = !keeps && all.at(-1) === LINE_FEED ? all.subarray(0, -1) : all;
  if (!template) return textOrBytes(bytes);
  const source = decodeSource(bytes, path);
  if (source.trim() === '') return new Dict();
  return (await ctx.render({ source, file: path, saltenv: 'base', pipe: render_default, honourShebang: true })).data;
}
