import { Dict, dict } from '../../value/value.js';
import type { PackageChoice } from './manager.js';
import { differences, expandName, type Packages } from './packages.js';
import type { Target } from './params.js';
import type { PackageProvider } from './provider.js';
import { meeting, type VersionRules } from './versions.js';

/** What is there of the targets: installed packages and, for a purge, the config files of removed ones. */
export async function removable(
  packages: PackageProvider,
  targets: readonly Target[],
  purge: boolean,
  rules: VersionRules,
): Promise<PackageChoice[]> {
  const listed = new Map([...(purge ? await packages.versions('removed') : []), ...(await packages.versions())]);
  const found: PackageChoice[] = [];
  for (const { name: pattern, version: wanted } of targets) {
    for (const name of expandName(packages.normalized(pattern), listed)) {
      const have = listed.get(name);
      const versions = have && (wanted === null ? [null] : await meeting(have, wanted, packages.compare, rules));
      found.push(...(versions ?? []).map((version) => ({ name, version })));
    }
  }
  return found;
}

/** For a purge with apt, the changes list installed packages and leftover config files apart. */
export async function remove(packages: Packages, selections: readonly PackageChoice[], purge: boolean): Promise<Dict> {
  const { ctx, manager } = packages;
  if (selections.length === 0) return new Dict();
  const leftovers = await packages.versions('removed');
  const installed = await packages.change('removing', () => manager.remove(ctx, selections, purge));
  if (!purge || !manager.keepsConfig) return installed;
  return dict({ removed: differences(leftovers, await packages.versions('removed')), installed });
}
