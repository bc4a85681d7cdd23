import { isExplained } from '../../core/errors.js';
import { since } from '../../core/logger.js';
import type { Context, PillarRequest } from '../../plugin/context.js';
import type { PillarSource } from '../../plugin/pillar-observer.js';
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
  const draft = new PillarDraft(opts, base.log, request.observer);
  const ctx = base.derive({ opts, grains: request.grains, pillar: draft.data });
  const sources = [() => addRoots(ctx, draft), () => addExternalPillars(ctx, draft, request.extra)];
  for (const add of opts.get('ext_pillar_first') ? sources.reverse() : sources) await add();
  return draft.finish(request.override);
}

function addRoots(ctx: Context, draft: PillarDraft): Promise<void> {
  const tree = pillarFiles(ctx);
  const find: PillarSource['find'] = async (saltenv, path) => ({
    file: (await tree.ctx.files.cache(saltenv, path)) ?? path,
  });
  return addSource(ctx, draft, { name: 'pillar_roots', find }, () => addPillarTree(tree, draft));
}

/** Adds each source of `ext_pillar` in turn. One that fails is an error of the pillar, so that no state runs without it. */
async function addExternalPillars(ctx: Context, draft: PillarDraft, extra: Dict | undefined): Promise<void> {
  const sources = ctx.opts.get('ext_pillar').flatMap((entry) => (entry instanceof Dict ? [...entry] : []));
  for (const [at, [name, settings]] of sources.entries()) {
    const kind = str(name);
    if (ctx.opts.get('exclude_ext_pillar').includes(kind)) continue;
    try {
      const add = await EXTERNAL_PILLARS.load(kind, ctx);
      // Its settings may hold a password, so a source is known by its kind and position.
      await addSource(ctx, draft, { name: `ext_pillar ${at + 1} (${kind})` }, () => add(ctx, draft, settings, extra));
    } catch (error) {
      ctx.signal.throwIfAborted();
      if (!isExplained(error)) throw error;
      const failure = `Failed to load ext_pillar ${kind}`;
      draft.fail(`${failure}. Please see master log for details.`, `${failure}: ${error.message}`);
    }
  }
}

async function addSource(
  { log, opts }: Context,
  draft: PillarDraft,
  source: PillarSource,
  add: () => Promise<void>,
): Promise<void> {
  draft.observer?.enter(source);
  const started = performance.now();
  log.at('debug')?.(`Reading ${source.name} for ${opts.get('id')}`);
  await add().finally(() => log.at('profile')?.(`Read ${source.name} for ${opts.get('id')} in ${since(started)}`));
}
