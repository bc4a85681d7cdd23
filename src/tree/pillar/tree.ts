import type { Context } from '../../plugin/context.js';
import type { FileClient } from '../../plugin/files.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import { Roots } from '../fileserver/backends/roots.js';
import { localFileClient } from '../fileserver/local-client.js';
import { SlsTree } from '../state/sls-tree.js';
import { mergeEntries, optionOf, readTopFile, selects, type TopEntry } from '../state/top-file.js';
import type { PillarDraft } from './draft.js';
import { PillarEnvironment } from './environment.js';
import { warnOfGrainTargets } from './grain-warning.js';

/** Adds what the top files select, in every environment or in `only` one. */
export async function addPillarTree(tree: SlsTree, draft: PillarDraft, only?: string): Promise<void> {
  const { ctx } = tree;
  let selected: TopEntry[];
  try {
    const entries = await readPillarTop(tree);
    selected = entries.filter((entry) => entry.saltenv === (only ?? entry.saltenv) && selects(entry, ctx));
    warnOfGrainTargets(entries, ctx);
  } catch (error) {
    return draft.failToRender('Primary Top file', error);
  }
  // The data is kept apart until the end: in Salt, `pillar.get` in one file does not find what another file sets.
  const merged = new Dict();
  for (const saltenv of new Set(selected.map((entry) => entry.saltenv))) {
    const entries = selected.filter((entry) => entry.saltenv === saltenv);
    await new PillarEnvironment(tree, saltenv, draft).mergeInto(merged, entries);
  }
  draft.take(merged);
}

/**
 * Gives the pillar files, which import from one another. To the functions that they call, `salt://` is still the state
 * tree.
 */
export function pillarFiles(
  ctx: Context,
  files: FileClient = localFileClient(new Roots(ctx.opts, 'pillar_roots'), ctx.log, 'pillar://'),
): SlsTree {
  return new SlsTree(
    { ...ctx, files, render: (request) => ctx.render(Object.assign({}, request, { imports: files })) },
    'pillar://',
  );
}

/** The entries of the pillar top files that apply to this compilation, in the order in which their files merge. */
export async function readPillarTop(tree: SlsTree): Promise<TopEntry[]> {
  const { opts } = tree.ctx;
  const pillarenv = opts.get('pillarenv');
  const found: TopEntry[][] = [];
  for (const saltenv of await envsToRead(tree, pillarenv)) found.push((await readTopFile(tree, saltenv)) ?? []);
  const entries = mergeEntries(found.flat()).filter((entry) => (pillarenv ?? entry.saltenv) === entry.saltenv);
  const envOrder = [...new Set([...opts.get('env_order'), ...entries.map((entry) => entry.saltenv)])];
  return entries.sort((a, b) => envOrder.indexOf(a.saltenv) - envOrder.indexOf(b.saltenv) || orderOf(a) - orderOf(b));
}

async function envsToRead(tree: SlsTree, pillarenv: string | undefined): Promise<string[]> {
  const { opts } = tree.ctx;
  if (pillarenv !== undefined) return [pillarenv];
  if (opts.value('pillar_source_merging_strategy') === 'none') return [opts.get('saltenv') ?? 'base'];
  const envs = new Set(['base', ...Array.from(opts.get('pillar_roots').keys(), str), ...(await tree.envs())]);
  return [...envs].filter((saltenv) => saltenv !== '__env__');
}

function orderOf(entry: TopEntry): number {
  return Math.trunc(Number(str(optionOf(entry, 'order') ?? 0))) || 0;
}
