import { readFileSync } from 'node:fs';
import { join, parse, resolve } from 'node:path';
import { CommandError } from '../../core/errors.js';
import { withTemporaryFolder } from '../../core/temporary-folder.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { explained, mappingOf, perform } from '../../plugin/perform.js';
import {
  defineState,
  impossible,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { runTool, safe, textWithout, tryTool } from '../../system/command/tool.js';
import { isFile, namesIn } from '../../system/files/inspect.js';
import { Dict, dict, type Value } from '../../value/value.js';

const module = safe.word('The module');
const source = safe.line("The module's `.pp` or `.cil` file, which may be a salt:// one");
const ENABLED = /^(1|on|yes|true|enabled)$/i;
const state = textWithout(
  '`enabled` or `disabled`',
  /^(?!(1|on|yes|true|enabled|0|off|no|false|disabled)$)/i,
  'be enabled or disabled',
);

async function listModules(ctx: Context): Promise<Dict> {
  const rows = (await runTool(ctx, ['semodule', '--list-modules=full'])).matchAll(/^\d+ +(\S+) +\S+ *(\S*)/gm);
  return new Dict(Array.from(rows, ([, name = '', disabled]) => [name, dict({ Enabled: !disabled, Version: null })]));
}

async function localCopy(ctx: Context, url: string, saltenv?: string): Promise<string> {
  const path = url.startsWith('salt://') ? await ctx.call('cp.cache_file', [url], dict({ saltenv })) : resolve(url);
  if (typeof path !== 'string' || path === '') throw new CommandError(`Source file ${url} not found`);
  return path;
}

async function semodule(ctx: Context, option: string, operand: string): Promise<true> {
  await runTool(ctx, ['semodule', `--${option}=${operand}`]);
  return true;
}

export const moduleFunctions: FunctionTable = {
  list_semod: defineFunction({ summary: "List the policy's modules.", params: {}, run: (_, ctx) => listModules(ctx) }),
  getsemod: defineFunction({
    summary: 'Describe a module of the policy, or give nothing if there is none.',
    params: { module },
    run: async (a, ctx) => mappingOf((await listModules(ctx)).get(a.module)),
  }),
  setsemod: defineFunction({
    summary: 'Enable or disable a module of the policy.',
    params: { module, state },
    run: (a, ctx) => semodule(ctx, ENABLED.test(a.state) ? 'enable' : 'disable', a.module),
  }),
  install_semod: defineFunction({
    summary: 'Add a module to the policy.',
    params: { module_path: source },
    run: async (a, ctx) => semodule(ctx, 'install', await localCopy(ctx, a.module_path)),
  }),
  remove_semod: defineFunction({
    summary: 'Remove a module from the policy.',
    params: { module },
    run: (a, ctx) => semodule(ctx, 'remove', a.module),
  }),
};

/** Whether the policy's module of this name was installed from a file with the same content. */
async function isInstalledFrom(ctx: Context, name: string, path: string): Promise<boolean> {
  return withTemporaryFolder('semodule', async (cwd) => {
    await tryTool(ctx, ['semodule', '--hll', `--extract=${name}`], { cwd });
    return isFile(path) && namesIn(cwd).some((file) => readFileSync(join(cwd, file)).equals(readFileSync(path)));
  });
}

function planCall(ctx: Context, name: string, verb: string, done: string, change: Dict, call: [string, Value[]]): Plan {
  const changes = dict().set(name, change);
  return pending(`Module ${name} is set to be ${done}`, changes, async () => {
    await explained(`Failed to ${verb} module ${name}: `, perform(ctx, ...call));
    return succeeded(`Module ${name} has been ${done}`, changes);
  });
}

/** The plan is undefined if there is nothing to install. */
async function planInstall(ctx: Context, url: string, saltenv: string, name?: string): Promise<Plan | undefined> {
  const path = await localCopy(ctx, url, saltenv);
  if (await isInstalledFrom(ctx, name ?? parse(path).name, path)) return undefined;
  return planCall(ctx, name ?? url, 'install', 'installed', dict({ new: 'installed' }), [
    'selinux.install_semod',
    [path],
  ]);
}

async function planRemove(ctx: Context, name: string): Promise<Plan> {
  if (!(await listModules(ctx)).has(name)) return settled(`Module ${name} is not available`);
  return planCall(ctx, name, 'remove', 'removed', dict({ new: 'removed' }), ['selinux.remove_semod', [name]]);
}

async function planSwitch(ctx: Context, name: string, wanted: string): Promise<Plan> {
  const found = (await listModules(ctx)).get(name);
  if (!(found instanceof Dict)) return impossible(`Module ${name} is not available`);
  if (found.get('Enabled') === ENABLED.test(wanted)) return settled(`Module ${name} is in the desired state`);
  const next = ENABLED.test(wanted) ? 'enabled' : 'disabled';
  const plan = planCall(ctx, name, 'set', `set to ${wanted}`, dict({ new: next }), ['selinux.setsemod', [name, next]]);
  return { ...plan, predicted: { ...plan.predicted, comment: `Module ${name} is set to be toggled to ${wanted}` } };
}

export const moduleStates: StateTable = {
  module: defineState({
    summary: 'Make sure that a module of the policy is enabled or disabled, and perhaps install or remove it.',
    params: {
      name: module,
      module_state: state.default('Enabled'),
      version: p.unsupported('SELinux no longer tells the version of a module.', 'any'),
      install: p.bool('Install it from `source`, unless it came from that same content').default(false),
      source: source.optional(),
      remove: p.bool('Remove it').default(false),
    },
    plan: async (a, ctx, { saltenv }) => {
      if (a.install && a.remove) return impossible('Cannot install and remove at the same time');
      if (a.remove) return planRemove(ctx, a.name);
      const installing = a.install && (await planInstall(ctx, a.source ?? a.name, saltenv, a.name));
      if (!installing) return planSwitch(ctx, a.name, a.module_state);
      const apply = async (): Promise<Report> => {
        const installed = await installing.apply();
        const switched = await (await planSwitch(ctx, a.name, a.module_state)).apply();
        return {
          result: switched.result,
          comment: `${installed.comment}\n${switched.comment}`,
          changes: installed.changes,
        };
      };
      return { ...installing, apply };
    },
  }),
  module_install: defineState({
    summary: 'Make sure that the policy has the module in this file.',
    params: { name: source },
    plan: async ({ name }, ctx, { saltenv }) =>
      (await planInstall(ctx, name, saltenv)) ?? settled(`Module ${name} is already installed`),
  }),
  module_remove: defineState({
    summary: 'Make sure that the policy lacks a module.',
    params: { name: module },
    plan: ({ name }, ctx) => planRemove(ctx, name),
  }),
};
