import type { Awaitable } from '../../core/awaitable.js';
import type { Context, LookupContext } from '../../plugin/context.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import { ModuleProcess } from '../extensions/module-process.js';
import type { CallablePlugin } from '../extensions/plugin-call.js';
import { PluginTable } from '../extensions/plugin-table.js';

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

function fromPlugin(plugin: CallablePlugin): SdbDriver {
  const operation =
    (member: string) =>
    (_ctx: LookupContext, { key, profile }: SdbEntry, ...value: Value[]): Promise<Value> =>
      plugin.call(member, { args: [key, ...value], kwargs: dict({ profile }) });
  return {
    get: operation('get'),
    set: plugin.parameters('set') && operation('set'),
    delete: plugin.parameters('delete') && operation('delete'),
  };
}

export const SDB_DRIVERS: PluginTable<SdbDriver> = new PluginTable(
  'sdb',
  {
    env: async () => (await import('./env.js')).envDriver,
    vault: async () => (await import('./vault.js')).vaultDriver,
    yaml: async () => (await import('./yaml.js')).yamlDriver,
  },
  fromPlugin,
);

export async function sdbDriver(name: string, ctx: LookupContext): Promise<SdbDriver> {
  if (runsPlugins(ctx)) return SDB_DRIVERS.load(name, ctx);
  return SDB_DRIVERS.builtin(name, ctx) ?? inOwnProcess(name);
}

/** No plugin runs in a daemon, and there is no job yet while a config is read. */
function runsPlugins(ctx: LookupContext): ctx is Context {
  return 'reloadModules' in ctx;
}

function createProcessSlot(): { process?: ModuleProcess } {
  return {};
}

/** The references of one config share a process. A daemon, whose jobs have no clean-up, keeps none. */
function inOwnProcess(name: string): SdbDriver {
  return {
    get: async ({ opts, log, memo, node, grains, pillar, signal }, { key, profile }) => {
      const slot = node ? createProcessSlot() : memo.of(createProcessSlot);
      const close = async (): Promise<void> => slot.process?.close();
      if (!node && !slot.process) memo.onRelease(close);
      slot.process ??= new ModuleProcess(opts, log);
      const value = slot.process.run('sdb', dict({ name, key, profile, grains, pillar }), 0, signal);
      return node ? value.finally(close) : value;
    },
  };
}
