import { reload, type Setup } from '../../tree/state/setup.js';
import { minionKinds, sync } from '../saltutil/sync-modules.js';

/** Syncs the tree's own modules, and gives the run the grains and pillar that follow from them. */
export async function withSyncedModules(
  setup: Setup,
  saltenvs: readonly string[],
  kinds: readonly string[] = minionKinds(setup.ctx),
): Promise<Setup> {
  const { ctx } = setup;
  const { touched } = await sync(ctx, { kinds, saltenvs, whitelist: null, blacklist: null });
  if (!touched.has('grains')) return setup;
  await ctx.node.askDaemon('refreshGrains');
  await ctx.node.askDaemon('refreshPillar');
  return { ...setup, ctx: await reload(ctx, { grains: true, pillar: true }, setup) };
}
