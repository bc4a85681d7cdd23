import { Heap } from '../../core/heap.js';
import { compareText } from '../../value/compare.js';
import { repr, str } from '../../value/repr.js';
import { dict, Float, numberOf } from '../../value/value.js';
import type { Chunk } from './chunk.js';
import type { Dependent, Step, StepGroup } from './graph.js';
import { CompileError } from './high.js';
import { ORDERING_REQUISITES } from './keywords.js';

const LAST_OFFSET = 1_000_000;
const NAMES_PER_ORDER = 10_000;
const LOCATED_LINKS = 10;

interface Ready {
  readonly step: Step;
  readonly urgency: number;
  readonly order: number;
  readonly label: string;
}

/**
 * Sorts the steps as Salt 3008 does: of those whose requisites are done, the one with the lowest `order` goes next,
 * and a state borrows the order of an earlier one that needs it. Leaves each chunk's final `order` in its arguments.
 */
export function orderSteps(steps: readonly Step[]): Step[] {
  const orders = new Orders(steps);
  const ready = new Heap<Ready>(
    (a, b) =>
      a.urgency - b.urgency ||
      a.order - b.order ||
      compareText(a.label, b.label) ||
      compareText(a.step.key, b.step.key),
  );
  const release = (step: Step): void => {
    const { module, name, fun } = step.chunk;
    const order = orders.settle(step.chunk);
    ready.push({ step, order, urgency: Math.min(order, orders.borrowed(step)), label: module + str(name) + fun });
  };
  const waiting = new Map<Step, number>();
  for (const step of steps) {
    if (step.needs.size === 0) release(step);
    else waiting.set(step, [...step.needs.values()].flat().length);
  }
  const sorted: Step[] = [];
  const unsorted = new Map<StepGroup, number>();
  for (let next = ready.pop(); next; next = ready.pop()) {
    sorted.push(next.step);
    const released: Dependent[] = [];
    for (const group of next.step.groups) {
      unsorted.set(group, (unsorted.get(group) ?? group.steps.length) - 1);
      if (unsorted.get(group) !== 0) continue;
      for (const dependent of group.neededBy) {
        const remaining = (waiting.get(dependent.step) ?? 0) - 1;
        waiting.set(dependent.step, remaining);
        if (remaining === 0) released.push(dependent);
      }
    }
    for (const { step } of released.sort((a, b) => a.number - b.number)) {
      waiting.delete(step);
      release(step);
    }
  }
  if (waiting.size > 0) throw new CompileError([describeCycle(findCycle(new Set(waiting.keys())))]);
  return sorted;
}

/** What a requisite does to the order of the state that it names. */
interface Pull {
  readonly number: number;
  readonly strength: number;
  readonly order: number;
}

/** Salt skips a requisite weaker than one it has already seen. One as strong counts only if its order is lower. */
function decisive(pulls: readonly Pull[]): Pull[] {
  const kept: Pull[] = [];
  for (const pull of pulls) {
    const last = kept.at(-1);
    if (!last || (pull.strength - last.strength || last.order - pull.order) > 0) kept.push(pull);
  }
  return kept;
}

/** Turns `first`, `last`, negative numbers and positions in `names` into numbers. */
class Orders {
  /** The order of states that have none, which is above the highest written order. */
  readonly #unordered: number;
  readonly #settled = new Set<Chunk>();
  readonly #pulls = new Map<StepGroup, Pull[]>();

  constructor(steps: readonly Step[]) {
    this.#unordered = steps.reduce((cap, { chunk }) => {
      const order = chunk.args.get('order');
      return typeof order === 'number' && order >= cap ? order + 100 : cap;
    }, 1);
  }

  current({ args }: Chunk): number {
    const order = args.get('order');
    if (order === 'first') return 0;
    return Number(numberOf(order) ?? this.#unordered + (order === 'last' ? LAST_OFFSET : 0));
  }

  /** The lowest order among the states that need this one. */
  borrowed({ groups }: Step): number {
    const pulls = groups.flatMap((group) => this.#pullsOn(group)).sort((a, b) => a.number - b.number);
    return decisive(pulls).reduce((lowest, { order }) => Math.min(lowest, order), Number.POSITIVE_INFINITY);
  }

  #pullsOn(group: StepGroup): Pull[] {
    const pull = ({ step, kind, number }: Dependent): Pull => ({
      number,
      strength: ORDERING_REQUISITES.indexOf(kind),
      order: this.current(step.chunk),
    });
    const pulls = this.#pulls.get(group) ?? decisive(group.neededBy.map(pull));
    this.#pulls.set(group, pulls);
    return pulls;
  }

  settle(chunk: Chunk): number {
    let order = this.current(chunk);
    if (this.#settled.has(chunk)) return order;
    this.#settled.add(chunk);
    order += chunk.nameOrder / NAMES_PER_ORDER;
    if (order < 0) order += this.#unordered + LAST_OFFSET;
    const isFloat = chunk.nameOrder > 0 || chunk.args.get('order') instanceof Float;
    chunk.args.values.set('order', isFloat ? new Float(order) : order);
    return order;
  }
}

/** Steps of which each needs the next, and the last needs the first. Every blocked step needs another blocked one. */
function findCycle(blocked: ReadonlySet<Step>): Step[] {
  const path = new Set<Step>();
  let [step] = blocked;
  while (step && !path.has(step)) {
    path.add(step);
    step = [...step.neededSteps().keys()].find((needed) => blocked.has(needed));
  }
  const steps = [...path];
  return step ? steps.slice(steps.indexOf(step)) : steps;
}

function describeCycle(cycle: readonly Step[]): string {
  const links = cycle.flatMap((step, at) => {
    const needed = cycle[(at + 1) % cycle.length] ?? step;
    return (step.neededSteps().get(needed) ?? [])
      .slice(0, 1)
      .map((link) => ({ ...link, from: step.chunk, to: needed.chunk }));
  });
  const edges = links.map(({ from, kind, to }) => `(${identify(from)}, '${kind}', ${identify(to)})`);
  return [
    `Recursive requisites were found: ${edges.join(', ')}`,
    `The cycle is ${[...cycle, ...cycle.slice(0, 1)].map(({ chunk }) => chunk.id).join(' -> ')}`,
    ...links.slice(0, LOCATED_LINKS).map(({ from, to, origin }) => origin.explain(`'${from.id}' waits for '${to.id}'`)),
  ].join('\n');
}

function identify({ sls, id, name }: Chunk): string {
  return repr(dict({ SLS: sls, ID: id, NAME: name === id ? undefined : name }));
}
