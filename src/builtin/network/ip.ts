// The `ip` functions, which read and write the files that set up the network.
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { perform } from '../../plugin/perform.js';
import { textWithout, toolFailure, tryTool } from '../../system/command/tool.js';
import type { Draft, NetworkConfig, StaticRoute } from '../../system/network/network-config.js';
import { IP_PROVIDERS } from '../../system/network/registry.js';
import { HOSTNAME, INTEGER, matching, Settings } from '../../system/network/settings.js';
import { loadDriver } from '../../system/provider.js';
import { inOwnScope } from '../../system/services/systemd-scope.js';
import { Dict } from '../../value/value.js';

/** The name goes into paths and shell scripts. */
export const iface = textWithout('The interface', /^(?!\w)|[^\w.:@-]/, 'be the name of an interface');
const iface_type = p.str('Its type, such as `eth`, `bond`, `slave`, `bridge` or `vlan`');
const test = p.bool('Only give the lines, and write nothing').default(false);
const settings = p.extra('The settings');

/** ifup waits for DHCP, and for hooks that may never end. */
const TIMEOUT_MS = 600_000;
const ADDRESS = matching('address', /^\w[\w.:/]*$|^::[\w.:/]*$/);

/** A bond's or a team's ports go up and down with it. */
export function followsMaster(type: string): boolean {
  return ['slave', 'teamport'].includes(type.toLowerCase());
}

function routesOf(name: string, given: Settings, ctx: Context): StaticRoute[] {
  if (given.value('routes') === undefined) throw given.invalid('routes', 'List of routes');
  return p
    .list('')
    .coerce(given.value('routes') ?? null)
    .map((item) => {
      if (!(item instanceof Dict)) throw given.invalid('routes', 'List of routes');
      const route = new Settings(item, name);
      const destination = [route.required('ipaddr', ADDRESS), route.text('netmask', ADDRESS)].filter(Boolean).join('/');
      const described = {
        destination,
        name: route.text('name'),
        gateway: route.text('gateway', ADDRESS),
        metric: route.text('metric', INTEGER),
      };
      for (const key of route.unused) ctx.log.warn(`A route's '${key}' has no effect.`);
      return described;
    });
}

/** Trees share one state among systems, and `use` passes on all of another's keywords, so one with no effect is no error. */
async function build(
  ctx: Context,
  a: { readonly iface?: string; readonly test: boolean; readonly settings: Dict },
  draftWith: (config: NetworkConfig, given: Settings) => Draft,
): Promise<string[]> {
  const given = new Settings(a.settings, a.iface);
  const draft = draftWith(await loadDriver(IP_PROVIDERS, ctx), given);
  for (const key of given.unused.filter((each) => !['apply_hostname', 'require_reboot', 'noifupdown'].includes(each)))
    ctx.log.warn(`The argument '${key}' has no effect on this system.`);
  if (!a.test) await draft.write(ctx);
  return draft.lines;
}

function reader(summary: string, read: (config: NetworkConfig, name: string) => string[]): FunctionSpec {
  return defineFunction({
    summary,
    params: { iface },
    run: async (a, ctx) => read(await loadDriver(IP_PROVIDERS, ctx), a.iface),
  });
}

function switcher(direction: 'up' | 'down'): FunctionSpec {
  return defineFunction({
    summary: `Bring an interface ${direction}, with \`if${direction}\`.`,
    params: { iface, iface_type: iface_type.default('eth') },
    run: async (a, ctx) => {
      if (followsMaster(a.iface_type)) return null;
      const program = `if${direction}`;
      const result = await tryTool(ctx, inOwnScope(ctx, [program, a.iface]), { timeoutMs: TIMEOUT_MS });
      if (result.retcode !== 0) throw toolFailure(program, result);
      return `${result.stdout}\n${result.stderr}`.trim();
    },
  });
}

export const functions: FunctionTable = {
  get_interface: reader("List the lines of an interface's config.", (config, name) => config.readInterface(name)),
  build_interface: defineFunction({
    summary: "Write an interface's config, and list its lines.",
    params: { iface, iface_type, enabled: p.bool('Bring it up at boot'), settings, test },
    run: (a, ctx) =>
      build(ctx, a, (config, given) => config.draftInterface(a.iface, a.iface_type.toLowerCase(), a.enabled, given)),
  }),
  get_bond: reader(
    "List the lines of a bond's file for modprobe, on Debian.",
    (config, name) => config.bond?.read(name) ?? [],
  ),
  build_bond: defineFunction({
    summary: "Write a bond's file for modprobe, on Debian, and list its lines.",
    params: { iface, settings, test },
    run: async (a, ctx) => {
      const draft = (await loadDriver(IP_PROVIDERS, ctx)).bond?.draft(a.iface, new Settings(a.settings, a.iface));
      if (!a.test) await draft?.write(ctx);
      return draft?.lines ?? [];
    },
  }),
  get_routes: reader("List the lines of an interface's files of routes.", (config, name) => config.readRoutes(name)),
  build_routes: defineFunction({
    summary: "Write an interface's files of routes, and list their lines.",
    params: { iface, settings, test },
    run: (a, ctx) => build(ctx, a, (config, given) => config.draftRoutes(a.iface, routesOf(a.iface, given, ctx))),
  }),
  get_network_settings: defineFunction({
    summary: "List the whole machine's network settings.",
    params: {},
    run: async (_, ctx) => (await loadDriver(IP_PROVIDERS, ctx)).readSystem(),
  }),
  build_network_settings: defineFunction({
    summary: "Write the whole machine's network settings, and list them.",
    params: { settings, test },
    run: (a, ctx) => build(ctx, a, (config, given) => config.draftSystem(given)),
  }),
  apply_network_settings: defineFunction({
    summary: 'Restart the network, unless `require_reboot` is set. With `apply_hostname`, first take on `hostname`.',
    params: { settings },
    run: async (a, ctx) => {
      const given = new Settings(a.settings);
      if (given.isOn('apply_hostname')) {
        const name = given.text('hostname', HOSTNAME);
        if (!name) throw new ArgumentError('apply_hostname needs a hostname');
        await perform(ctx, 'network.mod_hostname', [name]);
      }
      if (given.isOn('require_reboot')) ctx.log.warn('The network settings take effect at the next boot.');
      else await perform(ctx, 'service.restart', [(await loadDriver(IP_PROVIDERS, ctx)).service(ctx.grains)]);
      return true;
    },
  }),
  up: switcher('up'),
  down: switcher('down'),
};
