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

/** One thing that a run does: a state itself, or the trial (a dry run) of it that another state's `prereq` asks for. */
export class Step {
  readonly key: string;
  /** The steps that come first. */
  readonly needs = new Map<Step, Link[]>();
  readonly neededBy: Step[] = [];
  trial: Step | undefined;

  constructor(
    readonly chunk: Chunk,
    /** For a trial, the step that applies the state. */
    readonly trialOf: Step | undefined = undefined,
  ) {
    this.key = keyOf(chunk);
  }

  link(needed: Step, link: Link): void {
    const links = this.needs.get(needed);
    if (!links) {
      this.needs.set(needed, [link]);
      needed.neededBy.push(this);
    } else if (!links.some(({ kind }) => kind === link.kind)) links.push(link);
  }
}

/** The steps of a run, linked by their requisites. Throws a CompileError for requisites that name nothing. */
export function buildGraph(chunks: readonly Chunk[], ctx: Context): Step[] {
  const steps = new Map(chunks.map((chunk) => [chunk, new Step(chunk)]));
  const index = new ChunkIndex(chunks);
  const disabled = ctx.opts.get('disabled_requisites');
  const kinds = ORDERING_REQUISITES.filter((kind) => !disabled.includes(kind));
  const errors: string[] = [];
  for (const [chunk, step] of steps) {
    for (const kind of kinds) {
      for (const reference of chunk.args.references(kind)) {
        const found = index.find(reference);
        const fault = faultOf(reference, found, kind, chunk, index);
        if (fault) errors.push(reference.origin.explain(fault));
        for (const needed of found) connect(step, steps.get(needed) ?? step, { kind, origin: reference.origin });
      }
    }
  }
  throwIfAny(errors);
  return [...steps.values()].flatMap((step) => (step.trial ? [step, step.trial] : [step]));
}

function faultOf(reference: Reference, found: Chunk[], kind: string, chunk: Chunk, index: ChunkIndex): string {
  const { type, target } = reference;
  if (target === null || (type === 'sls' && isGlob(str(target)))) return '';
  const subject = `in state [${str(chunk.name)}] in SLS [${chunk.sls ?? 'None'}]`;
  if (typeof target !== 'string') return `Requisite [${kind}: ${type}] ${subject} must have a string as the value`;
  if (found.length > 0) return '';
  const hint = index.suggest(reference);
  return `Referenced state does not exist for requisite [${kind}: (${type}: ${target})] ${subject}${hint && `.${hint}`}`;
}

function connect(step: Step, other: Step, link: Link): void {
  const needed = link.kind === 'prereq' ? trialOf(other) : other;
  step.trial?.link(needed, link);
  step.link(needed, link);
  if (link.kind === 'prereq') other.link(step, { kind: 'require', origin: link.origin });
}

/** A trial waits for what the state itself waits for, except the states that asked for the trial. */
function trialOf(step: Step): Step {
  if (step.trial) return step.trial;
  step.trial = new Step(step.chunk, step);
  for (const [needed, links] of step.needs) {
    for (const link of links) if (link.kind !== 'prereq') step.trial.link(needed, link);
  }
  return step.trial;
}
