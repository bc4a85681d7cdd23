import { fleetOf } from '../../client/fleet-calls.js';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { mustBe, Param } from '../../plugin/params.js';
import { GET_JOB, GET_RETURNS } from '../../protocol/operator/commands.js';
import { str } from '../../value/repr.js';
import { SHORT_MONTHS } from '../../value/strftime.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

export interface JobRecord {
  /** The publish load with `minions`; undefined if the store has no such job, or it is another user's. */
  readonly job: Dict | undefined;
  /** Each minion's return load, under its ID. */
  readonly results: Dict;
}

export async function readJob(ctx: Context, jid: string): Promise<JobRecord> {
  const fleet = fleetOf(ctx);
  const [job, returns] = await Promise.all([fleet.ask(GET_JOB, { jid }), fleet.ask(GET_RETURNS, { jid })]);
  return { job, results: new Dict(returns) };
}

export function jidOf(job: Dict): string {
  return str(job.get('jid') ?? '');
}

/** A job under the headings that Salt's runners use. */
export function describeJob(jid: string, job: Dict | undefined): Dict {
  const StartTime = startTime(jid);
  if (!job) return dict({ Error: 'Cannot contact returner or no job with this jid', StartTime });
  return dict({
    Function: job.get('fun') ?? 'unknown-function',
    Arguments: job.get('arg') ?? [],
    Target: job.get('tgt') ?? 'unknown-target',
    'Target-type': job.get('tgt_type') ?? 'list',
    User: job.get('user') ?? 'root',
    Metadata: job.get('metadata'),
    Minions: job.get('minions'),
    StartTime,
  });
}

function startTime(jid: string): string {
  const [, year, month, day, hour, minute, second, micro] =
    /^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)(\d{6})/.exec(jid) ?? [];
  return year ? `${year}, ${SHORT_MONTHS[Number(month) - 1]} ${day} ${hour}:${minute}:${second}.${micro}` : '';
}

/** The value is in milliseconds since the epoch. A time without a zone is UTC, as job IDs are. */
export function timeParam(doc: string): Param<number | null> {
  return new Param(doc, 'time', (value: Value) => {
    if (typeof value === 'boolean' || value instanceof Dict || sequenceOf(value)) throw mustBe('a time', value);
    const text = str(value)
      .trim()
      .replace(/(\d)T(\d)/, '$1 $2');
    const hasZone = /(?:Z|UTC|GMT|:\d\d(?:\.\d+)? ?[+-]\d\d:?\d\d)$/i.test(text);
    // Without a year, the runtime's parser makes a date of almost any text.
    const time = /\b\d{4}\b/.test(text) ? Date.parse(hasZone ? text : `${text} UTC`) : Number.NaN;
    if (Number.isNaN(time))
      throw new ArgumentError("must be a time such as '2026-03-16 19:00' or '2026, Mar 16 19:00'");
    return time;
  }).optional();
}
