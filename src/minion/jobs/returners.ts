import type { ResultReturners } from '../../builtin/returners/results.js';
import type { Context } from '../../plugin/context.js';
import { controlsJobs } from '../../runtime/placement.js';
import type { PluginHost } from '../../tree/extensions/supervised/supervisor.js';
import { str } from '../../value/repr.js';
import { type Dict, truthy } from '../../value/value.js';
import type { Job } from './job.js';

/** Passes the results of the daemon's jobs to returners. Their code is loaded when a job first names one. */
export class JobReturners {
  #returners: Promise<ResultReturners> | undefined;

  constructor(private readonly host: PluginHost) {}

  /**
   * Adds the config's returners to the job's `ret`, where a job process that outlives the daemon finds them too.
   * Returns what to call with the job's result, if it has any.
   */
  prepare(job: Job, owed: boolean, contextFor: (signal: AbortSignal) => Context): ((fields: Dict) => void) | undefined {
    const { load } = job;
    const configured = this.#configuredFor(job, owed);
    if (configured.length > 0) load.set('ret', [str(load.get('ret') ?? ''), ...configured].filter(Boolean).join(','));
    if (!truthy(load.get('ret'))) return undefined;
    this.#returners ??= import('../../builtin/returners/results.js').then(
      ({ ResultReturners }) => new ResultReturners(this.host),
    );
    return (fields) => void this.#returners?.then((returners) => returners.add(load, fields, contextFor));
  }

  async close(): Promise<void> {
    await (await this.#returners)?.close();
  }

  /** `return` leaves out the minion's chores, and the jobs by which a master asks after others. */
  #configuredFor({ load, calls }: Job, owed: boolean): string[] {
    const { opts } = this.host;
    if (load.has('schedule')) return opts.get('schedule_returner');
    const names = opts.get('return');
    return names.length > 0 && owed && typeof load.get('fun') === 'string' && !calls.some(controlsJobs) ? names : [];
  }
}
