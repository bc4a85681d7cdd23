import { isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { str } from '../../value/repr.js';
import { Dict } from '../../value/value.js';
import type { PillarDraft } from './draft.js';

/** Adds each source of `ext_pillar` in turn. One that fails is an error of the pillar, so that no state runs without it. */
export async function addExternalPillars(ctx: Context, draft: PillarDraft): Promise<void> {
  const sources = ctx.opts.get('ext_pillar').flatMap((entry) => (entry instanceof Dict ? [...entry] : []));
  for (const [name, settings] of sources) {
    const kind = str(name);
    if (ctx.opts.get('exclude_ext_pillar').includes(kind)) continue;
    try {
      if (kind === 'git') await (await import('./git.js')).addGitPillar(ctx, draft, settings);
      else draft.add(await (await import('./command.js')).commandPillar(ctx, kind, settings));
    } catch (error) {
      ctx.signal.throwIfAborted();
      if (!isExplained(error)) throw error;
      const failure = `Failed to load ext_pillar ${kind}`;
      draft.fail(`${failure}. Please see master log for details.`, `${failure}: ${error.message}`);
    }
  }
}
