import { UnavailableError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionTable } from '../../../plugin/function.js';
import { type Args, p } from '../../../plugin/params.js';
import { switchParam } from '../../../plugin/switch-param.js';
import { safe } from '../../../system/command/tool.js';
import { listDownloaded } from '../../../system/packages/downloads.js';
import { versionsIn } from '../../../system/packages/own-packages.js';
import { expandName, Packages, type PackageVersions } from '../../../system/packages/packages.js';
import { packageName, repoParams } from '../../../system/packages/params.js';
import { PKG_PROVIDERS } from '../../../system/packages/registry.js';
import { withoutEpoch } from '../../../system/packages/versions.js';
import { OwnModule } from '../../../system/provider.js';
import { str } from '../../../value/repr.js';
import { Dict, dict, type Value } from '../../../value/value.js';

const listing = {
  versions_as_list: p.bool('Give a list of versions for each package, not one text').default(false),
  removed: p.bool('List packages that were removed but not purged').default(false),
  purge_desired: p.bool('List only installed packages that are marked for purging').default(false),
  use_context: p.bool('Reuse what this job has already read').default(true),
  attr: p.unsupported('Only versions are listed.'),
  kwargs: p.extra('Options for installing, which do not affect a query'),
};

const refresh = switchParam("Refresh the repositories' lists first; by default yes, except with pacman").optional();

async function listed(ctx: Context, a: Args<typeof listing>): Promise<PackageVersions> {
  const packages = await Packages.of(ctx);
  if (!a.use_context) packages.forget();
  return packages.versions(a.removed ? 'removed' : a.purge_desired ? 'purge_desired' : 'installed');
}

function present(versions: readonly string[] = [], asList = false): Value {
  return asList ? [...versions] : versions.join();
}

/** One answer stands alone, and several are a mapping. */
function oneOrMany(answers: ReadonlyMap<string, string>): Value {
  return answers.size > 1 ? new Dict(answers) : ([...answers.values()][0] ?? '');
}

const packageNames = p.rest("The packages' names; by default all");

async function filesOf(ctx: Context, given: readonly Value[]): Promise<Map<string, string[]>> {
  const packages = await Packages.of(ctx);
  const installed = await packages.versions();
  const names = (given.length > 0 ? given.map(packageName) : ['*']).flatMap((name) => expandName(name, installed));
  const files = new Map<string, string[]>();
  for (const name of names) files.set(name, await packages.manager.files(ctx, name));
  return files;
}

const latestVersion = defineFunction({
  summary: "Give the version that installing would bring, or '' if it is no newer. Several names give a mapping.",
  params: {
    names: p.rest("The packages' names"),
    refresh,
    show_installed: switchParam('Give the version even if it is installed').default(false),
    ...repoParams,
  },
  examples: ["salt '*' pkg.latest_version nginx refresh=False"],
  run: async (a, ctx) => {
    const [packages, names] = [await Packages.of(ctx), a.names.map(packageName)];
    await packages.refreshAsUsual(a.refresh, a);
    return oneOrMany(await packages.newer(names, a));
  },
});

