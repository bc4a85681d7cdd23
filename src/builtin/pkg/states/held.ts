import { UnavailableError } from '../../../core/errors.js';
import { p } from '../../../plugin/params.js';
import { defineState, type Plan, pending, type StateSpec, settled } from '../../../plugin/state.js';
import { holdSteps, takeHoldSteps } from '../../../system/packages/holds.js';
import { providerOfState } from '../../../system/packages/own-packages.js';
import type { PackageProvider } from '../../../system/packages/packages.js';
import { targetParams, targetsOf } from '../../../system/packages/params.js';
import { str } from '../../../value/repr.js';
import { Dict } from '../../../value/value.js';

const params = {
  name: p.str("The package's name"),
  version: p.ignored('A hold keeps whichever version is installed.'),
  pkgs: targetParams.pkgs,
};

async function listHolds(packages: PackageProvider): Promise<string[]> {
  const holds = await packages.holds();
  if (!holds) throw new UnavailableError('The provider has none of pkg.list_holds, list_locks and get_selections.');
  return holds;
}

async function planHolds(
  packages: PackageProvider,
  hold: readonly string[],
  release: readonly string[],
): Promise<Plan> {
  const all = [...(await holdSteps(packages, hold, true)), ...(await holdSteps(packages, release, false))];
  const steps = all.filter(({ needed }) => needed);
  if (steps.length === 0) return settled('No changes made');
  const prediction = steps.map(
    ({ name, held }) => `The following package would be ${held ? 'held' : 'unheld'}: ${name}`,
  );
  return pending(prediction.join('\n'), new Dict(), async () => {
    const records = [...(await takeHoldSteps(packages, steps))];
    const done = records.filter(([, record]) => record.get('result'));
    const comments = records.map(([name, record]) =>
      hold.includes(name) && record.get('result')
        ? `Package ${name} is now being held`
        : str(record.get('comment') ?? ''),
    );
    return { result: done.length === records.length, comment: comments.join('\n'), changes: new Dict(done) };
  });
}

export const held: StateSpec = defineState({
  summary: 'Keep packages at their installed versions.',
  params: { ...params, replace: p.bool('Release every other package').default(false) },
  toleratesUnknown: true,
  plan: async ({ name, pkgs, replace }, ctx, site) => {
    const targets = targetsOf({ name, pkgs });
    const packages = await providerOfState(ctx, site, targets);
    const names = targets.map((target) => packages.normalized(target.name));
    if (names.length === 0 && !replace) return settled('No packages to be held provided');
    const others = (await listHolds(packages)).filter((other) => !names.includes(other));
    return planHolds(packages, names, replace ? others : []);
  },
});

export const unheld: StateSpec = defineState({
  summary: 'Let held packages be upgraded again.',
  params: { ...params, all: p.bool('Release every held package').default(false) },
  toleratesUnknown: true,
  plan: async ({ name, pkgs, all }, ctx, site) => {
    const targets = all ? [] : targetsOf({ name, pkgs });
    const packages = await providerOfState(ctx, site, targets);
    const holds = await listHolds(packages);
    const names = all ? holds : targets.map((target) => target.name);
    if (names.length === 0 && !all) return settled('No packages to be unheld provided');
    return planHolds(packages, [], names);
  },
});
