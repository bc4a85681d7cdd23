import type { BatchSettings } from '../../client/batch.js';
import type { BatchRecorder } from '../../client/reported-batch.js';
import { BoundedCache } from '../../core/bounded-cache.js';
import { RefusedError } from '../../core/errors.js';
import { isJid, type JidSource } from '../../core/jid.js';
import { isAbort } from '../../core/lifecycle.js';
import { isAlive } from '../../core/live-process.js';
import type { Logger } from '../../core/logger.js';
import type { JobRequest } from '../../plugin/fleet.js';
import type { EventBus } from '../../protocol/events/bus.js';
import {
  type BatchEnding,
  type BatchReport,
  MOST_OPEN_JOBS,
  type StartedBatch,
} from '../../protocol/operator/commands.js';
import type { JobStore } from '../../store/tables/jobs.js';
import { Dict, dict, Float, type Value } from '../../value/value.js';
import type { Authoriser, Caller } from '../jobs/caller.js';
import { callsOf } from '../jobs/calls.js';
import type { Publisher } from '../jobs/publisher.js';
import { targetFields } from '../jobs/targets.js';

const MOST_FOR_ONE_USER = 256;
const REMEMBERED = 1000;
/** How often the master looks for batches whose command was killed. */
const SWEEP_MS = 5000;

interface BatchParts {
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: JobStore;
  readonly authoriser: Authoriser;
  readonly jids: JidSource;
  readonly publisher: Publisher;
}

interface BatchRecord {
  readonly jid: string;
  readonly caller: Caller;
  /** The fields that every event and summary starts with. */
  readonly heading: Dict;
  /** The process of the command that drives the batch. There is none when the master does. */
  readonly pid: number | undefined;
  readonly created: number;
  lastProgress: number;
  reports: number;
  report: BatchReport;
  haltedBy: string | undefined;
}

/** The batches in progress on this master: their events, their status, and those that it drives itself. */
export class Batches {
  readonly #active = new Map<string, BatchRecord>();
  readonly #ended = new BoundedCache<string, BatchRecord>(REMEMBERED);
  readonly #driven = new Set<Promise<void>>();
  readonly #closing = new AbortController();
  #sweeper: NodeJS.Timeout | undefined;

  constructor(private readonly parts: BatchParts) {}

