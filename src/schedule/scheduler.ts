import { ArgumentError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { equal } from '../value/compare.js';
import { str } from '../value/repr.js';
import { Dict, truthy, type Value } from '../value/value.js';
import { EXPLICIT_KEYS, readEntry, type ScheduledJob } from './entry.js';
import { SCHEDULE_SETTINGS } from './saved.js';

/** Timers do not follow the wall clock when it is set, or the machine sleeps, so it is read at least this often. */
const LONGEST_SLEEP_MS = 30_000;
/** One job has at most this many runs at once, whatever its `maxrunning`. */
const MOST_RUNNING = 100;

export interface Clock {
  now(): number;
  random(): number;
  /** Returns the function that cancels the call. */
  after(ms: number, call: () => void): () => void;
}

const SYSTEM_CLOCK: Clock = Object.freeze({
  now: () => Date.now(),
  random: () => Math.random(),
  after: (ms: number, call: () => void) => {
    const timer = setTimeout(call, ms);
    return () => clearTimeout(timer);
  },
});

export interface SchedulerHost {
  readonly log: Logger;
  /** Runs the job to its end. Daemons with the same schedule give the same `slot` for the same occurrence of a job. */
  readonly run: (job: ScheduledJob, slot: number) => Promise<void>;
  /** Counts a job's runs in progress, including those that an earlier daemon started. */
  readonly running?: (name: string) => number;
}

interface Occurrence {
  /** This time does not include the splay. */
  readonly due: number;
  readonly at: number;
  /** A forced occurrence runs even outside the job's range. */
  readonly forced?: boolean;
}

interface Planned {
  /** The job was read from this entry. */
  readonly source: Value;
  /** This is the entry without its explicit runs and skips. */
  readonly baseEntry: Value;
  /** A faulty entry has no job. */
  readonly job: ScheduledJob | undefined;
  occurrence: Occurrence | undefined;
  /** The job's explicit runs up to this time have been dealt with. */
  lookedAt: number;
  madeUpAt?: number;
  lastRun?: number;
}

export interface JobTimes {
  readonly next: number | undefined;
  readonly last: number | undefined;
}

/** Starts a schedule's jobs when they are due. Occurrences missed, as while the machine slept, run as one. */
export class Scheduler {
  #planned = new Map<string, Planned>();
  readonly #running = new Map<string, number>();
  #enabled = true;
  #closed = false;
  #cancel: () => void = () => {};

  constructor(
    private readonly host: SchedulerHost,
    private readonly clock: Clock = SYSTEM_CLOCK,
  ) {}

  /** Jobs that have not changed keep their next occurrence. A faulty one is logged and left out. */
  configure(schedule: Dict, whens: Dict = new Dict()): void {
    const shared = [...schedule].filter(([key]) => key === 'splay' || key === 'skip_during_range');
    const planned = new Map<string, Planned>();
    for (const [key, given] of schedule) {
      const name = str(key);
      // Names that start with two underscores are the housekeeping of Salt's own minion.
      if (SCHEDULE_SETTINGS.includes(name) || name.startsWith('__')) continue;
      const entry = given instanceof Dict ? new Dict(shared).update(given) : given;
      planned.set(name, this.#replan(name, entry, whens));
    }
    if (schedule.has('skip_function')) this.host.log.warn("The schedule's 'skip_function' has no effect.");
    this.#planned = planned;
    this.#enabled = truthy(schedule.get('enabled') ?? true);
    this.#tick();
  }

  timesOf(name: string): JobTimes {
    const planned = this.#planned.get(name);
    return { next: planned && nextTime(planned), last: planned?.lastRun };
  }

  /** Starts a job at once. Returns false if the job is faulty, or has as many runs in progress as it may. */
  runNow(name: string): boolean {
    const job = this.#planned.get(name)?.job;
    return job !== undefined && this.#start(job, this.clock.now());
  }

  close(): void {
    this.#closed = true;
    this.#cancel();
  }

  #replan(name: string, entry: Value, whens: Dict): Planned {
    const known = this.#planned.get(name);
    const named = entry instanceof Dict && entry.has('when') ? whens : null;
    const bare =
      entry instanceof Dict ? new Dict([...entry].filter(([key]) => !EXPLICIT_KEYS.includes(str(key)))) : entry;
    const [source, baseEntry] = [
      [entry, named],
      [bare, named],
    ];
    if (known && equal(known.source, source)) return known;
    const { job, occurrence } = this.#plan(name, entry, whens);
    if (job && known?.job && equal(known.baseEntry, baseEntry)) return { ...known, source, job };
    return { source, baseEntry, job, occurrence, lookedAt: this.clock.now(), lastRun: known?.lastRun };
  }

  #plan(name: string, entry: Value, whens: Dict): Pick<Planned, 'job' | 'occurrence'> {
    const { log } = this.host;
    try {
      const job = readEntry(name, entry, whens);
      const now = this.clock.now();
      for (const warning of job.warnings) log.warn(`In the scheduled job '${name}', ${warning}`);
      const atOnce = job.runOnStart ?? job.interval !== undefined;
      return {
        job,
        occurrence: atOnce ? { due: now, at: now, forced: job.runOnStart } : this.#occurrenceAfter(job, now),
      };
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      log.error(`The scheduled job '${name}' will not run. ${error.message}`);
      return { job: undefined, occurrence: undefined };
    }
  }

  #occurrenceAfter({ next, splaySeconds: [least, most] }: ScheduledJob, time: number): Occurrence | undefined {
    const due = next(time);
    if (due === undefined) return undefined;
    return { due, at: due + Math.round((least + this.clock.random() * (most - least)) * 1000) };
  }

  #tick(): void {
    this.#cancel();
    if (this.#closed) return;
    const now = this.clock.now();
    let wake = Number.POSITIVE_INFINITY;
    for (const planned of this.#planned.values()) {
      if (planned.job) this.#advance(planned, planned.job, now);
      wake = Math.min(wake, nextTime(planned) ?? wake);
    }
    if (Number.isFinite(wake))
      this.#cancel = this.clock.after(Math.min(wake - now, LONGEST_SLEEP_MS), () => this.#tick());
  }

  /** Starts the job, once, if its next occurrence or an explicit run is due. */
  #advance(planned: Planned, job: ScheduledJob, now: number): void {
    const extra = extraTimes(planned).find((time) => time <= now);
    planned.lookedAt = now;
    const slot = this.#takeOccurrence(planned, job, now) ?? extra;
    if (slot !== undefined && this.#enabled && job.enabled) this.#start(job, slot);
  }

  /** Moves on to the next occurrence if this one is due, and returns its slot unless it is left out. */
  #takeOccurrence(planned: Planned, job: ScheduledJob, now: number): number | undefined {
    const [{ occurrence }, { interval }] = [planned, job];
    if (!occurrence) return undefined;
    if (occurrence.at > now) {
      const clockWentBack = interval !== undefined && occurrence.due - now > interval;
      if (clockWentBack) planned.occurrence = this.#occurrenceAfter(job, now);
      return undefined;
    }
    // Counting from when it was meant to start keeps an interval from drifting.
    planned.occurrence = this.#occurrenceAfter(job, interval && now - occurrence.at < interval ? occurrence.at : now);
    if (isSkipped(job, occurrence)) return undefined;
    if (occurrence.forced || job.permits(now)) return interval ? Math.floor(occurrence.due / interval) : occurrence.due;
    planned.madeUpAt = job.madeUpAt(now) ?? planned.madeUpAt;
    return undefined;
  }

  #start(job: ScheduledJob, slot: number): boolean {
    const { log, run, running } = this.host;
    const { name } = job;
    const own = (): number => this.#running.get(name) ?? 0;
    if (Math.max(own(), running?.(name) ?? 0) >= Math.min(job.maxRunning, MOST_RUNNING)) {
      log.info(`The scheduled job '${name}' is skipped, as it is still running ('maxrunning').`);
      return false;
    }
    this.#running.set(name, own() + 1);
    const planned = this.#planned.get(name);
    if (planned) planned.lastRun = this.clock.now();
    void run(job, slot)
      .catch((error) => log.error(`The scheduled job '${name}' failed`, error))
      .then(() => (own() > 1 ? this.#running.set(name, own() - 1) : this.#running.delete(name)));
    return true;
  }
}

/** Logs the faults and warnings of a schedule's jobs, and runs none. */
export function reviewSchedule(schedule: Dict, log: Logger): void {
  const scheduler = new Scheduler({ log, run: async () => {} });
  scheduler.close();
  scheduler.configure(schedule);
}

/** A skip may name the time before the splay, or after it. */
function isSkipped({ skips }: ScheduledJob, { due, at }: Occurrence): boolean {
  return skips.some((second) => [due, at].some((time) => time >= second && time < second + 1000));
}

function extraTimes({ job, madeUpAt, lookedAt }: Planned): number[] {
  return [...(job?.extraRuns ?? []), madeUpAt ?? lookedAt].filter((time) => time > lookedAt);
}

function nextTime(planned: Planned): number | undefined {
  const time = Math.min(planned.occurrence?.at ?? Number.POSITIVE_INFINITY, ...extraTimes(planned));
  return Number.isFinite(time) ? time : undefined;
}
