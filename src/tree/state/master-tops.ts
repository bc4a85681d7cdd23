import { CommandError, isExplained } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { CallablePlugin } from '../extensions/plugin-call.js';
import { PluginTable } from '../extensions/plugin-table.js';

/**
 * Gives the SLS names for each environment. `ctx.opts.id` is the minion's, `settings` is what follows the name in
 * `master_tops`, and `minionOpts` is what the minion says of itself.
 */
type MasterTop = (ctx: Context, settings: Value, minionOpts: Dict) => Promise<Dict>;

/** A plugin finds its settings in `__opts__`. */
function fromPlugin(plugin: CallablePlugin): MasterTop {
  return async ({ opts, grains }, _settings, minionOpts) => {
    const own = new Dict(minionOpts).update(dict({ id: opts.get('id'), grains }));
    const assigned = await plugin.call('top', { args: [], kwargs: dict({ opts: own, grains }) });
    if (!truthy(assigned)) return new Dict();
    if (assigned instanceof Dict && [...assigned.values()].every(sequenceOf)) return assigned;
    throw new CommandError('It must return a list of SLS names for each environment.');
  };
}

export const MASTER_TOPS: PluginTable<MasterTop> = new PluginTable(
  'tops',
  { ext_nodes: async () => (await import('./ext-nodes.js')).extNodes },
  fromPlugin,
);

/** What all of `master_tops` assign. It throws if one fails, as a highstate would otherwise leave out states. */
export async function assignedByMasterTops(ctx: Context, minionOpts: Dict): Promise<Dict> {
  const assigned = new Dict();
  for (const [name, settings] of ctx.opts.get('master_tops')) {
    try {
      const top = await MASTER_TOPS.load(str(name), ctx);
      updateInPlace(assigned, await top(ctx, settings, minionOpts), { mergeLists: true });
    } catch (error) {
      throw isExplained(error) ? new CommandError(`The master_tops ${str(name)} failed: ${error.message}`) : error;
    }
  }
  return assigned;
}
