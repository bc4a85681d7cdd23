import type { Context, PillarRequest } from '../../plugin/context.js';
import { type Dict, dict } from '../../value/value.js';
import { PillarDraft } from './draft.js';
import { addExternalPillars } from './external.js';
import { pillarFiles } from './files.js';
import { addPillarTree } from './tree.js';

/** The pillar of the minion `ctx.opts.id`, from `pillar_roots` and `ext_pillar`. Failures are under `_errors`. */
export async function compilePillar(base: Context, request: PillarRequest): Promise<Dict> {
  const saltenv = request.saltenv ?? base.opts.value('saltenv');
  const impliedEnv = base.opts.get('pillarenv_from_saltenv') ? request.saltenv : null;
  const pillarenv = request.pillarenv ?? impliedEnv ?? base.opts.value('pillarenv');
  const opts = base.opts.with(dict({ saltenv, pillarenv }));
  const draft = new PillarDraft(opts, base.log);
  const ctx = base.derive({ opts, grains: request.grains, pillar: draft.data });
  const sources = [() => addPillarTree(pillarFiles(ctx), draft), () => addExternalPillars(ctx, draft)];
  for (const add of opts.get('ext_pillar_first') ? sources.reverse() : sources) await add();
  return draft.finish(request.override);
}
