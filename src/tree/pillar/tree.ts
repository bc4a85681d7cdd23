import { Dict } from '../../value/value.js';
import type { SlsTree } from '../state/sls-tree.js';
import { selects, type TopEntry } from '../state/top-file.js';
import type { PillarDraft } from './draft.js';
import { PillarEnvironment } from './environment.js';
import { warnOfGrainTargets } from './grain-warning.js';
import { readPillarTop } from './top.js';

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
  draft.add(merged);
}
