import { Dict, dict } from '../../value/value.js';
import type { Selection } from './manager.js';
import { differences, expandName, type Packages } from './packages.js';
import type { Target } from './params.js';
import { satisfies, type VersionRules } from './versions.js';

/** What is there of the targets: installed packages and, for a purge, the config files of removed ones. */
export async function removable(
  packages: Packages,
  targets: readonly Target[],
  purge: boolean,
  rules: VersionRules,
): Promise<Selection[]> {
  const listed = new Map([...(purge ? await packages.versions('removed') : []), ...(await packages.versions())]);
  return targets.flatMap(({ name: pattern, version: wanted }) =>
    expandName(packages.normalized(pattern), listed).flatMap((name): Selection[] => {
      if (wanted === null) return listed.has(name) ? [{ name, version: null }] : [];
      const matching = listed.get(name)?.filter((have) => satisfies(have, wanted, packages.manager.compare, rules));
      return matching?.map((version) => ({ name, version })) ?? [];
    }),
  );
}

/** Gives the changes. For a purge with apt, they list installed packages and leftover config files apart. */
export async function remove(packages: Packages, selections: readonly Selection[], purge: boolean): Promise<Dict> {
  const { ctx, manager } = packages;
  if (selections.length === 0) return new Dict();
  const leftovers = await packages.versions('removed');
  const installed = await packages.change('removing', () => manager.remove(ctx, selections, purge));
  if (!purge || !manager.keepsConfig) return installed;
  return dict({ removed: differences(leftovers, await packages.versions('removed')), installed });
}
