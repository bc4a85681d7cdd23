import { Dict, dict } from '../../value/value.js';
import type { Packages } from './packages.js';

/** One package's way to being held or released. */
export interface HoldStep {
  readonly name: string;
  readonly held: boolean;
  readonly needed: boolean;
  readonly predicted: string;
  /** The comment and the changes once it is taken. */
  readonly comment: string;
  readonly changes: Dict;
}

export async function holdSteps(packages: Packages, names: readonly string[], held: boolean): Promise<HoldStep[]> {
  const holds = await packages.holds();
  const { notHeld } = packages.manager;
  const aim = held ? 'set to be held' : 'set not to be held';
  return names.map((name) => {
    const needed = holds.includes(packages.normalized(name)) !== held;
    const predicted = `Package ${name} is ${needed ? '' : 'already '}${aim}.`;
    const comment = needed ? `Package ${name} is ${held ? 'now' : 'no longer'} being held.` : predicted;
    const changes = needed ? dict({ old: held ? notHeld : 'hold', new: held ? 'hold' : notHeld }) : new Dict();
    return { name, held, needed, predicted, comment, changes };
  });
}

/** Gives Salt's record of each step, by package. A hold on a package that is not installed fails. */
export async function takeHoldSteps(packages: Packages, steps: readonly HoldStep[]): Promise<Map<string, Dict>> {
  const installed = await packages.versions();
  const isPossible = ({ name, held }: HoldStep): boolean => !held || installed.has(packages.normalized(name));
  for (const held of [true, false]) {
    const due = steps.filter((step) => step.needed && step.held === held && isPossible(step));
    await packages.setHolds(
      due.map(({ name }) => packages.normalized(name)),
      held,
    );
  }
  return new Map(
    steps.map((step) => {
      const { name, changes, comment } = step;
      const refusal = {
        changes: new Dict(),
        result: false,
        comment: `Package ${name} is not installed, so it cannot be held.`,
      };
      return [
        name,
        dict({ name, ...(!step.needed || isPossible(step) ? { changes, result: true, comment } : refusal) }),
      ];
    }),
  );
}
