import { failed, type Report, succeeded } from '../../plugin/state.js';
import { truthy } from '../../value/value.js';
import type { Step } from './graph.js';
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
  readonly step: Step;
  readonly kind: RequisiteKind;
}

export function checkRequisites(step: Step, outcomes: ReadonlyMap<Step, StepOutcome>): RequisiteDecision {
  const all: Needed[] = [];
  for (const [other, links] of step.needs) {
    const outcome = outcomes.get(other);
    if (outcome) for (const { kind } of links) all.push({ ...outcome, step: other, kind });
  }
  if (all.length === 0) return {};
  const of = (...kinds: RequisiteKind[]): Needed[] => all.filter(({ kind }) => kinds.includes(kind));
  if (of('require', 'watch', 'prereq').some(hasFailed) || allFailed(of('require_any')) || allFailed(of('watch_any'))) {
    const names = new Set(all.filter(hasFailed).map(({ step: { chunk } }) => `${chunk.sls ?? 'None'}.${chunk.id}`));
    return { instead: failed(`One or more requisite failed: ${[...names].join(', ')}`) };
  }
  const skipped = all.some(({ report }) => truthy(report.extra?.get('skip_req')));
  const reason = reasonToSkip(of, skipped);
  if (reason) return { instead: succeeded(reason) };
  if (!of('watch', 'watch_any').some(hasChanged)) return {};
  if (skipped) return { note: ' mod_watch was not run because requisites were skipped by another state' };
  return {
    triggers: of('watch')
      .filter(hasChanged)
      .map(({ step: { chunk } }) => `${chunk.module}: ${chunk.id}`),
  };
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
