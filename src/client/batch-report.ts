import { isJid } from '../core/jid.js';
import { numberField, textField } from '../protocol/operator/messages.js';
import { str } from '../value/repr.js';
import { type Dict, dict, sequenceOf } from '../value/value.js';

/** Each holds a connection to the master. Beyond this, a batch saves up free places for a larger wave. */
export const MOST_OPEN_JOBS = 128;

/** How far a batch has come, as whoever drives it tells the master. */
export interface BatchReport {
  /** The minions that have answered the roll call. */
  readonly total: number;
  readonly size: number;
  /** Those that returned, with whatever status. */
  readonly completed: number;
  /** Those that were sent the job and gave no result. */
  readonly failed: number;
  readonly active: number;
  /** The waves that are in progress. */
  readonly jobs: readonly string[];
  /** Set in the last report. */
  readonly ending?: BatchEnding;
}

export interface BatchEnding {
  /** Why it halted. Undefined if it ran to its end. */
  readonly reason?: string;
  readonly running: readonly string[];
  readonly unstarted: readonly string[];
}

export function writeBatchReport({ jobs, ending, ...counts }: BatchReport): Dict {
  const last = ending && { reason: ending.reason, running: [...ending.running], unstarted: [...ending.unstarted] };
  return dict({ ...counts, ...last, jobs: [...jobs] });
}

export function readBatchReport(fields: Dict): BatchReport {
  const count = (name: string): number => numberField(fields, name) ?? 0;
  const texts = (name: string): string[] => sequenceOf(fields.get(name))?.map(str) ?? [];
  return {
    ...{ total: count('total'), size: count('size'), jobs: texts('jobs').filter(isJid).slice(0, MOST_OPEN_JOBS) },
    ...{ completed: count('completed'), failed: count('failed'), active: count('active') },
    ending: fields.has('running')
      ? { reason: textField(fields, 'reason'), running: texts('running'), unstarted: texts('unstarted') }
      : undefined,
  };
}
