import { failed, type Report, succeeded } from '../../plugin/state.js';
import { truthy } from '../../value/value.js';
import type { Step, StepGroup } from './graph.js';
import type { RequisiteKind } from './keywords.js';

/** How a step ended. */
export interface StepOutcome {
  readonly report: Report;
  /** Whether the state function was called. A requisite may have kept it from that. */
  readonly ran: boolean;
}

/** What a step's requisites decide about it. */
export interface RequisiteDecision {
  /** The report to give instead of running the state. */
  readonly instead?: Report;
  /** The changed states of its `watch` list, if the state must react to a change. */
  readonly triggers?: readonly string[];
  /** Text to append to the state's comment. */
  readonly note?: string;
}

interface Needed extends StepOutcome {
  readonly kind: RequisiteKind;
}

/** How the steps of a group ended. */
interface Summary {
  /** One outcome of each sort that a requisite can tell apart. */
  readonly sorts: readonly StepOutcome[];
  readonly failures: ReadonlySet<string>;
  /** The steps that changed, each with the name that a watcher is given for it. */
  readonly changed: ReadonlyMap<Step, string>;
  readonly triggers: readonly string[];
}

/** Decides from the outcomes so far. It reads each group once, however many states need it. */
export class Requisites {
  readonly #summaries = new Map<StepGroup, Summary>();

  constructor(private readonly outcomes: ReadonlyMap<Step, StepOutcome>) {}

  /** Every step that this one needs must have ended. */
  check(step: Step): RequisiteDecision {
    const needs = Array.from(step.needs, ([group, links]) => ({ summary: this.#summarise(group), links }));
    const all = needs.flatMap(({ summary, links }) =>
      links.flatMap(({ kind }) => summary.sorts.map((outcome): Needed => ({ ...outcome, kind }))),
    );
    if (all.length === 0) return {};
    const of = (...kinds: RequisiteKind[]): Needed[] => all.filter(({ kind }) => kinds.includes(kind));
    if (
      of('require', 'watch', 'prereq').some(hasFailed) ||
      allFailed(of('require_any')) ||
      allFailed(of('watch_any'))
    ) {
      const names = new Set(needs.flatMap(({ summary }) => [...summary.failures]));
      return { instead: failed(`One or more requisite failed: ${[...names].join(', ')}`) };
    }
    const skipped = all.some(asksToSkip);
    const reason = reasonToSkip(of, skipped);
    if (reason) return { instead: succeeded(reason) };
    if (!of('watch', 'watch_any').some(hasChanged)) return {};
    if (skipped) return { note: ' mod_watch was not run because requisites were skipped by another state' };
    const watched = needs.filter(({ links }) => links.some(({ kind }) => kind === 'watch'));
    return { triggers: triggersOf(watched.map(({ summary }) => summary)) };
  }

  #summarise(group: StepGroup): Summary {
    const known = this.#summaries.get(group);
    if (known) return known;
    const [sorts, failures, changed] = [new Map<string, StepOutcome>(), new Set<string>(), new Map<Step, string>()];
    for (const step of group.steps) {
      const [outcome, { sls, id, module }] = [this.outcomes.get(step), step.chunk];
      if (!outcome) continue;
      sorts.set(`${outcome.report.result} ${outcome.ran} ${hasChanged(outcome)} ${asksToSkip(outcome)}`, outcome);
      if (hasFailed(outcome)) failures.add(`${sls ?? 'None'}.${id}`);
      if (hasChanged(outcome)) changed.set(step, `${module}: ${id}`);
    }
    const summary = { sorts: [...sorts.values()], failures, changed, triggers: [...changed.values()] };
    if (group.neededBy.length > 1) this.#summaries.set(group, summary);
    return summary;
  }
}

/** Each changed step is named once. The longest list is copied whole, as it may be that of a large SLS. */
function triggersOf(watched: readonly Summary[]): readonly string[] {
  const longest = watched.reduce<Summary | undefined>(
    (most, next) => (most && most.changed.size >= next.changed.size ? most : next),
    undefined,
  );
  const seen = new Set<Step>();
  let triggers: string[] = [];
  for (const summary of watched) {
    if (summary === longest) triggers = triggers.concat(summary.triggers);
    else {
      for (const [step, name] of summary.changed) {
        if (!seen.has(step) && !longest?.changed.has(step)) triggers.push(name);
        seen.add(step);
      }
    }
  }
  return triggers;
}

function reasonToSkip(of: (...kinds: RequisiteKind[]) => Needed[], skipped: boolean): string | undefined {
  const [trials, observed] = [of('prereq'), of('onchanges', 'onchanges_any')];
  const changeComing = trials.some(({ report }) => report.result === null);
  const changeSeen = observed.some(hasChanged);
  if (skipped && (changeComing || changeSeen))
    return 'State was not run because requisites were skipped by another state';
  if (trials.length > 0 && !changeComing) return 'No changes detected';
  if (noneFailed(of('onfail')) || noneFailed(of('onfail_any')) || of('onfail_all').some(hasSucceeded)) {
    return 'State was not run because onfail req did not change';
  }
  if (observed.length > 0 && !changeSeen) return 'State was not run because none of the onchanges reqs changed';
  return undefined;
}

function asksToSkip({ report }: StepOutcome): boolean {
  return truthy(report.extra?.get('skip_req'));
}

function hasFailed({ report }: StepOutcome): boolean {
  return report.result === false;
}

function hasSucceeded({ report }: StepOutcome): boolean {
  return report.result === true;
}

function hasChanged({ report }: StepOutcome): boolean {
  return report.result !== false && report.changes.size > 0;
}

/** A state that was skipped does not make up for one that failed. */
function allFailed(group: readonly StepOutcome[]): boolean {
  return group.some(hasFailed) && group.every((outcome) => hasFailed(outcome) || !outcome.ran);
}

function noneFailed(group: readonly StepOutcome[]): boolean {
  return group.some(hasSucceeded) && group.every((outcome) => hasSucceeded(outcome) || !outcome.ran);
}
