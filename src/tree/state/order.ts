import { Heap } from '../../core/heap.js';
import { compareText } from '../../value/compare.js';
import { repr, str } from '../../value/repr.js';
import { dict, Float, numberOf } from '../../value/value.js';
import type { Chunk } from './chunk.js';
import type { Step } from './graph.js';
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
    ready.push({ step, order, urgency: Math.min(order, borrowedOrder(step, orders)), label: module + str(name) + fun });
  };
  const waiting = new Map<Step, number>();
  for (const step of steps) {
    if (step.needs.size === 0) release(step);
    else waiting.set(step, step.needs.size);
  }
  const sorted: Step[] = [];
  for (let next = ready.pop(); next; next = ready.pop()) {
    sorted.push(next.step);
    for (const dependent of next.step.neededBy) {
      const remaining = (waiting.get(dependent) ?? 0) - 1;
      if (remaining > 0) waiting.set(dependent, remaining);
      else if (waiting.delete(dependent)) release(dependent);
    }
  }
  if (waiting.size > 0) throw new CompileError([describeCycle(findCycle(new Set(waiting.keys())))]);
  return sorted;
}

/** The lowest order among the states that need this one. Salt skips a requisite weaker than one it has already seen. */
function borrowedOrder(step: Step, orders: Orders): number {
  let lowest = Number.POSITIVE_INFINITY;
  let strongest = 0;
  for (const dependent of step.neededBy) {
    for (const { kind } of dependent.needs.get(step) ?? []) {
      const strength = ORDERING_REQUISITES.indexOf(kind);
      if (strength < strongest) continue;
      strongest = strength;
      lowest = Math.min(lowest, orders.current(dependent.chunk));
    }
  }
  return lowest;
}

/** Turns `first`, `last`, negative numbers and positions in `names` into numbers. */
class Orders {
  /** The order of states that have none, which is above the highest written order. */
  readonly #unordered: number;
  readonly #settled = new Set<Chunk>();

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
    step = [...step.needs.keys()].find((needed) => blocked.has(needed));
  }
  const steps = [...path];
  return step ? steps.slice(steps.indexOf(step)) : steps;
}

function describeCycle(cycle: readonly Step[]): string {
  const links = cycle.flatMap((step, at) => {
    const needed = cycle[(at + 1) % cycle.length] ?? step;
    return (step.needs.get(needed) ?? []).slice(0, 1).map((link) => ({ ...link, from: step.chunk, to: needed.chunk }));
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
