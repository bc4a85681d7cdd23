import { messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { Report, StateSite, StateSpec } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { type Chunk, lowData } from './chunk.js';
import type { Step } from './graph.js';
import { GLOBAL_ARGUMENTS } from './keywords.js';
import type { Requisites, StepOutcome } from './requisites.js';

/** As in Salt, this bounds the states in one call, and with them the length of a command line. */
const MOST_STATES = 500;

/** These decide whether or how a state runs, so its work cannot be done by another. */
const RUNS_ALONE = ['onlyif', 'unless', 'creates', 'parallel', 'provider', 'runas', 'umask', 'no_log'];

/**
 * Salt's `aggregate`: a state also does the work of later ones with the same function.
 * Those still run in their turn, and find nothing left to do.
 */
export class Aggregation {
  /** For each step whose work an earlier one took on, that one. */
  readonly #doneBy = new Map<Step, Step>();

  constructor(
    private readonly steps: readonly Step[],
    private readonly outcomes: ReadonlyMap<Step, StepOutcome>,
    private readonly requisites: Requisites,
  ) {}

  applies(step: Step, { opts }: Context): boolean {
    const { args, module } = step.chunk;
    const wanted = args.get('aggregate') ?? opts.value('state_aggregate');
    if (wanted !== true && !sequenceOf(wanted)?.includes(module)) return false;
    return !step.trial && !step.trialOf && !this.#doneBy.has(step) && !RUNS_ALONE.some((key) => args.values.has(key));
  }

  /** The step's chunk, with the work of the later steps whose requisites are already met. */
  async chunkOf(step: Step, ctx: Context, site: StateSite): Promise<Chunk> {
    const { module, fun, saltenv } = step.chunk;
    // The call itself reports a state that cannot be found.
    const spec = await Promise.resolve(ctx.catalog.states.find(`${module}.${fun}`)).catch(() => undefined);
    if (!spec?.aggregate && !spec?.aggregateLow) return step.chunk;
    const later = this.steps
      .slice(this.steps.indexOf(step) + 1)
      .filter(({ chunk }) => chunk.module === module && (chunk.fun === fun || spec.aggregateLow))
      .slice(0, MOST_STATES - 1)
      .filter((other) => this.applies(other, ctx) && this.#isReady(other) && other.chunk.saltenv === saltenv);
    const { merged, taken } = await (spec.aggregateLow
      ? mergeInPython(step, later, spec, ctx, site)
      : merge(step, later, spec));
    for (const other of taken) this.#doneBy.set(other, step);
    const args = step.chunk.args.copy();
    for (const key of ownArguments(step.chunk.args.values, spec).keys()) args.delete(str(key));
    for (const [key, value] of merged) args.set(str(key), value, args.originOf(str(key)));
    return { ...step.chunk, args };
  }

  /** What the step's watchers see. As in Salt, that includes the changes of the state that did its work. */
  reportForRequisites(step: Step, report: Report): Report {
    const earlier = this.#doneBy.get(step);
    const changes = earlier && this.outcomes.get(earlier)?.report.changes;
    return changes ? { ...report, changes: new Dict(changes).update(report.changes) } : report;
  }

  #isReady(step: Step): boolean {
    const ended = [...step.needs.keys()].every(({ steps }) => steps.every((needed) => this.outcomes.has(needed)));
    return ended && !this.requisites.check(step).instead;
  }
}

/** The arguments of the one call, and the later steps whose work it does. */
interface Merged {
  readonly merged: Dict;
  readonly taken: readonly Step[];
}

function merge(step: Step, later: readonly Step[], spec: StateSpec): Merged {
  const argumentsOf = ({ chunk }: Step): Dict => ownArguments(chunk.args.values, spec).set('name', chunk.name);
  let merged = argumentsOf(step);
  const taken = later.filter((other) => {
    const both = spec.aggregate?.(merged, argumentsOf(other));
    merged = both ?? merged;
    return both !== undefined;
  });
  return { merged, taken };
}

/** If `mod_aggregate` fails, each state does its own work, which comes to the same. */
async function mergeInPython(
  step: Step,
  later: readonly Step[],
  spec: StateSpec,
  ctx: Context,
  site: StateSite,
): Promise<Merged> {
  const chunks = [step, ...later].map(({ chunk }) => lowData(chunk));
  const answer = await spec.aggregateLow?.(chunks, ctx, site).catch((error: unknown) => {
    ctx.log.error(`The states of '${step.chunk.module}' are not aggregated: ${messageOf(error)}`);
  });
  const written = [...(answer?.low ?? site.chunk)].filter(([key]) => !str(key).startsWith('__'));
  return { merged: ownArguments(written, spec), taken: later.filter((_, at) => answer?.taken.includes(at + 1)) };
}

function ownArguments(written: Iterable<readonly [Value, Value]>, { params }: StateSpec): Dict {
  return new Dict([...written].filter(([key]) => Object.hasOwn(params, str(key)) || !GLOBAL_ARGUMENTS.has(str(key))));
}
