import { p } from '../../../plugin/params.js';
import { defineState, failed, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { switchParam } from '../../../plugin/switch-param.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import type { PackageVersions } from '../../../system/packages/packages.js';
import { installParams, targetParams, targetsOf, upgradeParams } from '../../../system/packages/params.js';
import { Dict, dict } from '../../../value/value.js';
import { aggregatePackages } from './aggregate.js';
import { reporting } from './change.js';
import { withSaltpanForSalt } from './salt-names.js';

/** Past this many packages, Salt's comments give a count in place of their names. */
const LIST_LIMIT = 10;

function listOf(names: readonly string[]): string {
  return [...names].sort().join(', ');
}

function expected(upgrades: Iterable<readonly [string, string]>, installed: PackageVersions): Dict {
  return new Dict(
    Array.from(upgrades, ([name, version]) => [name, dict({ new: version, old: installed.get(name)?.join() ?? '' })]),
  );
}

function allCurrent(names: readonly string[]): string {
  if (names.length > LIST_LIMIT) return `All ${names.length} packages are up-to-date.`;
  return names.length > 1
    ? `All packages are up-to-date (${listOf(names)}).`
    : `Package ${names[0]} is already up-to-date`;
}

function othersCurrent(names: readonly string[], verb: string): string[] {
  if (names.length > LIST_LIMIT) return [`${names.length} packages ${verb} already up-to-date`];
  return names.length > 0 ? [`The following packages ${verb} already up-to-date: ${listOf(names)}`] : [];
}

export const latest: StateSpec = defineState({
  summary: 'Make sure that packages are installed at the newest version that the repositories offer.',
  params: {
    name: p.str("The package's name"),
    pkgs: targetParams.pkgs,
    refresh: switchParam("Refresh the repositories' lists first; by default once in a run").optional(),
    ...installParams,
    sources: p.unsupported('A package file has no newer version; use pkg.installed.'),
    watch_flags: p.ignored('It is for Gentoo.', true),
  },
  toleratesUnknown: true,
  aggregate: aggregatePackages,
  plan: async (a, ctx, site) => {
    const targets = targetsOf({ name: a.name, pkgs: a.pkgs });
    const packages = await providerOfState(ctx, site, targets);
    const names = (await withSaltpanForSalt(targets, packages, site)).map(({ name }) => packages.normalized(name));
    if (names.length === 0) return settled('No packages to install provided');
    await packages.refresh(a.refresh, a);
    const [newer, installed] = [await packages.newer(names, a), await packages.versionsOf(names)];
    const unknown = names.filter((name) => !newer.get(name) && !installed.has(name));
    if (unknown.length > 0) return impossible(unknown.map((name) => `No information found for '${name}'.`).join(' '));
    const due = [...newer].filter(([, version]) => version !== '');
    if (due.length === 0) return settled(allCurrent(names));
    const [stale, current] = [due.map(([name]) => name), names.filter((name) => !newer.get(name))];
    const prediction = [
      `The following packages would be installed/upgraded: ${listOf(stale)}`,
      ...othersCurrent(
        current.map((name) => `${name} (${installed.get(name)?.join()})`),
        'are',
      ),
    ];
    return pending(prediction.join('\n'), expected(due, installed), () =>
      reporting('installing', async () => {
        const newest = due.map(([name, version]) => ({ name, version }));
        const changes = await packages.installNewest(newest, { ...a, saltenv: site.saltenv });
        const [done, missed] = [stale.filter((name) => changes.has(name)), stale.filter((name) => !changes.has(name))];
        const comments = [
          missed.length > 0 && `The following packages failed to update: ${listOf(missed)}`,
          done.length > 0 && `The following packages were successfully installed/upgraded: ${listOf(done)}`,
          ...othersCurrent(current, 'were'),
        ];
        return { result: missed.length === 0, comment: comments.filter(Boolean).join(' '), changes };
      }),
    );
  },
});

export const uptodate: StateSpec = defineState({
  summary: 'Upgrade every package that has a newer version, or only those named.',
  params: {
    name: p.str('A label'),
    refresh: switchParam("Refresh the repositories' lists first").default(false),
    pkgs: targetParams.pkgs,
    ...upgradeParams,
  },
  toleratesUnknown: true,
  plan: async (a, ctx, site) => {
    const packages = await providerOfState(ctx, site);
    const only = targetsOf({ name: null, pkgs: a.pkgs }).map(({ name }) => name);
    await packages.refresh(a.refresh, a);
    const upgrades = await packages.upgrades(a, a.pkgs !== null);
    const due = [...upgrades].filter(([name]) => (a.pkgs === null || only.includes(name)) && !a.exclude.includes(name));
    if (due.length === 0) return settled('System is already up-to-date');
    const names = a.pkgs === null ? [] : due.map(([name]) => name);
    const installed = await packages.versionsOf(due.map(([name]) => name));
    return pending('System update will be performed', expected(due, installed), () =>
      reporting('updating', async () => {
        const changes = await packages.upgrade(names, a);
        const missed = names.filter((name) => !changes.has(name));
        if (missed.length === 0) return succeeded('Upgrade ran successfully', changes);
        return failed(`The following package(s) failed to update: ${missed.join(', ')}`, changes);
      }),
    );
  },
});
