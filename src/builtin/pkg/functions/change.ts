import { ArgumentError, UnavailableError } from '../../../core/errors.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../../plugin/function.js';
import { p } from '../../../plugin/params.js';
import { switchParam } from '../../../plugin/switch-param.js';
import { holdSteps, takeHoldSteps } from '../../../system/packages/holds.js';
import { Packages, removable } from '../../../system/packages/packages.js';
import {
  installParams,
  repoParams,
  sourcesParam,
  targetParams,
  targetsOf,
  upgradeParams,
} from '../../../system/packages/params.js';
import { defaultSaltenv } from '../../../tree/render/templates.js';
import { Dict } from '../../../value/value.js';

const name = p.str("The package's name, or several with commas").optional();
const refresh = switchParam("Refresh the repositories' lists first");
const { pkgs, version } = targetParams;
// These go where Salt's functions take them by position.
const { fromrepo, skip_verify, debconf, reinstall, downloadonly, ignore_epoch, ...moreOptions } = installParams;
const { no_recommends, sysupgrade, ...installOptions } = moreOptions;
const { dist_upgrade, no_recommends: _, novendorchange, ...upgradeOptions } = upgradeParams;
const { cache_valid_time, ...repoOptions } = repoParams;

function removal(summary: string, purge: boolean): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, pkgs, version, ignore_epoch },
    run: async (a, ctx) => {
      const packages = await Packages.of(ctx);
      return packages.remove(await removable(packages, targetsOf(a), purge, a), purge);
    },
  });
}

function holding(summary: string, held: boolean): FunctionSpec {
  return defineFunction({
    summary,
    params: { name, pkgs, sources: sourcesParam },
    run: async (a, ctx) => {
      const [packages, names] = [await Packages.of(ctx), targetsOf(a).map((target) => target.name)];
      if (names.length === 0) throw new ArgumentError('One of name, pkgs, or sources must be specified.');
      const records = await takeHoldSteps(packages, await holdSteps(packages, names, held));
      return new Outcome(new Dict(records), [...records.values()].every((record) => record.get('result')) ? 0 : 1);
    },
  });
}

export const changeFunctions: FunctionTable = {
  refresh_db: defineFunction({
    summary: "Fetch the repositories' lists of packages.",
    params: {
      cache_valid_time,
      failhard: switchParam('apt: fail if any list could not be fetched').default(false),
      ...repoOptions,
      force: switchParam('zypper: fetch the lists even if they have not changed').default(true),
      gpgautoimport: switchParam("zypper: trust the repositories' new keys").default(false),
    },
    run: async (a, ctx) => (await Packages.of(ctx)).manager.refresh(ctx, a),
  }),
  install: defineFunction({
    summary: 'Install or upgrade packages. Gives the old and new version of each package that changed.',
    params: {
      name,
      refresh: refresh.default(false),
      ...{ fromrepo, skip_verify, debconf, pkgs, sources: sourcesParam, reinstall, downloadonly, ignore_epoch },
      ...installOptions,
      version,
      saltenv: p.str('The environment of `salt://` sources').optional(),
      no_recommends,
      sysupgrade,
    },
    examples: ["salt '*' pkg.install nginx refresh=True", `salt '*' pkg.install pkgs='[curl, {nginx: "1.22*"}]'`],
    run: async (a, ctx) => {
      const [packages, targets] = [await Packages.of(ctx), targetsOf(a)];
      if (a.refresh) await packages.manager.refresh(ctx, a);
      return packages.install(targets, { ...a, saltenv: defaultSaltenv(ctx, a.saltenv) });
    },
  }),
  remove: removal('Remove packages. Gives the old and new version of each package that changed.', false),
  purge: removal('Remove packages and, with apt, their config files.', true),
  autoremove: defineFunction({
    summary: 'Remove the packages that were installed for others and are no longer needed.',
    params: {
      list_only: p.unsupported('The packages cannot be listed without removing them.', false),
      purge: switchParam('apt: also remove their config files').default(false),
    },
    run: async (a, ctx) => {
      const packages = await Packages.of(ctx);
      const { autoremove } = packages.manager;
      if (!autoremove) throw new UnavailableError('This package manager does not list unneeded packages.');
      return packages.change('removing', () => autoremove(ctx, a.purge));
    },
  }),
  upgrade: defineFunction({
    summary: 'Upgrade every package, or only those named.',
    params: {
      refresh: switchParam(`${refresh.doc}; by default yes, except with pacman`).optional(),
      dist_upgrade,
      ...upgradeOptions,
      name,
      pkgs,
      no_recommends,
      novendorchange,
    },
    examples: ["salt '*' pkg.upgrade dist_upgrade=True"],
    run: async (a, ctx) => {
      const [packages, names] = [await Packages.of(ctx), targetsOf(a).map((target) => target.name)];
      await packages.refreshAsUsual(a.refresh, a);
      return packages.upgrade(names, a);
    },
  }),
  hold: holding('Keep packages at their installed versions.', true),
  unhold: holding('Let held packages be upgraded again.', false),
};
