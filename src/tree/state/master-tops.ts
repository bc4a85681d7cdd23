import { CommandError, isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { PluginTable } from '../../plugin/plugin-table.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

/** `opts.id` is the minion's. */
export type TopsContext = Pick<Context, 'opts' | 'signal'>;

/** Gives the SLS names for each environment. `settings` is what follows the name in `master_tops`. */
type MasterTop = (ctx: TopsContext, settings: Value) => Promise<Dict>;

export const MASTER_TOPS: PluginTable<MasterTop> = new PluginTable({
  ext_nodes: async () => (await import('./ext-nodes.js')).extNodes,
});

/** What all of `master_tops` assign. It throws if one fails, as a highstate would otherwise leave out states. */
export async function assignedByMasterTops(ctx: TopsContext): Promise<Dict> {
  const assigned = new Dict();
  for (const [name, settings] of ctx.opts.get('master_tops')) {
    try {
      const top = await MASTER_TOPS.load(str(name), "The option 'master_tops'");
      updateInPlace(assigned, await top(ctx, settings), { mergeLists: true });
    } catch (error) {
      throw isExplained(error) ? new CommandError(`The master_tops ${str(name)} failed: ${error.message}`) : error;
    }
  }
  return assigned;
}
