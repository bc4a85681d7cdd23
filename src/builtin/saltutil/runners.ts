import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { filtersOf, MASTER_KINDS, shownResult, sync, syncFilters, syncSummary } from './sync-modules.js';

function syncing(summary: string, kinds: readonly string[]): FunctionSpec {
  return defineFunction({
    summary,
    params: { saltenv: p.strings('The environments, with commas').default('base'), ...syncFilters },
    run: async (a, ctx) => {
      const saltenvs = a.saltenv.flatMap((names) => names.split(','));
      return shownResult(await sync(ctx, { kinds, saltenvs, ...filtersOf(a) }));
    },
  });
}

export const runners: FunctionTable = {
  ...Object.fromEntries(
    MASTER_KINDS.map((kind) => [
      `sync_${kind === 'tokens' ? 'eauth_tokens' : kind}`,
      syncing(syncSummary(kind), [kind]),
    ]),
  ),
  sync_all: {
    ...syncing("Bring the tree's own modules to the master, for runners and for rendering pillar.", MASTER_KINDS),
    examples: ['salt-run saltutil.sync_all'],
  },
};
