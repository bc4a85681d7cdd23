import { isExplained } from '../../core/errors.js';
import type { Context, PillarRequest } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { PillarDraft } from './draft.js';
import { EXTERNAL_PILLARS } from './external.js';
import { addPillarTree, pillarFiles } from './tree.js';

/** The pillar of the minion `ctx.opts.id`, from `pillar_roots` and `ext_pillar`. Failures are under `_errors`. */
export async function compilePillar(base: Context, request: PillarRequest): Promise<Dict> {
  const saltenv = request.saltenv ?? base.opts.value('saltenv');
  const impliedEnv = base.opts.get('pillarenv_from_saltenv') ? request.saltenv : null;
  const pillarenv = request.pillarenv ?? impliedEnv ?? base.opts.value('pillarenv');
  const opts = base.opts.with(dict({ saltenv, pillarenv }));
  const draft = new PillarDraft(opts, base.log);
  const ctx = base.derive({ opts, grains: request.grains, pillar: draft.data });
  const sources = [() => addPillarTree(pillarFiles(ctx), draft), () => addExternalPillars(ctx, draft, request.extra)];
  for (const add of opts.get('ext_pillar_first') ? sources.reverse() : sources) await add();
  return draft.finish(request.override);
}

/** Adds each source of `ext_pillar` in turn. One that fails is an error of the pillar, so that no state runs without it. */
async function addExternalPillars(ctx: Context, draft: PillarDraft, extra: Dict | undefined): Promise<void> {
  const sources = ctx.opts.get('ext_pillar').flatMap((entry) => (entry instanceof Dict ? [...entry] : []));
  for (const [name, settings] of sources) {
    const kind = str(name);
    if (ctx.opts.get('exclude_ext_pillar').includes(kind)) continue;
    try {
      const add = await EXTERNAL_PILLARS.load(kind, ctx);
      await add(ctx, draft, settings, extra);
    } catch (error) {
      ctx.signal.throwIfAborted();
      if (!isExplained(error)) throw error;
      const failure = `Failed to load ext_pillar ${kind}`;
      draft.fail(`${failure}. Please see master log for details.`, `${failure}: ${error.message}`);
    }
  }
}
