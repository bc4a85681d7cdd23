import type { Awaitable } from '../../core/awaitable.js';
import type { Context } from '../../plugin/context.js';
import { PluginTable } from '../../plugin/plugin-table.js';
import type { Dict, Value } from '../../value/value.js';
import type { PillarDraft } from './draft.js';

/** `settings` is what follows the name in `ext_pillar`, and `ctx.pillar` is the pillar so far. */
type ExternalPillar = (ctx: Context, draft: PillarDraft, settings: Value) => Promise<void>;

/** A source that gives all its data or throws, and so never adds a part of it. */
function whole(read: (ctx: Context, settings: Value) => Awaitable<Dict>): ExternalPillar {
  return async (ctx, draft, settings) => draft.add(await read(ctx, settings));
}

export const EXTERNAL_PILLARS: PluginTable<ExternalPillar> = new PluginTable({
  cmd_json: async () => whole((await import('./command.js')).jsonCommandPillar),
  cmd_yaml: async () => whole((await import('./command.js')).yamlCommandPillar),
  file_tree: async () => whole((await import('./file-tree.js')).fileTreePillar),
  git: async () => (await import('./git.js')).addGitPillar,
  nodegroups: async () => whole((await import('./nodegroups.js')).nodegroupsPillar),
  stack: async () => whole((await import('./stack.js')).stackPillar),
  vault: async () => whole((await import('./vault.js')).vaultPillar),
});