export const queryFunctions: FunctionTable = {
  list_pkgs: defineFunction({
    summary: 'List the installed packages with their versions.',
    params: listing,
    run: async (a, ctx) =>
      new Dict(Array.from(await listed(ctx, a), ([name, all]) => [name, present(all, a.versions_as_list)])),
  }),
  version: defineFunction({
    summary: "Give a package's installed version, or '' if it has none. Several names or a glob give a mapping.",
    params: { names: p.rest("The packages' names"), ...listing },
    examples: ["salt '*' pkg.version openssl"],
    run: async (a, ctx) => {
      // As in Salt, this reads a tree's own list of packages.
      const own = await OwnModule.of(PKG_PROVIDERS, ctx);
      const asked = dict({ versions_as_list: true }).update(a.kwargs);
      const installed = own.has('list_pkgs') ? versionsIn(await own.ask('list_pkgs', [], asked)) : await listed(ctx, a);
      const names = a.names.map(str);
      const expanded = names.flatMap((name) => expandName(name, installed));
      const found = new Dict(expanded.map((name) => [name, present(installed.get(name), a.versions_as_list)]));
      return names.length === 1 && !names[0]?.includes('*') ? ([...found.values()][0] ?? '') : found;
    },
  }),
  version_cmp: defineFunction({
    summary: 'Give -1, 0 or 1 as the first version is older than, the same as or newer than the second.',
    params: {
      pkg1: p.str('A version'),
      pkg2: p.str('Another version'),
      ignore_epoch: p.bool('Leave out the epochs').default(false),
      kwargs: listing.kwargs,
    },
    run: async (a, ctx) => {
      const compared = (version: string): string => (a.ignore_epoch ? withoutEpoch(version) : version);
      return Math.sign((await Packages.of(ctx)).manager.compare(compared(a.pkg1), compared(a.pkg2)));
    },
  }),
  normalize_name: defineFunction({
    summary: "Give a package's name without the machine's own architecture.",
    params: { name: p.str('The name') },
    run: async (a, ctx) => (await Packages.of(ctx)).normalized(a.name),
  }),
  file_list: defineFunction({
    summary: 'List the paths that packages have installed.',
    params: { packages: packageNames },
    run: async (a, ctx) => {
      const files = [...new Set([...(await filesOf(ctx, a.packages)).values()].flat())].sort();
      return dict({ errors: [], files });
    },
  }),
  file_dict: defineFunction({
    summary: 'List the paths that packages have installed, by package.',
    params: { packages: packageNames },
    run: async (a, ctx) => dict({ errors: [], packages: new Dict(await filesOf(ctx, a.packages)) }),
  }),
  owner: defineFunction({
    summary: "Give the package that a file belongs to, or ''. Several paths give a mapping.",
    params: { paths: p.rest('The files') },
    run: async (a, ctx) => {
      const owners = new Map<string, string>();
      for (const path of a.paths.map(str)) owners.set(path, await (await Packages.of(ctx)).manager.owner(ctx, path));
      return oneOrMany(owners);
    },
  }),
  latest_version: latestVersion,
  available_version: latestVersion,
  upgrade_available: defineFunction({
    summary: 'Say whether installing a package would bring a newer version.',
    params: { name: p.str("The package's name"), refresh, ...repoParams },
    run: async (a, ctx) => {
      const [packages, name] = [await Packages.of(ctx), packageName(a.name)];
      await packages.refreshAsUsual(a.refresh, a);
      return (await packages.newer([name], a)).get(name) !== '';
    },
  }),
  list_upgrades: defineFunction({
    summary: 'List the packages that an upgrade would change, with their new versions.',
    params: {
      refresh,
      dist_upgrade: switchParam('apt: include upgrades that add or remove packages').default(true),
      ...repoParams,
    },
    run: async (a, ctx) => {
      const packages = await Packages.of(ctx);
      await packages.refreshAsUsual(a.refresh, a);
      return new Dict(await packages.manager.upgrades(ctx, a));
    },
  }),
  list_repo_pkgs: defineFunction({
    summary: 'List the versions of packages that can be installed, newest first.',
    params: {
      args: p.rest("The packages' names, which may end in `*`"),
      byrepo: p.unsupported('Versions are not grouped by repository.', false),
      ...repoParams,
    },
    run: async (a, ctx) => {
      const names = a.args.length > 0 ? a.args.map(packageName) : ['*'];
      const { manager } = await Packages.of(ctx);
      const offers = await manager.offers(ctx, names, a);
      return new Dict(
        Array.from(offers, ([name, { versions }]) => [name, [...versions].sort(manager.compare).reverse()]),
      );
    },
  }),
  list_downloaded: defineFunction({
    summary: "List the package files in the package manager's cache, by name and version.",
    params: {},
    run: async (_a, ctx) => listDownloaded(await Packages.of(ctx)),
  }),
  info_installed: defineFunction({
    summary: 'Give what the database records of installed packages, such as their descriptions and licences.',
    params: {
      names: packageNames,
      failhard: p.bool('apt: fail if a package is unknown').default(true),
      attr: safe.list(safe.word('rpm: the only attributes to give'), ',').default([]),
      all_versions: p.bool('rpm: give a list with each installed version, not only the newest').default(false),
    },
    examples: ["salt '*' pkg.info_installed openssl"],
    run: async (a, ctx) => {
      const { details } = (await Packages.of(ctx)).manager;
      if (!details) throw new UnavailableError('This package manager gives no details.');
      return details(ctx, { ...a, names: a.names.map(packageName) });
    },
  }),
  list_holds: defineFunction({
    summary: 'List the held packages.',
    params: { full: p.bool('dnf: give each lock with its version, not only the name').default(true) },
    run: async (a, ctx) => (await Packages.of(ctx)).holds(a.full),
  }),
};
