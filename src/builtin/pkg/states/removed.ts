import { p } from '../../../plugin/params.js';
import { defineState, failed, pending, type StateSpec, settled, succeeded } from '../../../plugin/state.js';
import type { PackageChoice } from '../../../system/packages/manager.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import { removable } from '../../../system/packages/packages.js';
import { installParams, targetParams, targetsOf } from '../../../system/packages/params.js';
import { Dict, dict } from '../../../value/value.js';
import { aggregatePackages } from './aggregate.js';
import { reporting } from './change.js';

function namesOf(selections: readonly PackageChoice[]): string[] {
  return [...new Set(selections.map(({ name }) => name))].sort();
}

export function removal(action: 'remove' | 'purge', summary: string): StateSpec {
  const purge = action === 'purge';
  return defineState({
    summary,
    params: {
      name: p.str("The package's name, which may hold `*`"),
      ...targetParams,
      normalize: installParams.normalize,
      ignore_epoch: installParams.ignore_epoch,
    },
    toleratesUnknown: true,
    aggregate: aggregatePackages,
    plan: async (a, ctx, site) => {
      const targets = targetsOf(a);
      const packages = await providerOfState(ctx, site, targets);
      const present = await removable(packages, targets, purge, a);
      if (present.length === 0) {
        if (purge) return settled('None of the targeted packages are installed or partially installed');
        const installed = await packages.versions();
        const otherVersion = targets.some(({ name }) => installed.has(name));
        return settled(
          `All specified packages${otherVersion ? ' (matching specified versions)' : ''} are already absent`,
        );
      }
      const names = namesOf(present);
      const predicted = new Dict(names.map((name) => [name, dict({ new: `${action}d`, old: '' })]));
      return pending(`The following packages will be ${action}d: ${names.join(', ')}.`, predicted, () =>
        reporting(purge ? 'purging' : 'removing', async () => {
          const changes = await packages.remove(present, purge);
          const left = namesOf(await removable(packages, targets, purge, a));
          if (left.length > 0)
            return failed(`The following packages failed to ${action}: ${left.join(', ')}.`, changes);
          const absent = namesOf(targets).filter(
            (name) => !name.includes('*') && !names.includes(packages.normalized(name)),
          );
          if (absent.length === 0) return succeeded(`All targeted packages were ${action}d.`, changes);
          const done = `The following packages were ${action}d: ${names.join(', ')}.`;
          return succeeded(`The following packages were not installed: ${absent.join(', ')} ${done}`, changes);
        }),
      );
    },
  });
}
