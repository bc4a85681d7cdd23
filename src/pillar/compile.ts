import type { Context, PillarRequest } from '../plugin/context.js';
import { SlsTree } from '../state/sls-tree.js';
import { selects, type TopEntry } from '../state/top-file.js';
import { type Dict, dict } from '../value/value.js';
import { PillarDraft } from './draft.js';
import { PillarEnvironment } from './environment.js';
import { warnOfGrainTargets } from './grain-warning.js';
import { readPillarTop } from './top.js';

/** The pillar of the minion `ctx.opts.id`, from the tree that `ctx.files` serves. Failures are under `_errors`. */
export async function compilePillar(base: Context, request: PillarRequest): Promise<Dict> {
  const saltenv = request.saltenv ?? base.opts.value('saltenv');
  const impliedEnv = base.opts.bool('pillarenv_from_saltenv') ? request.saltenv : null;
  const pillarenv = request.pillarenv ?? impliedEnv ?? base.opts.value('pillarenv');
  const opts = base.opts.with(dict({ saltenv, pillarenv }));
  const draft = new PillarDraft(opts, base.log);
  await addPillarTree(base.derive({ opts, grains: request.grains, pillar: draft.data }), draft);
  return draft.finish(request.override);
}

/** One source of pillar: a tree of SLS files with top files. An external pillar is another function of this shape. */
async function addPillarTree(ctx: Context, draft: PillarDraft): Promise<void> {
  const tree = new SlsTree(ctx, 'pillar://');
  let selected: TopEntry[];
  try {
    const entries = await readPillarTop(tree);
    selected = entries.filter((entry) => selects(entry, ctx));
    warnOfGrainTargets(entries, ctx);
  } catch (error) {
    return draft.failToRender('Primary Top file', error);
  }
  for (const saltenv of new Set(selected.map((entry) => entry.saltenv))) {
    await new PillarEnvironment(tree, saltenv, draft).add(selected.filter((entry) => entry.saltenv === saltenv));
  }
}
