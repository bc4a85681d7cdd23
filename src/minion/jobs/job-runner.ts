import { setTimeout as sleep } from 'node:timers/promises';
import { jobFolder } from '../../config/job-folder.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { IdleShrinker } from '../../core/idle-shrink.js';
import { onAbort, untilAborted } from '../../core/lifecycle.js';
import { hasChildren } from '../../core/live-process.js';
import { Signalled } from '../../core/process.js';
import { asBuffer } from '../../core/text.js';
import { startProcess, type Worker, WorkerLost } from '../../core/worker.js';
import { WorkerPool } from '../../core/worker-pool.js';
import type { AskDaemon } from '../../plugin/context.js';
import type { Place } from '../../plugin/function.js';
import { pack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import { stateLock } from '../../tree/state/lock.js';
import type { Dict } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { executeJob, untilEnded } from './execute.js';
import { failureOf, interruptionOf, type Job } from './job.js';
import { type JobData, JobDataWriter } from './job-data.js';
import type { JobCompletion, JobProcessTask } from './job-process.js';
import type { Outbox } from './outbox.js';
import { decodeResult } from './result-files.js';
import { endsJob, endsJobWithoutProcess, RunningJobs } from './running.js';
import { StateQueue } from './state-queue.js';

/** A daemon that is stopping waits this long for the jobs that run inside it. */
const DRAIN_MS = 2000;
const SURVIVOR_POLL_MS = 200;
/** This many jobs have a process to themselves at once, unless `process_count_max` says otherwise. */
const DEFAULT_PROCESS_LIMIT = 32;
const MOST_IDLE_PROCESSES = 2;
/** The shared process takes nearly as much memory as the daemon, so it stays only for a burst of commands. */
const SHARED_IDLE_MS = 3000;
/** The shared process is pinged once a job has taken this long, and is stuck if its answer takes as long again. */
const STUCK_MS = 2000;
/** A machine that is merely overloaded must not get ever more processes. */
const MOST_STUCK_PROCESSES = 4;

type JobProcess = Worker<JobProcessTask, JobCompletion | undefined>;
type JobProcesses = WorkerPool<JobProcessTask, JobCompletion | undefined>;

export interface Launch {
  readonly job: Job;
  readonly place: Place;
  /** The minion's own chores are not owed a result, as nobody waits for them. */
  readonly owed: boolean;
  readonly channel: Channel;
  /** The job waits in the daemon until this resolves. */
  readonly turn?: Promise<void>;
  /** A job that has waited gets the grains and pillar of the time when it starts. */
  readonly data: () => JobData;
  readonly askDaemon: (signal: AbortSignal) => AskDaemon;
  /** This gets the fields of the return once the outbox has them. */
  readonly onResult?: (fields: Dict) => void;
}

/** Runs each job in its place, and sees to it that each one that is owed a result gets exactly one. */
export class JobRunner {
  readonly running: RunningJobs;
  readonly #jobProcesses: JobProcesses;
  readonly #sharedProcess: JobProcesses;
  readonly #stateQueue: StateQueue;
  readonly #controllers = new Map<string, AbortController>();
  /** The jobs that run inside the daemon. */
  readonly #tasks = new Set<Promise<void>>();
  /** The jobs that have a process to themselves, and those that an earlier daemon started. */
  readonly #inProcess = new Map<string, { readonly worker?: JobProcess; signalled?: Signalled }>();
  readonly #jobData = new JobDataWriter();
  readonly #shrinker = new IdleShrinker();
  readonly #stopping = new SaltError('the minion is stopping');
  #closed = false;

  constructor(
    private readonly host: Host,
    private readonly outbox: Outbox,
  ) {
    const { opts, log } = host;
    const start = (): JobProcess =>
      startProcess('job-process', {
        setup: pack(host.opts.toValue()),
        log,
        label: jobFolder(opts),
        cwd: '/',
        outlivesOwner: true,
      });
    const [limit, idleMs] = [opts.get('process_count_max'), opts.get('job_process_idle_timeout') * 1000];
    const most = limit > 0 ? limit : DEFAULT_PROCESS_LIMIT;
    this.running = new RunningJobs(opts, log);
    this.#jobProcesses = new WorkerPool({ start, most, whenFull: 'wait', idleMs, mostIdle: MOST_IDLE_PROCESSES });
    this.#sharedProcess = new WorkerPool({
      start,
      most: 1,
      whenFull: 'share',
      idleMs: Math.min(idleMs, SHARED_IDLE_MS),
    });
    this.#stateQueue = new StateQueue(stateLock(opts));
  }

  /** Has later jobs run in new processes, which get the config as it is by then. */
  renewProcesses(): void {
    this.#jobProcesses.renew();
    this.#sharedProcess.renew();
  }

  /** This never rejects. */
  run(launch: Launch): Promise<void> {
    const task = this.#shrinker.during(this.#run(launch)).finally(() => this.#tasks.delete(task));
    if (launch.place === 'daemon') this.#tasks.add(task);
    return task;
  }

  /**
   * Waits for the process of a job that an earlier daemon began, and takes the result that it leaves. If it
   * leaves none, this gives the failure that stands for it.
   */
  async recover(jid: string, master: string, load: Dict): Promise<Dict | undefined> {
    const survived = this.running.find(jid) !== undefined;
    this.#inProcess.set(jid, {});
    while (this.running.find(jid)) {
      await sleep(SURVIVOR_POLL_MS, undefined, { ref: false });
      if (this.#closed) return undefined;
    }
    const cause = survived ? 'its process ended' : 'the minion stopped while it ran';
    const failure = (await this.outbox.collect(jid)) ? undefined : this.#explain(jid, master, load, cause);
    this.#inProcess.delete(jid);
    this.running.remove(jid);
    return failure;
  }

  /** Returns the ID of the job's process, or undefined if the job is not running. */
  signal(jid: string, signal: number): number | undefined {
    const [controller, inProcess] = [this.#controllers.get(jid), this.#inProcess.get(jid)];
    if (inProcess && endsJob(signal)) inProcess.signalled = new Signalled(signal);
    if (inProcess || !controller) return this.running.signal(jid, signal);
    if (endsJobWithoutProcess(jid, signal)) controller.abort(new Signalled(signal));
    return this.running.find(jid)?.pid;
  }

  /** Stops counting a job's process against the limit, as the state run that it waits for may need a process too. */
  exemptFromLimit(jid: string): void {
    const worker = this.#inProcess.get(jid)?.worker;
    if (worker) this.#jobProcesses.retire(worker);
  }

  /** Jobs in processes carry on, and those that wait are left for the next daemon. */
  async close(): Promise<void> {
    this.#closed = true;
    for (const [jid, controller] of this.#controllers) {
      if (this.running.find(jid)?.stage !== 'daemon') controller.abort(this.#stopping);
    }
    const drained = Promise.race([Promise.all(this.#tasks), sleep(DRAIN_MS, undefined, { ref: false })]);
    await Promise.all([drained, this.#jobProcesses.close(this.#stopping), this.#sharedProcess.close(this.#stopping)]);
    await this.running.close();
  }

  async #run(launch: Launch): Promise<void> {
    const { jid, load } = launch.job;
    const controller = new AbortController();
    const { signal } = controller;
    this.#controllers.set(jid, controller);
    try {
      if (launch.turn) await this.#waitForTurn(launch, signal);
      await (launch.place === 'daemon' ? this.#runHere(launch, signal) : this.#runInProcess(launch, signal));
    } catch (thrown) {
      const error = signal.aborted ? signal.reason : thrown;
      // The job's record stays, as that is how the next daemon finds it.
      if (error === this.#stopping) return;
      if (!(error instanceof Signalled)) this.host.log.child({ jid }).error(`Job ${jid} failed`, error);
      this.#report(launch, failureOf(load, messageOf(error)));
    }
    this.#controllers.delete(jid);
    this.#inProcess.delete(jid);
    this.running.remove(jid);
  }

  async #waitForTurn({ job, channel, owed, turn }: Launch, signal: AbortSignal): Promise<void> {
    this.running.add(job.jid, {
      load: job.load,
      pid: process.pid,
      stage: 'waiting',
      master: channel.master.name,
      owed,
    });
    if (this.#closed) throw this.#stopping;
    await Promise.race([turn, untilAborted(signal)]);
    signal.throwIfAborted();
  }

  #report({ job, channel, owed, onResult }: Launch, fields: Dict): void {
    if (owed) this.outbox.add(job.jid, { master: channel.master.name, fields });
    onResult?.(fields);
  }

  async #runHere(launch: Launch, signal: AbortSignal): Promise<void> {
    const { job, channel, data, askDaemon } = launch;
    this.running.add(job.jid, { load: job.load, pid: process.pid, stage: 'daemon' });
    const work = executeJob(job, {
      host: { ...this.host, signal },
      ...data(),
      master: channel,
      running: this.running,
      askDaemon: askDaemon(signal),
      inDaemon: true,
    });
    this.#report(launch, await untilEnded(job, work, signal));
  }

  async #runInProcess(launch: Launch, signal: AbortSignal): Promise<void> {
    const { job, place, owed, channel } = launch;
    if (place === 'shared process' && !this.#closed) {
      return this.#sharedProcess.use((worker) => this.#share(launch, worker, signal));
    }
    const { jid, load } = job;
    this.running.add(jid, { load, pid: process.pid, stage: 'waiting', master: channel.master.name, owed });
    if (this.#closed) throw this.#stopping;
    const start = (handTo?: (pid: number) => void): Promise<void> =>
      this.#jobProcesses.use((worker) => this.#dedicate(launch, worker, signal, handTo), signal);
    if (place === 'job process') return start();
    return this.#stateQueue.run(job, { opts: this.host.opts, ...launch.data() }, signal, start);
  }

  async #share(launch: Launch, worker: JobProcess, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    const release = onAbort(signal, () => {
      if (!(signal.reason instanceof Signalled)) return;
      // The loss of the process is reported through the job's own task.
      worker.ask({ end: launch.job.jid, signal: signal.reason.signal }).catch(() => {});
    });
    const slow = setTimeout(() => this.#replaceIfStuck(worker), STUCK_MS);
    try {
      await this.#assign(launch, worker, 'shared');
    } finally {
      clearTimeout(slow);
      release();
    }
  }

  /** A call that blocks, as on a dead mount, holds up the jobs that the process has. Later ones get a new process. */
  #replaceIfStuck(worker: JobProcess): void {
    const stuck = setTimeout(() => {
      const { retired } = this.#sharedProcess;
      if (retired < MOST_STUCK_PROCESSES) this.#sharedProcess.retire(worker);
      if (this.#sharedProcess.retired > retired)
        this.host.log.warn(`Job process ${worker.pid} does not answer, so later commands run in another.`);
    }, STUCK_MS);
    void Promise.allSettled([worker.ask({ ping: true })]).then(() => clearTimeout(stuck));
  }

  async #dedicate(
    launch: Launch,
    worker: JobProcess,
    signal: AbortSignal,
    handTo?: (pid: number) => void,
  ): Promise<void> {
    const { jid } = launch.job;
    signal.throwIfAborted();
    this.#inProcess.set(jid, { worker });
    try {
      if (worker.pid) handTo?.(worker.pid);
      await this.#assign(launch, worker, 'process');
    } finally {
      // What a job left running in the background must not be killed along with a later job.
      if (!worker.pid || this.#inProcess.get(jid)?.signalled || hasChildren(worker.pid))
        this.#jobProcesses.retire(worker);
    }
  }

  async #assign(launch: Launch, worker: JobProcess, stage: 'shared' | 'process'): Promise<void> {
    const { job, owed, channel, data, onResult } = launch;
    const { jid, load } = job;
    const { master, grant } = channel;
    const task = { data: pack([load]), environment: { ...process.env }, master, grant, owed };
    // The record is on disk before the job starts, which is how the next daemon finds the process.
    this.running.add(jid, {
      load,
      pid: worker.pid ?? process.pid,
      stage: worker.pid ? stage : 'daemon',
      master: master.name,
      owed,
    });
    try {
      const done = await worker.ask({ ...task, shared: this.#jobData.write(worker, master.name, data()) });
      if (owed && done) this.outbox.addEncoded(jid, master.name, asBuffer(done.encoded), done.saved);
      const result = onResult && done && decodeResult(asBuffer(done.encoded));
      if (result) onResult(result.fields);
    } catch (error) {
      if (!(error instanceof WorkerLost) || !owed) throw error;
      const fields = (await this.outbox.collect(jid)) ?? this.#explain(jid, master.name, load, error.message);
      onResult?.(fields);
    }
  }

  #explain(jid: string, master: string, load: Dict, cause: string): Dict {
    const signalled = this.#inProcess.get(jid)?.signalled;
    if (!signalled) this.host.log.child({ jid }).warn(`Job ${jid} was interrupted: ${cause}.`);
    const fields = signalled ? failureOf(load, signalled.message) : interruptionOf(load, cause);
    this.outbox.add(jid, { master, fields });
    return fields;
  }
}
