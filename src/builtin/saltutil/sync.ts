import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { listSynced } from '../../tree/extensions/sync.js';
import {
  filtersOf,
  MASTERLESS_KINDS,
  minionKinds,
  shownResult,
  sync,
  syncFilters,
  syncSummary,
} from './sync-modules.js';

/** Each kind has a function and a state `sync_<kind>`. Salt has a second name for `output`. */
export const SYNC_NAMES: readonly string[] = [...MASTERLESS_KINDS, 'outputters'];

export const syncParams = {
  saltenv: p.strings('The environments, with commas; by default those that the top file assigns').default(null),
  refresh: p.bool('After syncing grains, fetch pillar again').default(true),
  ...syncFilters,
  clean_pillar_cache: p.bool('Has no effect: pillar is always compiled afresh').default(false),
};

async function environmentsInTop(ctx: Context): Promise<string[]> {
  const [{ SlsTree }, { selectFromTop }, { setUp }] = await Promise.all([
    import('../../tree/state/sls-tree.js'),
    import('../../tree/state/top.js'),
    import('../../tree/state/setup.js'),
  ]);
  const setup = await setUp(ctx, { saltenv: null, pillarenv: null, pillar: null });
  const assigned = [...(await selectFromTop(new SlsTree(setup.ctx))).keys()];
  return assigned.length > 0 ? assigned : [ctx.opts.get('saltenv') ?? 'base'];
}

function syncing(summary: string, kindsFor: (ctx: Context) => readonly string[]): FunctionSpec {
  return defineFunction({
    summary,
    params: syncParams,
    run: async (a, ctx) => {
      const named = a.saltenv.flatMap((names) => names.split(','));
      const [kinds, saltenvs] = [kindsFor(ctx), named.length > 0 ? named : await environmentsInTop(ctx)];
      const synced = await sync(ctx, { kinds, saltenvs, ...filtersOf(a) });
      const refreshes = a.refresh && kinds.includes('grains');
      if (refreshes || synced.touched.has('grains')) await ctx.node.askDaemon('refreshGrains');
      if (refreshes) await ctx.node.askDaemon('refreshPillar');
      return shownResult(synced);
    },
  });
}

export const syncFunctions: FunctionTable = {
  ...Object.fromEntries(MASTERLESS_KINDS.map((kind) => [`sync_${kind}`, syncing(syncSummary(kind), () => [kind])])),
  sync_outputters: syncing(syncSummary('output'), () => ['output']),
  sync_all: {
    ...syncing("Bring over all of the tree's own modules, and list those that changed.", minionKinds),
    examples: ["salt '*' saltutil.sync_all"],
  },
  list_extmods: defineFunction({
    summary: 'List the synced modules by kind.',
    params: {},
    examples: ["salt '*' saltutil.list_extmods"],
    runsIn: 'daemon',
    run: (_, ctx) => listSynced(ctx),
  }),
};