  /** Returns the batch's ID. Throws a RefusedError unless the caller may run the job on the whole target. */
  async begin(caller: Caller, request: JobRequest, report: BatchReport, pid?: number): Promise<string> {
    const { authoriser, jids } = this.parts;
    const load = loadOf(caller, request);
    await authoriser.authorise(caller, callsOf(load), request.target);
    if ([...this.#active.values()].filter((entry) => isOwner(caller, entry)).length >= MOST_FOR_ONE_USER) {
      throw new RefusedError(`The user '${caller.user}' already has ${MOST_FOR_ONE_USER} batches in progress.`);
    }
    const [jid, now] = [jids.next(), Date.now()];
    const heading = dict({ jid }).update(['fun', 'tgt', 'tgt_type', 'user'].map((key) => [key, load.get(key) ?? null]));
    const entry = {
      jid,
      caller,
      heading,
      pid,
      created: now,
      lastProgress: now,
      reports: 0,
      report: bounded(report),
      haltedBy: undefined,
    };
    this.#active.set(jid, entry);
    this.#sweeper ??= setInterval(() => this.#sweep(), SWEEP_MS).unref();
    const sizes = { total_minions: report.total, batch_size: report.size };
    this.#fire(entry, 'new', { ...sizes, driver: driverOf(entry), created: seconds(now) });
    return jid;
  }

  /** Returns true if the batch is to stop. A batch that this master does not know, as after a restart, goes on. */
  report(caller: Caller, jid: string, report: BatchReport): boolean {
    const entry = this.#active.get(jid);
    if (!entry || !isOwner(caller, entry)) return false;
    const moved = (['completed', 'failed', 'active'] as const).some((count) => entry.report[count] !== report[count]);
    entry.report = bounded(report);
    if (moved) {
      entry.lastProgress = Date.now();
      this.#fire(entry, 'progress', { ...countsOf(entry), iter: ++entry.reports, last_progress: seconds(Date.now()) });
    }
    if (report.ending) this.#end(entry, report.ending);
    return entry.haltedBy !== undefined;
  }

  /**
   * Starts a batch that goes on without its caller. Returns its ID, if it began, and the minions found absent so far.
   */
  start(caller: Caller, request: JobRequest, settings: BatchSettings): Promise<StartedBatch> {
    return new Promise((started, failed) => {
      const driven = this.#drive(caller, request, settings, started).catch(failed);
      this.#driven.add(driven);
      void driven.then(() => this.#driven.delete(driven));
    });
  }

  list(caller: Caller): Dict[] {
    this.#sweep();
    return [...this.#active.values()].filter((entry) => maySee(caller, entry)).map(summaryOf);
  }

  status(caller: Caller, jid: string): Dict | undefined {
    this.#sweep();
    const entry = this.#active.get(jid) ?? this.#ended.get(jid);
    return entry && maySee(caller, entry) ? summaryOf(entry) : undefined;
  }

  /** Returns the jobs of the waves in progress, or undefined if there is no such batch to stop. */
  async stop(caller: Caller, jid: string): Promise<string[] | undefined> {
    this.#sweep();
    const entry = this.#active.get(jid);
    if (!entry || !maySee(caller, entry)) return undefined;
    entry.haltedBy = 'stop';
    this.parts.log.child({ jid }).info(`User ${caller.user} stopped the batch ${jid}`);
    // The batch's driver names these jobs, and must not get another user's killed.
    const jobs = await Promise.all(entry.report.jobs.map((wave) => this.parts.store.get(wave)));
    return jobs.flatMap((job) => (job?.user === entry.caller.user ? [job.jid] : []));
  }

  async close(): Promise<void> {
    clearInterval(this.#sweeper);
    this.#closing.abort();
    await Promise.all(this.#driven);
  }

  /** The batch is also stored as a job, so that one ID finds the results of all its waves. */
  async #drive(
    caller: Caller,
    request: JobRequest,
    settings: BatchSettings,
    started: (answer: StartedBatch) => void,
  ): Promise<void> {
    const [{ store, log }, { signal }] = [this.parts, this.#closing];
    const { BatchReporter } = await import('../../client/reported-batch.js');
    const absent: string[] = [];
    let [jid, minions]: [string, readonly string[]] = ['', []];
    const recorder: BatchRecorder = {
      begin: async (report) => {
        jid = await this.begin(caller, request, report);
        const load = loadOf(caller, request).set('jid', jid);
        const fun = [request.fun].flat().join();
        await store.add({ jid, fun, user: caller.user, load, minions, openEnded: false }).catch((error) => {
          this.#active.delete(jid);
          throw error;
        });
      },
      report: async (report) => this.report(caller, jid, report),
    };
    const fleet = { run: (job: JobRequest, stop: AbortSignal) => this.parts.publisher.run(caller, job, stop) };
    try {
      for await (const event of new BatchReporter(recorder).run(fleet, request, settings, signal)) {
        if (event.type === 'matched') minions = event.minions;
        else if (event.type === 'absent') absent.push(event.id);
        else if (event.type === 'published') started({ jid, absent: [...absent] });
        else if (event.type === 'return') {
          const { id, value, retcode, success, outputter: out } = event;
          const load = dict({ return: value, retcode, success, out });
          await store.addReturn({ jid, id, failed: retcode !== 0 || !success, load });
        }
      }
    } catch (error) {
      if (jid && !isAbort(error, signal)) log.child({ jid }).error(`The batch ${jid} failed.`, error);
      throw error;
    }
    if (jid && absent.length > 0)
      log.child({ jid }).warn(`The batch ${jid} was not run on ${absent.join(', ')}: no answer to a ping.`);
    started({ absent });
  }

  #end(entry: BatchRecord, { reason, running, unstarted }: BatchEnding): void {
    const { total, completed, failed } = entry.report;
    const outcome = { completed, failed, duration: seconds(Date.now() - entry.created) };
    entry.haltedBy ??= reason;
    this.#active.delete(entry.jid);
    this.#ended.set(entry.jid, entry);
    if (entry.haltedBy === undefined) {
      this.#fire(entry, 'complete', { ...outcome, total_minions: total });
      return;
    }
    const left = unstarted.length > 0 ? ` Not run on: ${unstarted.join(', ')}` : '';
    if (entry.pid === undefined)
      this.parts.log.child({ jid: entry.jid }).warn(`The batch ${entry.jid} was halted (${entry.haltedBy}).${left}`);
    const abandoned = { abandoned_active: [...running], abandoned_pending: [...unstarted] };
    this.#fire(entry, 'halted', { reason: entry.haltedBy, ...outcome, ...abandoned });
  }

  /** A command that is killed never reports its end. */
  #sweep(): void {
    for (const entry of this.#active.values()) {
      if (entry.pid !== undefined && !isAlive(entry.pid))
        this.#end(entry, { reason: 'interrupted', running: [], unstarted: [] });
    }
  }

  #fire({ jid, heading, caller }: BatchRecord, stage: string, fields: Record<string, Value>): void {
    this.parts.bus.fire(`salt/batch/${jid}/${stage}`, new Dict(heading).update(dict(fields)), caller.cause);
  }
}

/** The master holds a report for as long as the batch, so a driver must not be able to make it large. */
function bounded(report: BatchReport): BatchReport {
  return { ...report, jobs: report.jobs.filter(isJid).slice(0, MOST_OPEN_JOBS), ending: undefined };
}

function loadOf({ user }: Caller, { fun, arg, target, extra }: JobRequest): Dict {
  const load = dict({ fun: typeof fun === 'string' ? fun : [...fun], arg: [...arg], user });
  return load.update(dict({ metadata: extra?.get('metadata') })).update(targetFields(target));
}

function isOwner({ user, via, eauth }: Caller, { caller }: BatchRecord): boolean {
  return caller.user === user && caller.via === via && caller.eauth === eauth;
}

function maySee(caller: Caller, entry: BatchRecord): boolean {
  return caller.via === 'admin' || isOwner(caller, entry);
}

function driverOf({ pid }: BatchRecord): string {
  return pid === undefined ? 'master' : 'cli';
}

function seconds(milliseconds: number): Float {
  return new Float(milliseconds / 1000);
}

function countsOf({ report: { total, completed, active, failed } }: BatchRecord): Record<string, number> {
  return { total, completed, active, pending: Math.max(0, total - completed - active - failed), failed };
}

function summaryOf(entry: BatchRecord): Dict {
  const { heading, report, haltedBy, created, lastProgress } = entry;
  return new Dict(heading).update(
    dict({
      ...countsOf(entry),
      batch_size: report.size,
      halted: haltedBy !== undefined,
      halted_reason: haltedBy ?? null,
      driver: driverOf(entry),
      created: seconds(created),
      last_progress: seconds(lastProgress),
      age_seconds: seconds(Date.now() - lastProgress),
    }),
  );
}
