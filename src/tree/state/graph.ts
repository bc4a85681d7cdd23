import type { Context } from '../../plugin/context.js';
import { isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import type { Reference } from './arguments.js';
import { type Chunk, keyOf } from './chunk.js';
import { ChunkIndex } from './chunk-index.js';
import { throwIfAny } from './high.js';
import { ORDERING_REQUISITES, type RequisiteKind } from './keywords.js';
import type { Origin } from './origin.js';

export interface Link {
  readonly kind: RequisiteKind;
  readonly origin: Origin;
}

export interface Dependent {
  readonly step: Step;
  readonly kind: RequisiteKind;
  /** The link's place among all those of the run. */
  readonly number: number;
}

/**
 * The steps that a requisite names. All the states with that requisite share one group, so a thousand states that
 * require an SLS of a thousand make two thousand links and not a million.
 */
export class StepGroup {
  readonly neededBy: Dependent[] = [];

  constructor(
    readonly steps: readonly Step[],
    /** Where each step was named, if the group stands for a whole list of references. */
    readonly origins?: ReadonlyMap<Step, Origin>,
  ) {
    for (const step of steps) step.groups.push(this);
  }
}

/** One thing that a run does: a state itself, or the trial (a dry run) of it that another state's `prereq` asks for. */
export class Step {
  readonly key: string;
  /** The groups that come first. */
  readonly needs = new Map<StepGroup, Link[]>();
  /** The groups that it is in. */
  readonly groups: StepGroup[] = [];
  trial: Step | undefined;
  #alone: StepGroup | undefined;

  constructor(
    readonly chunk: Chunk,
    /** For a trial, the step that applies the state. */
    readonly trialOf: Step | undefined = undefined,
  ) {
    this.key = keyOf(chunk);
  }

  get alone(): StepGroup {
    this.#alone ??= new StepGroup([this]);
    return this.#alone;
  }

  /** Each step that comes first, with one link of each kind. This spells out what the groups keep short. */
  neededSteps(): Map<Step, Link[]> {
    const needed = new Map<Step, Link[]>();
    for (const [{ steps, origins }, links] of this.needs) {
      for (const step of steps) {
        const known = needed.get(step) ?? [];
        const added = links.filter(({ kind }) => !known.some((link) => link.kind === kind));
        needed.set(step, [
          ...known,
          ...added.map(({ kind, origin }) => ({ kind, origin: origins?.get(step) ?? origin })),
        ]);
      }
    }
    return needed;
  }
}

/** The steps of a run, linked by their requisites. Throws a CompileError for requisites that name nothing. */
export function buildGraph(chunks: readonly Chunk[], ctx: Context): Step[] {
  const disabled = ctx.opts.get('disabled_requisites');
  const kinds = ORDERING_REQUISITES.filter((kind) => !disabled.includes(kind));
  return new Linker(chunks).linkAll(kinds);
}

class Linker {
  readonly #steps: ReadonlyMap<Chunk, Step>;
  readonly #index: ChunkIndex;
  readonly #errors: string[] = [];
  readonly #groups = new Map<readonly Chunk[] | readonly Reference[], StepGroup>();
  /** The lists of references that a state has been linked by without a fault. */
  readonly #soundLists = new Set<readonly Reference[]>();
  #links = 0;

  constructor(chunks: readonly Chunk[]) {
    this.#steps = new Map(chunks.map((chunk) => [chunk, new Step(chunk)]));
    this.#index = new ChunkIndex(chunks);
  }

  linkAll(kinds: readonly RequisiteKind[]): Step[] {
    const steps = [...this.#steps.values()];
    for (const step of steps) {
      for (const kind of kinds) {
        for (const list of step.chunk.args.referenceLists(kind)) this.#linkList(step, kind, list);
      }
    }
    throwIfAny(this.#errors);
    return steps.flatMap((step) => (step.trial ? [step, step.trial] : [step]));
  }

  #linkList(step: Step, kind: RequisiteKind, list: readonly Reference[]): void {
    const [first] = list;
    if (first && kind !== 'prereq' && this.#soundLists.has(list)) {
      this.#connect(step, this.#groupOfList(list), { kind, origin: first.origin });
      return;
    }
    const faults = this.#errors.length;
    for (const reference of list) {
      const [found, { origin }] = [this.#index.find(reference), reference];
      const fault = faultOf(reference, found, kind, step.chunk, this.#index);
      if (fault) this.#errors.push(origin.explain(fault));
      if (kind === 'prereq') for (const other of this.#stepsOf(found)) this.#connectPrereq(step, other, origin);
      else this.#connect(step, this.#groupOf(found), { kind, origin });
    }
    if (list.length > 1 && this.#errors.length === faults) this.#soundLists.add(list);
  }

  #stepsOf(chunks: readonly Chunk[]): Step[] {
    return chunks.flatMap((chunk) => this.#steps.get(chunk) ?? []);
  }

  #groupOf(chunks: readonly Chunk[]): StepGroup {
    const group = this.#groups.get(chunks) ?? new StepGroup(this.#stepsOf(chunks));
    this.#groups.set(chunks, group);
    return group;
  }

  #groupOfList(list: readonly Reference[]): StepGroup {
    const known = this.#groups.get(list);
    if (known) return known;
    const origins = new Map<Step, Origin>();
    for (const reference of list) {
      for (const step of this.#stepsOf(this.#index.find(reference))) {
        if (!origins.has(step)) origins.set(step, reference.origin);
      }
    }
    const group = new StepGroup([...origins.keys()], origins);
    this.#groups.set(list, group);
    return group;
  }

  #connect(step: Step, group: StepGroup, link: Link): void {
    if (step.trial) this.#link(step.trial, group, link);
    this.#link(step, group, link);
  }

  #connectPrereq(step: Step, other: Step, origin: Origin): void {
    this.#connect(step, this.#trialOf(other).alone, { kind: 'prereq', origin });
    this.#link(other, step.alone, { kind: 'require', origin });
  }

  /** A trial waits for what the state itself waits for, except the states that asked for the trial. */
  #trialOf(step: Step): Step {
    if (step.trial) return step.trial;
    step.trial = new Step(step.chunk, step);
    for (const [group, links] of step.needs) {
      for (const link of links) if (link.kind !== 'prereq') this.#link(step.trial, group, link);
    }
    return step.trial;
  }

  #link(step: Step, group: StepGroup, link: Link): void {
    const links = step.needs.get(group) ?? [];
    if (group.steps.length === 0 || links.some(({ kind }) => kind === link.kind)) return;
    step.needs.set(group, [...links, link]);
    group.neededBy.push({ step, kind: link.kind, number: this.#links++ });
  }
}

function faultOf(reference: Reference, found: readonly Chunk[], kind: string, chunk: Chunk, index: ChunkIndex): string {
  const { type, target } = reference;
  if (target === null || (type === 'sls' && isGlob(str(target)))) return '';
  const subject = `in state [${str(chunk.name)}] in SLS [${chunk.sls ?? 'None'}]`;
  if (typeof target !== 'string') return `Requisite [${kind}: ${type}] ${subject} must have a string as the value`;
  if (found.length > 0) return '';
  const hint = index.suggest(reference);
  return `Referenced state does not exist for requisite [${kind}: (${type}: ${target})] ${subject}${hint && `.${hint}`}`;
}
