import { mappingOf } from '../../plugin/perform.js';
import { Dict, dict } from '../../value/value.js';
import type { PackageProvider } from './packages.js';

/** What it takes to hold or release one package. */
export interface HoldStep {
  readonly name: string;
  readonly held: boolean;
  readonly needed: boolean;
  readonly predicted: string;
  /** The comment and the changes once it is taken. */
  readonly comment: string;
  readonly changes: Dict;
}

/** Salt words a release in one way for apt, which marks the package `install`, and in another for dnf's locks. */
const WORDS = {
  hold: { due: 'set to be held', done: 'now being held', already: 'already set to be held' },
  unhold: { due: 'set not to be held', done: 'no longer being held', already: 'already set not to be held' },
  unlock: { due: 'set to be unheld', done: 'no longer held', already: 'not being held' },
};

export async function holdSteps(
  packages: PackageProvider,
  names: readonly string[],
  held: boolean,
): Promise<HoldStep[]> {
  const holds = await packages.holds();
  const { notHeld } = packages;
  const words = held ? WORDS.hold : notHeld === '' ? WORDS.unlock : WORDS.unhold;
  return names.map((name) => {
    const needed = holds?.includes(packages.normalized(name)) !== held;
    const predicted = `Package ${name} is ${needed ? words.due : words.already}.`;
    const comment = needed ? `Package ${name} is ${words.done}.` : predicted;
    const changes = needed ? dict({ old: held ? notHeld : 'hold', new: held ? 'hold' : notHeld }) : new Dict();
    return { name, held, needed, predicted, comment, changes };
  });
}

/** The result is Salt's record of each step, by package. A hold on a package that is not installed fails. */
export async function takeHoldSteps(packages: PackageProvider, steps: readonly HoldStep[]): Promise<Map<string, Dict>> {
  const installed = await packages.versions();
  const isPossible = ({ name, held }: HoldStep): boolean => !held || installed.has(packages.normalized(name));
  const own = new Dict();
  for (const held of [true, false]) {
    const due = steps.filter((step) => step.needed && step.held === held && isPossible(step));
    const names = due.map(({ name }) => packages.normalized(name));
    own.update(await packages.setHolds(names, held));
  }
  const recordOf = (step: HoldStep): Dict => {
    const { name, changes, comment } = step;
    if (own.has(packages.normalized(name))) return mappingOf(own.get(packages.normalized(name)));
    if (!step.needed || isPossible(step)) return dict({ name, changes, result: true, comment });
    const refusal = `Package ${name} is not installed, so it cannot be held.`;
    return dict({ name, changes: new Dict(), result: false, comment: refusal });
  };
  return new Map(steps.map((step) => [step.name, recordOf(step)]));
}
