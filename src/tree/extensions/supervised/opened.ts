import { UnavailableError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { Outcome } from '../../../plugin/function.js';
import { Dict, type Value } from '../../../value/value.js';
import type { PluginKind } from '../contract/files.js';
import { howToGet, type PluginModule, saltHasPlugin, saltPlugin, treeHasPlugin, treePlugin } from '../plugins.js';
import type { SaltHost } from '../salt/installed.js';

export type SupervisedKind = Extract<PluginKind, 'returners' | 'beacons' | 'engines'>;

/** A loaded plugin, whether it is in this process or in one that a daemon supervises. */
export interface OpenedPlugin {
  /** The names of each function's parameters. */
  readonly functions: ReadonlyMap<string, readonly string[]>;
  call(member: string, args: readonly Value[], kwargs?: Dict): Promise<Value>;
}

/** Says how to get a plugin that neither the tree nor an installed Salt has. It runs none. */
export async function lackOf(kind: SupervisedKind, name: string, host: SaltHost): Promise<string | undefined> {
  if (treeHasPlugin(kind, name, host) || (await saltHasPlugin(kind, name, host))) return undefined;
  return describeLack(kind, name, host);
}

async function describeLack(kind: SupervisedKind, name: string, host: SaltHost): Promise<string> {
  return `There is no ${kind.slice(0, -1)} '${name}'. ${await howToGet(kind, name, host)}`;
}

/** The tree's plugin, or else Salt's. It throws an UnavailableError if neither loads. */
export async function loadPlugin(kind: SupervisedKind, name: string, ctx: Context): Promise<PluginModule> {
  const module = (await treePlugin(kind, name, ctx)) ?? (await saltPlugin(kind, name, ctx));
  if (!module) throw new UnavailableError(await describeLack(kind, name, ctx));
  return module;
}

/** For a job or a command, in whose own process a plugin may run. */
export function openedHere({ functions, source }: PluginModule, ctx: Context): OpenedPlugin {
  return {
    functions: new Map(Array.from(functions, ([member, { params }]) => [member, Object.keys(params)])),
    call: async (member, args, kwargs = new Dict()) => {
      const spec = functions.get(member);
      if (!spec) throw new UnavailableError(`It has no function '${member}' (${source}).`);
      const result = await spec.run({ args, kwargs }, ctx);
      return result instanceof Outcome ? result.value : result;
    },
  };
}
