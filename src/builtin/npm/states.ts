import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { explained, mappingOf, perform } from '../../plugin/perform.js';
import {
  defineState,
  type Plan,
  pending,
  type Report,
  type StateTable,
  settled,
  succeeded,
} from '../../plugin/state.js';
import { canRun, safe } from '../../system/command/tool.js';
import { fileParam } from '../../system/files/arguments.js';
import { isDirectory, isFile } from '../../system/files/inspect.js';
import { bareLines } from '../../system/files/lines.js';
import { equal } from '../../value/compare.js';
import { str } from '../../value/repr.js';
import { type Dict, dict, truthy, type Value } from '../../value/value.js';
import { npmParams } from './npm.js';

const { pkg, pkgs, dir, user, registry, env } = npmParams;

const installedParams = {
  name: pkg,
  pkgs,
  dir,
  user,
  force_reinstall: p.bool('Install even what is there already').default(false),
  registry,
  env,
};

interface Target {
  readonly dir: string | null;
  readonly user: string | null;
  readonly env?: Record<string, string>;
}

function keywordsOf(a: Target): Dict {
  return dict({ dir: a.dir, runas: a.user, env: dict(a.env) });
}

/** Nothing counts as installed while an earlier state has yet to provide npm, the user or the project. */
async function installedAt(ctx: Context, a: Target): Promise<Dict> {
  if ((a.dir && !isDirectory(a.dir)) || !(await canRun(ctx, 'npm', a.user, a.env))) return dict();
  return mappingOf(await ctx.call('npm.list', [], keywordsOf(a).set('depth', 0)));
}

/** The installed `name@version` of a package that is asked for by name. A URL or a path has none. */
function installedAs(wanted: string, installed: Dict): string | undefined {
  const name = /^(@[^@/]+\/)?[^@/:]+(?=@[^/:]*$|$)/.exec(wanted)?.[0] ?? null;
  const version = mappingOf(installed.get(name)).get('version');
  return version === undefined ? undefined : `${name}@${str(version)}`;
}

async function planInstalled(a: Args<typeof installedParams>, ctx: Context): Promise<Plan> {
  const wanted = a.pkgs.length > 0 ? a.pkgs : [a.name];
  const before = await explained(`Error looking up '${a.name}': `, installedAt(ctx, a));
  const isMet = (each: string): boolean => `${installedAs(each, before)}@`.startsWith(`${each}@`);
  const met = a.force_reinstall ? [] : wanted.filter((each) => installedAs(each, before) && isMet(each));
  const todo = wanted.filter((each) => !met.includes(each));
  const satisfied = (some: readonly string[]): string =>
    `Package(s) '${wanted.join(', ')}' satisfied by ${some.map((each) => installedAs(each, before)).join(', ')}`;
  if (todo.length === 0) return settled(satisfied(met));
  const predicted = `NPM package(s) '${todo.join(', ')}' are set to be installed`;
  const comment = met.length > 0 ? `${predicted}. ${satisfied(met)}` : predicted;
  return pending(comment, dict({ old: [], new: todo }), async () => {
    const kwargs = keywordsOf(a).set('registry', a.registry).set('pkgs', todo);
    await explained(`Error installing '${todo.join(', ')}': `, perform(ctx, 'npm.install', [], kwargs));
    // Only the registry knows whether a range or a tag means another version.
    const isRefresh = !a.force_reinstall && todo.every((each) => installedAs(each, before));
    if (isRefresh && equal(await installedAt(ctx, a), before)) return succeeded(satisfied(wanted));
    return succeeded(`Package(s) '${todo.join(', ')}' successfully installed`, dict({ old: [], new: todo }));
  });
}

function planBootstrap(name: string, runas: string | null, ctx: Context): Plan {
  const install = (dry_run: boolean): Promise<Value> =>
    explained(
      `Error Bootstrapping '${name}': `,
      perform(ctx, 'npm.install', [], dict({ dir: name, runas, silent: false, dry_run })),
    );
  const hasChanges = (report: Value): boolean =>
    ['added', 'removed', 'changed'].some((count) => truthy(mappingOf(report).get(count)));
  const changes = dict().set(name, 'Bootstrapped');
  const plan = pending(`${name} is set to be bootstrapped`, changes, async () =>
    hasChanges(await install(false))
      ? succeeded('Directory was successfully bootstrapped', changes)
      : succeeded('Directory is already bootstrapped'),
  );
  const predict = async (): Promise<Report> => {
    const isReady = isFile(`${name}/package.json`) && (await canRun(ctx, 'npm', runas));
    return !isReady || hasChanges(await install(true)) ? plan.predicted : succeeded(`${name} is already bootstrapped`);
  };
  return { ...plan, predict };
}

export const states: StateTable = {
  installed: defineState({
    summary: 'Make sure that npm packages are installed.',
    params: installedParams,
    plan: planInstalled,
  }),
  removed: defineState({
    summary: 'Make sure that an npm package is not installed.',
    params: { name: safe.operand('The package'), dir, user },
    plan: async (a, ctx) => {
      const installed = await explained(`Error uninstalling '${a.name}': `, installedAt(ctx, a));
      if (!installed.has(a.name)) return settled(`Package '${a.name}' is not installed`);
      return pending(`Package '${a.name}' is set to be removed`, dict(), async () => {
        await explained(`Error removing package '${a.name}': `, perform(ctx, 'npm.uninstall', [a.name], keywordsOf(a)));
        return succeeded(`Package '${a.name}' was successfully removed`, dict().set(a.name, 'Removed'));
      });
    },
  }),
  bootstrap: defineState({
    summary: "Install what a project's package.json asks for.",
    params: {
      name: fileParam.path('The project'),
      user,
      silent: p.bool("Either way, npm's output is shown only if it fails").default(true),
    },
    plan: (a, ctx) => planBootstrap(a.name, a.user, ctx),
  }),
  cache_cleaned: defineState({
    summary: "Make sure that a package is not in npm's cache.",
    params: {
      name: p.str('The package. With None, the whole cache is emptied').optional(),
      user,
      force: p.bool('npm needs this to empty the whole cache').default(false),
    },
    plan: async ({ name, user: runas, force }, ctx) => {
      const subject = name || 'packages';
      const listed = (await canRun(ctx, 'npm', runas)) ? await ctx.call('npm.cache_list', [name], dict({ runas })) : '';
      const keys = bareLines(str(listed));
      if (keys.length === 0) return settled(name ? `Package ${name} is not in the cache` : 'The cache is empty');
      return pending(`Cached ${subject} set to be removed`, dict(), async () => {
        for (const key of name ? keys : [null]) {
          const cleaning = perform(ctx, 'npm.cache_clean', [key], dict({ runas, force }));
          await explained(`Error cleaning cached ${subject}: `, cleaning);
        }
        return succeeded(`Cached ${subject} successfully removed`, dict().set(name || 'cache', 'Removed'));
      });
    },
  }),
};
