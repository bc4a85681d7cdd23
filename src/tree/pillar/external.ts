import type { Awaitable } from '../../core/awaitable.js';
import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { Dict, truthy, typeName, type Value } from '../../value/value.js';
import type { CallablePlugin } from '../extensions/plugin-call.js';
import { PluginTable } from '../extensions/plugin-table.js';
import type { PillarDraft } from './draft.js';
import { settingsAsCall } from './settings.js';

/** `settings` is what follows the name in `ext_pillar`, and `ctx.pillar` is the pillar so far. `extra` is the minion's `extra_minion_data`. */
type ExternalPillar = (ctx: Context, draft: PillarDraft, settings: Value, extra: Dict | undefined) => Promise<void>;

/** A source that gives all its data or throws, and so never adds a part of it. */
function whole(read: (ctx: Context, settings: Value) => Awaitable<Dict>): ExternalPillar {
  return async (ctx, draft, settings) => draft.add(await read(ctx, settings));
}

function fromPlugin(plugin: CallablePlugin): ExternalPillar {
  return async ({ opts }, draft, settings, extra) => {
    const given = settingsAsCall(settings);
    const kwargs = new Dict(given.kwargs);
    if (extra?.size && plugin.parameters('ext_pillar')?.includes('extra_minion_data'))
      kwargs.set('extra_minion_data', extra);
    const data = await plugin.call('ext_pillar', { args: [opts.get('id'), draft.data, ...given.args], kwargs });
    if (data instanceof Dict) draft.add(data);
    else if (truthy(data)) throw new CommandError(`It must return a mapping, not a ${typeName(data)}.`);
  };
}

export const EXTERNAL_PILLARS: PluginTable<ExternalPillar> = new PluginTable(
  'pillar',
  {
    cmd_json: async () => whole((await import('./command.js')).jsonCommandPillar),
    cmd_yaml: async () => whole((await import('./command.js')).yamlCommandPillar),
    file_tree: async () => whole((await import('./file-tree.js')).fileTreePillar),
    git: async () => (await import('./git.js')).addGitPillar,
    nodegroups: async () => whole((await import('./nodegroups.js')).nodegroupsPillar),
    stack: async () => whole((await import('./stack.js')).stackPillar),
    vault: async () => whole((await import('./vault.js')).vaultPillar),
  },
  fromPlugin,
);
