import { Outlet } from '../builtin/returners/outlet.js';
import { masterHost } from '../builtin/returners/returner.js';
import { checkReturnerOption, returnersIn, settingsOf } from '../builtin/returners/table.js';
import type { Opts } from '../config/opts.js';
import { BoundedCache } from '../core/bounded-cache.js';
import { OutageError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import type { BusEvent, EventBus } from '../protocol/events/bus.js';
import { OWN_JOB_FIELD } from '../protocol/extensions.js';
import type { JobStore } from '../store/tables/jobs.js';
import { Dict, dict, type Value } from '../value/value.js';

const JOB_TAG = /^salt\/(job|run|wheel)\/(\d+)\/(new$|ret(?:\/|$))/;
const JOBS_REMEMBERED = 10_000;
/** These may hold a password. In a minion's result they would choose the file or server that the master writes to. */
const SETTINGS_FIELDS: readonly Value[] = ['ret_kwargs', 'ret_config'];

interface JobCacheParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: JobStore;
  readonly isRelayed: (event: BusEvent) => boolean;
}

/**
 * Copies each job and result to the returners of `master_job_cache` and `ext_job_cache`, until the returned function
 * is called. Their events are fired once they are stored. As in Salt, the minions give `ext_job_cache` its results.
 */
export async function copyJobs(parts: JobCacheParts): Promise<() => Promise<void>> {
  const { opts, log, bus, isRelayed } = parts;
  for (const option of ['master_job_cache', 'ext_job_cache'] as const) await checkReturnerOption({ opts, log }, option);
  const [ofMaster, external] = [returnersIn(opts, 'master_job_cache'), returnersIn(opts, 'ext_job_cache')];
  const copies = Array.from(
    new Set([...ofMaster, ...external]),
    (name) => new JobCopy(name, parts, ofMaster.includes(name), external.includes(name)),
  );
  const unsubscribe = bus.subscribe((event) => {
    const [, kind, jid, stage] = JOB_TAG.exec(event.tag) ?? [];
    if (!jid || isRelayed(event)) return;
    const { data } = event;
    for (const copy of copies) {
      if (kind === 'job' && stage === 'new') copy.addJob(jid);
      else if (kind === 'job') copy.addMinionResult(jid, data);
      else if (stage === 'ret' && opts.get('runner_returns')) copy.addResult(jid, runnerResult(opts, jid, data));
    }
  });
  return async () => {
    unsubscribe();
    await Promise.all(copies.map(({ outlet }) => outlet.close()));
  };
}

function runnerResult(opts: Opts, jid: string, data: Dict): Dict {
  const id = opts.get('id');
  return dict({
    id,
    tgt: id,
    jid,
    return: data,
    fun: data.get('fun'),
    user: data.get('user'),
    success: data.get('success'),
  });
}

function withoutSettings(fields: Dict): Dict {
  return new Dict([...fields].filter(([field]) => !SETTINGS_FIELDS.includes(field) && field !== OWN_JOB_FIELD));
}

class JobCopy {
  readonly outlet: Outlet;
  readonly #added = new BoundedCache<string, true>(JOBS_REMEMBERED);
  /** Old jobs are removed when a new one comes, so that an idle master runs nothing. */
  #cleaningDue = 0;

  constructor(
    name: string,
    private readonly parts: JobCacheParts,
    private readonly takesResults: boolean,
    private readonly isFedByMinions: boolean,
  ) {
    this.outlet = new Outlet(name, parts);
  }

  addJob(jid: string): void {
    if (this.#added.get(jid)) return;
    this.#added.set(jid, true);
    const { opts, store } = this.parts;
    this.outlet.feed(async (returner, _, signal) => {
      const job = await store.get(jid).catch((error: Error) => {
        throw new OutageError(error.message);
      });
      if (!job) return;
      const host = masterHost(opts, signal);
      await returner.writeJob?.({ ...job, load: withoutSettings(job.load) }, settingsOf(returner, host), host);
    })(dict());
    if (this.takesResults && performance.now() >= this.#cleaningDue) {
      this.#cleaningDue = performance.now() + opts.get('loop_interval') * 1000;
      this.outlet.feed(async (returner) => returner.cleanOldJobs?.())(dict());
    }
  }

  addMinionResult(jid: string, result: Dict): void {
    if (!this.isFedByMinions) this.addResult(jid, result);
  }

  /** A runner, or a job that a minion ran by itself, is first heard of by its result. */
  addResult(jid: string, result: Dict): void {
    if (!this.takesResults) return;
    this.addJob(jid);
    this.outlet.feed(async (returner, results, signal) => {
      const host = masterHost(this.parts.opts, signal);
      for (const one of results) await returner.writeResult(one, settingsOf(returner, host), host);
    })(withoutSettings(result));
  }
}
