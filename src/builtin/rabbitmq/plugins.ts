import type { FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { defineState, type StateSpec, type StateTable, settled } from '../../plugin/state.js';
import { existence, planChange, planObject } from '../../system/databases/objects.js';
import { dict } from '../../value/value.js';
import { Rabbit, rabbitFunction, runas, said } from './client.js';

const name = p.str('The plugin');

async function list(rabbit: Rabbit, ...filters: string[]): Promise<string[]> {
  return (await rabbit.plugins('list', [], { options: ['--minimal', ...filters] })).match(/^\w+$/gm) ?? [];
}

/** A plugin that is on because another needs it counts. */
async function isEnabled(rabbit: Rabbit, plugin: string): Promise<boolean> {
  return (await list(rabbit, '-e')).includes(plugin);
}

export const pluginFunctions: FunctionTable = {
  list_available_plugins: rabbitFunction('List the installed plugins.', {}, (rabbit) => list(rabbit)),
  list_enabled_plugins: rabbitFunction('List the enabled plugins.', {}, (rabbit) => list(rabbit, '-e')),
  plugin_is_enabled: rabbitFunction('Say whether a plugin is enabled.', { name }, (rabbit, a, ctx) =>
    existence(ctx, isEnabled(rabbit, a.name)),
  ),
  enable_plugin: rabbitFunction('Enable a plugin.', { name }, (rabbit, a) =>
    said('Enabled', rabbit.plugins('enable', [a.name])),
  ),
  disable_plugin: rabbitFunction('Disable a plugin.', { name }, (rabbit, a) =>
    said('Disabled', rabbit.plugins('disable', [a.name])),
  ),
};

function pluginState(verb: 'enable' | 'disable'): StateSpec {
  const enables = verb === 'enable';
  return defineState({
    summary: `Make sure that a plugin is ${verb}d.`,
    params: { name, runas },
    plan: (a, ctx, site) => {
      const rabbit = new Rabbit(ctx, a.runas);
      return planObject(site, isEnabled(rabbit, a.name), (enabled = false) => {
        if (enabled === enables) return settled(`Plugin '${a.name}' is already ${verb}d.`);
        return planChange({
          would: `Plugin '${a.name}' is set to be ${verb}d.`,
          did: `Plugin '${a.name}' was ${verb}d.`,
          failure: `Failed to ${verb} plugin '${a.name}'`,
          changes: dict(enables ? { old: '', new: a.name } : { old: a.name, new: '' }),
          predictsChanges: true,
          make: () => rabbit.plugins(verb, [a.name]),
        });
      });
    },
  });
}

export const states: StateTable = { enabled: pluginState('enable'), disabled: pluginState('disable') };
