import { UnavailableError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { Outcome } from '../../../plugin/function.js';
import { Dict, type Value } from '../../../value/value.js';
import type { PluginKind } from '../contract/files.js';
import { howToGet, type PluginModule, saltHasPlugin, saltPlugin, treeHasPlugin, treePlugin } from '../plugins.js';
import type { SaltHost } from '../salt/installed.js';

export type SupervisedKind = Extract<PluginKind, 'returners' | 'beacons' | 'engines'>;

/** These engines of Salt's read the data that Salt's master keeps of its minions, and would find none. */
const NEVER_FROM_SALT: ReadonlyMap<string, string> = new Map([
  ['engines/stalekey', 'It would take every minion for absent, and delete its key.'],
  ['engines/thorium', 'It would see no grains or pillar, and act on that.'],
]);

/** A loaded plugin, whether it is in this process or in one that a daemon supervises. */
export interface OpenedPlugin {
  /** The names of each function's parameters. */
  readonly functions: ReadonlyMap<string, readonly string[]>;
  call(member: string, args: readonly Value[], kwargs?: Dict): Promise<Value>;
}

/** Says why an installed Salt's plugin of this name is not run, if it is not. */
export function refusalOfSalts(kind: PluginKind, name: string): string | undefined {
  const reason = NEVER_FROM_SALT.get(`${kind}/${name}`);
  return reason && `Salt's ${kind.slice(0, -1)} '${name}' works only in Salt's own master. ${reason}`;
}

/** Says how to get a plugin that neither the tree nor an installed Salt has. It runs none. */
export async function lackOf(kind: SupervisedKind, name: string, host: SaltHost): Promise<string | undefined> {
  if (treeHasPlugin(kind, name, host)) return undefined;
  if (!refusalOfSalts(kind, name) && (await saltHasPlugin(kind, name, host))) return undefined;
  return describeLack(kind, name, host);
}

async function describeLack(kind: SupervisedKind, name: string, host: SaltHost): Promise<string> {
  const sync = `${host.opts.role === 'master' ? 'salt-run ' : ''}saltutil.sync_${kind}`;
  return (
    refusalOfSalts(kind, name) ??
    `There is no ${kind.slice(0, -1)} '${name}'. ${await howToGet(kind, name, host)} \`${sync}\` fetches it from there.`
  );
}

/** The tree's plugin, or else Salt's. It throws an UnavailableError if neither loads. */
export async function loadPlugin(kind: SupervisedKind, name: string, ctx: Context): Promise<PluginModule> {
  const own = await treePlugin(kind, name, ctx);
  const module = own ?? (refusalOfSalts(kind, name) ? undefined : await saltPlugin(kind, name, ctx));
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
