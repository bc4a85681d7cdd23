import { p } from '../../../plugin/params.js';
import { hasOwnFunction, mappingOf } from '../../../plugin/perform.js';
import { defineState, failed, impossible, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import { switchParam } from '../../../plugin/switch-param.js';
import { describe } from '../../../system/packages/install.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import { installParams, type PackageTarget, targetParams, targetsOf } from '../../../system/packages/params.js';
import { meeting } from '../../../system/packages/versions.js';
import { equal } from '../../../value/compare.js';
import { str } from '../../../value/repr.js';
import { Dict, dict } from '../../../value/value.js';
import { reporting } from './change.js';

export const downloaded: StateSpec = defineState({
  summary: "Make sure that packages are in the package manager's cache, without installing them.",
  params: {
    name: p.str("The package's name"),
    ...targetParams,
    refresh: switchParam(
      "Refresh the repositories' lists first; by default once in a run, if there is work",
    ).optional(),
    ...installParams,
  },
  toleratesUnknown: true,
  plan: async (a, ctx, site) => {
    if (!(await hasOwnFunction(ctx, 'pkg.list_downloaded'))) {
      return impossible('The pkg.downloaded state is not available on this platform');
    }
    const targets = targetsOf(a);
    if (targets.length === 0) return settled('No packages to download provided');
    const packages = await providerOfState(ctx, site, targets);
    const list = async (): Promise<Dict> => mappingOf(await ctx.call('pkg.list_downloaded'));
    const missingFrom = async (cache: Dict): Promise<PackageTarget[]> => {
      const missing: PackageTarget[] = [];
      for (const target of targets) {
        const have = Array.from(mappingOf(cache.get(packages.normalized(target.name))).keys(), str);
        const met = target.version === null ? have : await meeting(have, target.version, packages.compare, a);
        if (met.length === 0) missing.push(target);
      }
      return missing;
    };
    if (targets.some(({ version }) => version === 'latest'))
      return impossible("pkg.downloaded has no version 'latest'.");
    const before = await list();
    const due = await missingFrom(before);
    if (due.length === 0) {
      const pinned = targets.some(({ version }) => version !== null);
      return settled(`All specified packages${pinned ? ' (matching specified versions)' : ''} are already downloaded`);
    }
    const names = due.map(({ name }) => name).join(', ');
    return pending(`The following packages would be downloaded: ${names}`, new Dict(), () =>
      reporting('downloading', async () => {
        await packages.refresh(a.refresh, a);
        // Without `reinstall`, a version that is installed would not be fetched.
        await packages.install(due, { ...a, saltenv: site.saltenv, downloadonly: true, reinstall: true });
        const after = await list();
        const added = [...after].filter(([name, files]) => !equal(files, before.get(name) ?? null));
        const changes = new Dict(
          added.map(([name, files]) => [name, dict({ old: before.get(name) ?? '', new: files })]),
        );
        const missed = (await missingFrom(after)).map(describe).join(', ');
        if (missed) return failed(`The following packages failed to download: ${missed}`, changes);
        return succeeded(`Packages downloaded: ${names}`, changes);
      }),
    );
  },
});
