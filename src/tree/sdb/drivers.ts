import type { Awaitable } from '../../core/awaitable.js';
import type { LookupContext } from '../../plugin/context.js';
import { PluginTable } from '../../plugin/plugin-table.js';
import type { Dict, Value } from '../../value/value.js';

/** What `sdb://profile/key` names. */
export interface SdbEntry {
  readonly key: string;
  readonly profile: Dict;
}

/** A driver lacks the operations that its store does not allow. */
export interface SdbDriver {
  /** Gives None for a key that has no value. */
  get(ctx: LookupContext, entry: SdbEntry): Awaitable<Value>;
  set?(ctx: LookupContext, entry: SdbEntry, value: Value): Awaitable<Value>;
  delete?(ctx: LookupContext, entry: SdbEntry): Awaitable<Value>;
}

export const SDB_DRIVERS: PluginTable<SdbDriver> = new PluginTable({
  env: async () => (await import('./env.js')).envDriver,
  vault: async () => (await import('./vault.js')).vaultDriver,
  yaml: async () => (await import('./yaml.js')).yamlDriver,
});
