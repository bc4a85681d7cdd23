import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { isAbort } from '../../core/lifecycle.js';
import type { Context } from '../../plugin/context.js';
import type { Report } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';

export interface RetryPolicy {
  readonly until: boolean;
  readonly attempts: number;
  /** Seconds between attempts, and the most that chance adds to them. */
  readonly interval: number;
  readonly splay: number;
}

export function parseRetry(written: Value, warn: (message: string) => void): RetryPolicy {
  const fields = written instanceof Dict ? written : new Dict();
  if (fields !== written && typeof written !== 'boolean') warn("The argument 'retry' should be True or a mapping.");
  const field = <T extends boolean | number>(name: string, fallback: T): T => {
    const value = fields.get(name) ?? fallback;
    if (typeof value === typeof fallback) return value as T;
    warn(`The argument 'retry' has an invalid ${name}, so ${str(fallback)} is used.`);
    return fallback;
  };
  return {
    until: field('until', true),
    attempts: field('attempts', written === false ? 0 : 2),
    interval: field('interval', 30),
    splay: field('splay', 0),
  };
}

/** Repeats `attempt` as the policy says. The last report is kept, after a line for each earlier one. */
export async function withRetries(policy: RetryPolicy, attempt: () => Promise<Report>, ctx: Context): Promise<Report> {
  const history: string[] = [];
  let report = await attempt();
  while (report.result !== policy.until && history.length + 1 < policy.attempts && (await pause(policy, ctx))) {
    const outcome = `a result of "${str(report.result)}", with the following comment: "${report.comment}"`;
    history.push(`Attempt ${history.length + 1}: Returned ${outcome}`);
    report = await attempt();
  }
  return { ...report, comment: [...history, report.comment].join('\n') };
}

/** Waits between two attempts, and gives false if the job was stopped meanwhile. */
async function pause({ interval, splay }: RetryPolicy, { signal }: Context): Promise<boolean> {
  try {
    return await sleep((interval + randomInt(Math.max(0, splay) + 1)) * 1000, true, { signal });
  } catch (error) {
    if (isAbort(error, signal)) return false;
    throw error;
  }
}

/** What a dry run says in place of retrying. */
export function predictRetries({ until, attempts, interval, splay }: RetryPolicy, report: Report): Report {
  const pace = `every ${interval} seconds (with a splay of up to ${splay} seconds)`;
  const limit = `a maximum of ${attempts} times or until a result of ${str(until)} is returned`;
  return { ...report, comment: `${report.comment}  The state would be retried ${pace} ${limit}` };
}
