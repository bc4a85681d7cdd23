import type { StateSite } from '../../../plugin/state.js';
import type { PackageProvider } from '../../../system/packages/packages.js';
import type { PackageTarget } from '../../../system/packages/params.js';

const OUR_PACKAGES: ReadonlyMap<string, string> = new Map([
  ['salt-minion', 'saltpan-minion'],
  ['salt-master', 'saltpan-master'],
  ['salt-api', 'saltpan-master'],
]);

/**
 * Where one of our packages has replaced one of Salt's, a tree that names Salt's means ours. Otherwise the first
 * highstate would install Salt again and remove us. A package file is taken at its word.
 */
export async function withSaltpanForSalt(
  targets: readonly PackageTarget[],
  packages: PackageProvider,
  site: StateSite,
): Promise<readonly PackageTarget[]> {
  if (!targets.some(({ name }) => OUR_PACKAGES.has(name))) return targets;
  const installed = await packages.versions();
  const named = new Set(targets.map(({ name }) => name));
  return targets.flatMap((target) => {
    const ours = OUR_PACKAGES.get(target.name);
    if (!ours || !installed.has(ours) || target.source !== undefined) return target;
    const isPinned = target.version !== null && target.version !== 'latest';
    if (isPinned) site.warn(`${ours} has replaced ${target.name}, so the version ${target.version} is ignored.`);
    if (named.has(ours)) return [];
    named.add(ours);
    return { name: ours, version: isPinned ? null : target.version };
  });
}
