import { str } from '../../value/repr.js';
import type { SlsTree } from '../state/sls-tree.js';
import { mergeEntries, optionOf, readTopFile, type TopEntry } from '../state/top-file.js';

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
