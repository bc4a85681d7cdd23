import type { Context } from '../plugin/context.js';
import { SlsTree } from '../state/sls-tree.js';
import { selects, type TopEntry } from '../state/top-file.js';
import type { PillarDraft } from './draft.js';
import { PillarEnvironment } from './environment.js';
import { warnOfGrainTargets } from './grain-warning.js';
import { readPillarTop } from './top.js';

/** Adds what the top files select from the tree that `ctx.files` serves, in every environment or in `only` one. */
export async function addPillarTree(ctx: Context, draft: PillarDraft, only?: string): Promise<void> {
  const tree = new SlsTree(ctx, 'pillar://');
  let selected: TopEntry[];
  try {
    const entries = await readPillarTop(tree);
    selected = entries.filter((entry) => entry.saltenv === (only ?? entry.saltenv) && selects(entry, ctx));
    warnOfGrainTargets(entries, ctx);
  } catch (error) {
    return draft.failToRender('Primary Top file', error);
  }
  for (const saltenv of new Set(selected.map((entry) => entry.saltenv))) {
    await new PillarEnvironment(tree, saltenv, draft).add(selected.filter((entry) => entry.saltenv === saltenv));
  }
}
