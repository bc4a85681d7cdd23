import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import {
  initSystemFor,
  isOffline,
  serviceName as name,
  runlevelsParam as runlevels,
} from '../../system/services/choose.js';
import type { Action, InitSystem, ServiceFilter } from '../../system/services/init-system.js';
import { isMasked, propertiesOf, reloadUnits, setMasked } from '../../system/services/systemd.js';
import { fnmatch, isGlob } from '../../value/glob.js';
import { Dict, type Value } from '../../value/value.js';

const root = p.unsupported('Only the running system is managed.');
const runtime = p.bool('Only until the next boot').default(false);

const control = {
  name,
  no_block: p.bool('systemd: do not wait for the job to finish').default(false),
  unmask: p.bool('systemd: lift a mask first').default(false),
  unmask_runtime: p.bool('systemd: lift a mask that lasts until the next boot first').default(false),
};

async function prepared(a: Args<typeof control>, ctx: Context): Promise<InitSystem> {
  if (a.unmask) await setMasked(ctx, a.name, false, false);
  if (a.unmask_runtime) await setMasked(ctx, a.name, false, true);
  return initSystemFor(ctx, a.name);
}

function action(verb: Action, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: control,
    examples: [`salt '*' service.${verb.replace('-', '_')} nginx`],
    run: async (a, ctx) => {
      await (await prepared(a, ctx)).act(ctx, a.name, verb, !a.no_block);
      return true;
    },
  });
}

function withRunlevels(init: InitSystem, { runlevels }: { readonly runlevels: readonly string[] }): InitSystem {
  if (runlevels.length > 0 && !init.runlevelsOf) throw new ArgumentError("The argument 'runlevels' is for OpenRC.");
  return init;
}

function enabling(enabled: boolean, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { ...control, root, runlevels },
    run: async (a, ctx) => {
      await withRunlevels(await prepared(a, ctx), a).setEnabled(ctx, a.name, enabled, a.runlevels);
      return true;
    },
  });
}

function masking(masked: boolean, summary: string): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, runtime, root },
    run: async (a, ctx) => {
      await setMasked(ctx, a.name, masked, a.runtime);
      return true;
    },
  });
}

type Question = (init: InitSystem, ctx: Context, service: string) => Promise<boolean>;

function question(summary: string, ask: Question): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, root },
    run: async (a, ctx) => ask(await initSystemFor(ctx, a.name), ctx, a.name),
  });
}

function listing(summary: string, filter: ServiceFilter): FunctionSpec {
  return defineFunction({
    summary,
    params: { root },
    run: async (_a, ctx) => {
      const { list, runlevelsOf } = await initSystemFor(ctx, null);
      const names = (await list(ctx, filter)).sort();
      const isMapping = runlevelsOf && (filter === 'all' || filter === 'enabled');
      return isMapping ? new Dict(names.map((service) => [service, runlevelsOf(service)])) : names;
    },
  });
}

/** Salt gives three of the lists of units as lists, and a command as a mapping of its fields. */
function propertyValue(key: string, text: string): Value {
  if (['Before', 'After', 'Wants'].includes(key)) return text.split(' ').filter(Boolean);
  const fields = /^\{ (.*) \}$/.exec(text)?.[1]?.split(/ ; (?=[\w[\]]+=)/);
  return fields ? new Dict(fields.map((field) => [field.replace(/=.*/, ''), field.replace(/^.*?=/, '')])) : text;
}

export const functions: FunctionTable = {
  start: action('start', 'Start a service.'),
  stop: action('stop', 'Stop a service.'),
  restart: action('restart', 'Stop a service and start it again.'),
  reload: action('reload', 'Have a service read its config again.'),
  force_reload: action('force-reload', 'Reload a service, or restart it if it cannot reload.'),
  enable: enabling(true, 'Have a service start at boot.'),
  disable: enabling(false, 'Keep a service from starting at boot.'),
  mask: masking(true, 'systemd: make a unit impossible to start.'),
  unmask: masking(false, "systemd: lift a unit's mask."),
  available: question('Say whether a service exists.', (init, ctx, service) => init.isAvailable(ctx, service)),
  missing: question(
    'Say whether a service does not exist.',
    async (init, ctx, service) => !(await init.isAvailable(ctx, service)),
  ),
  enabled: defineFunction({
    summary: 'Say whether a service starts at boot.',
    params: { name, root, runlevels },
    run: async (a, ctx) => withRunlevels(await initSystemFor(ctx, a.name), a).isEnabled(ctx, a.name, a.runlevels),
  }),
  disabled: question(
    'Say whether a service does not start at boot.',
    async (init, ctx, service) => !(await init.isEnabled(ctx, service)),
  ),
  get_all: listing('List the services. OpenRC gives each with its runlevels.', 'all'),
  get_enabled: listing('List the services that start at boot. OpenRC gives each with its runlevels.', 'enabled'),
  get_disabled: listing('List the services that do not start at boot.', 'disabled'),
  get_running: listing('List the services that are running.', 'running'),
  status: defineFunction({
    summary: 'Say whether a service is running. A glob gives a mapping.',
    params: {
      name,
      sig: p.str("SysV: text to look for among the processes, in place of the script's status").optional(),
    },
    examples: ["salt '*' service.status nginx"],
    run: async (a, ctx) => {
      const init = await initSystemFor(ctx, isGlob(a.name) ? null : a.name);
      if (!isGlob(a.name)) return init.isRunning(ctx, a.name, a.sig);
      const states = new Dict();
      for (const service of (await init.list(ctx, 'all')).filter((each) => fnmatch(each, a.name)).sort()) {
        states.set(service, await init.isRunning(ctx, service, null));
      }
      return states;
    },
  }),
  masked: defineFunction({
    summary: 'systemd: say whether a unit is masked.',
    params: { name, runtime, root },
    run: (a) => isMasked(a.name, a.runtime),
  }),
  show: defineFunction({
    summary: "systemd: give a unit's properties.",
    params: { name, root },
    run: async (a, ctx) =>
      new Dict(Array.from(await propertiesOf(ctx, a.name), ([key, text]) => [key, propertyValue(key, text)])),
  }),
  systemctl_reload: defineFunction({
    summary: 'Have systemd read its unit files again.',
    params: {},
    run: async (_a, ctx) => {
      await reloadUnits(ctx);
      return true;
    },
  }),
  offline: defineFunction({
    summary: 'Say whether services, or this one, cannot be started because systemd is installed but not running.',
    params: { name: name.optional() },
    run: (a, ctx) => isOffline(ctx, a.name),
  }),
};
