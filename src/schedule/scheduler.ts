import { ArgumentError } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { equal } from '../value/compare.js';
import { str } from '../value/repr.js';
import { Dict, truthy, type Value } from '../value/value.js';
import { readEntry, type ScheduledJob } from './entry.js';
import { SCHEDULE_SETTINGS } from './saved.js';

/** Timers do not follow the wall clock when it is set, or the machine sleeps, so it is read at least this often. */
const LONGEST_SLEEP_MS = 30_000;
/** Runs of one job at once, whatever its `maxrunning`. */
const MOST_RUNNING = 100;

export interface Clock {
  now(): number;
  random(): number;
  /** Gives the function that cancels the call. */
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
  /** Runs the job to its end. Daemons with the same schedule give the same `slot` for the same turn of a job. */
  readonly run: (job: ScheduledJob, slot: number) => Promise<void>;
  /** Its runs in progress, where some may have been started by an earlier daemon. */
  readonly running?: (name: string) => number;
}

interface Turn {
  /** Before the splay. */
  readonly due: number;
  readonly at: number;
  /** It runs even outside the job's range. */
  readonly forced?: boolean;
}

interface Planned {
  /** What the job was read from. */
  readonly source: Value;
  /** Undefined if that is faulty. */
  readonly job: ScheduledJob | undefined;
  turn: Turn | undefined;
}

/** Starts a schedule's jobs when they are due. Turns that were missed, as while the machine slept, run as one. */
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

  /** Jobs that have not changed keep their next turn. A faulty one is logged and left out. */
  configure(schedule: Dict, whens: Dict = new Dict()): void {
    const shared = [...schedule].filter(([key]) => key === 'splay' || key === 'skip_during_range');
    const planned = new Map<string, Planned>();
    for (const [key, given] of schedule) {
      const name = str(key);
      // Names that start with two underscores are the housekeeping of Salt's own minion.
      if (SCHEDULE_SETTINGS.includes(name) || name.startsWith('__')) continue;
      const entry = given instanceof Dict ? new Dict(shared).update(given) : given;
      const source = [entry, entry instanceof Dict && entry.has('when') ? whens : null];
      const known = this.#planned.get(name);
      planned.set(name, known && equal(known.source, source) ? known : { source, ...this.#plan(name, entry, whens) });
    }
    if (schedule.has('skip_function')) this.host.log.warn("The schedule's 'skip_function' has no effect.");
    this.#planned = planned;
    this.#enabled = truthy(schedule.get('enabled') ?? true);
    this.#tick();
  }

  nextTime(name: string): number | undefined {
    return this.#planned.get(name)?.turn?.at;
  }

  /** Out of turn. False if the job is faulty, or has as many runs in progress as it may. */
  runNow(name: string): boolean {
    const job = this.#planned.get(name)?.job;
    return job !== undefined && this.#start(job, this.clock.now());
  }

  close(): void {
    this.#closed = true;
    this.#cancel();
  }

  #plan(name: string, entry: Value, whens: Dict): Omit<Planned, 'source'> {
    const { log } = this.host;
    try {
      const job = readEntry(name, entry, whens);
      const now = this.clock.now();
      for (const warning of job.warnings) log.warn(`In the scheduled job '${name}', ${warning}`);
      const atOnce = job.runOnStart ?? job.interval !== undefined;
      return { job, turn: atOnce ? { due: now, at: now, forced: job.runOnStart } : this.#turnAfter(job, now) };
    } catch (error) {
      if (!(error instanceof ArgumentError)) throw error;
      log.error(`The scheduled job '${name}' will not run. ${error.message}`);
      return { job: undefined, turn: undefined };
    }
  }

  #turnAfter({ next, splaySeconds: [least, most] }: ScheduledJob, time: number): Turn | undefined {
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
      if (planned.job && planned.turn) planned.turn = this.#advance(planned.job, planned.turn, now);
      wake = Math.min(wake, planned.turn?.at ?? wake);
    }
    if (Number.isFinite(wake))
      this.#cancel = this.clock.after(Math.min(wake - now, LONGEST_SLEEP_MS), () => this.#tick());
  }

  /** Starts the job if its turn has come, and gives the turn that it waits for from now on. */
  #advance(job: ScheduledJob, turn: Turn, now: number): Turn | undefined {
    const { interval } = job;
    const clockWentBack = interval !== undefined && turn.due - now > interval;
    if (turn.at > now) return clockWentBack ? this.#turnAfter(job, now) : turn;
    if (this.#enabled && job.enabled && (turn.forced || job.permits(now))) {
      this.#start(job, interval ? Math.floor(turn.due / interval) : turn.due);
    }
    // Counting from when it was meant to start keeps an interval from drifting.
    return this.#turnAfter(job, interval && now - turn.at < interval ? turn.at : now);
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
    void run(job, slot)
      .catch((error) => log.error(`The scheduled job '${name}' failed`, error))
      .then(() => (own() > 1 ? this.#running.set(name, own() - 1) : this.#running.delete(name)));
    return true;
  }
}
