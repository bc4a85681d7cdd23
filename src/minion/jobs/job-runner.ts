import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError, messageOf } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { Signalled } from '../../core/process.js';
import { asBuffer } from '../../core/text.js';
import { pack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import { type Dict, deepCopy } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { type DaemonControl, executeJob } from './execute.js';
import { failureOf, interruptionOf, type Job } from './job.js';
import type { Outbox } from './outbox.js';
import { ProcessLost, ProcessPool } from './process-pool.js';
import { RunningJobs } from './running.js';

/** How long a daemon that is stopping waits for the jobs that run inside it. */
const DRAIN_MS = 2000;
const SURVIVOR_POLL_MS = 200;

export interface Launch {
  readonly job: Job;
  readonly light: boolean;
  /** False for the minion's own chores, whose result nobody waits for. */
  readonly owed: boolean;
  readonly grains: Dict;
  readonly pillar: Dict;
  readonly channel: Channel;
  readonly control: (signal: AbortSignal) => DaemonControl;
}

/** Runs jobs, in the daemon or in a job process, and sees to it that each one that is owed a result gets exactly one. */
export class JobRunner {
  readonly running: RunningJobs;
  readonly #pool: ProcessPool;
  /** Jobs that are tasks here, or are waiting for a process. */
  readonly #inDaemon = new Map<string, AbortController>();
  readonly #tasks = new Set<Promise<void>>();
  /** The last signal sent to each job that has a process. */
  readonly #signalled = new Map<string, Signalled | undefined>();
  readonly #closing = new AbortController();

  constructor(
    private readonly host: Host,
    private readonly outbox: Outbox,
  ) {
    this.running = new RunningJobs(host.opts, host.log);
    this.running.sweep();
    this.#pool = new ProcessPool(host.opts);
  }

  /** Never rejects. */
  run(launch: Launch): Promise<void> {
    const task = this.#run(launch).finally(() => this.#tasks.delete(task));
    if (launch.light) this.#tasks.add(task);
    return task;
  }

  /** For a job that an earlier daemon began: waits for its process, if that lives, and takes what it leaves. */
  async recover(jid: string, master: string, load: Dict): Promise<void> {
    const survived = this.running.find(jid) !== undefined;
    this.#signalled.set(jid, undefined);
    while (this.running.find(jid)) {
      await sleep(SURVIVOR_POLL_MS, undefined, { ref: false });
      if (this.#closing.signal.aborted) return;
    }
    await this.#collectOrExplain(jid, master, load, survived ? 'its process ended' : 'the minion stopped while it ran');
    this.#signalled.delete(jid);
    this.running.remove(jid);
  }

  signal(jid: string, signal: number): number | undefined {
    const controller = this.#inDaemon.get(jid);
    if (!controller) {
      if (this.#signalled.has(jid) && endsJob(signal)) this.#signalled.set(jid, new Signalled(signal));
      return this.running.signal(jid, signal);
    }
    if (endsJob(signal)) controller.abort(new Signalled(signal));
    else if (signal !== 0) throw new CommandError(`Job ${jid} runs inside salt-minion, so a signal can only end it.`);
    return process.pid;
  }

  /** Job processes carry on. So do the commands of tasks that outlast the wait: killing one halfway does more harm. */
  async close(): Promise<void> {
    this.#pool.close();
    const patience = sleep(DRAIN_MS, undefined, { signal: this.#closing.signal }).catch(() => {});
    await Promise.race([Promise.all(this.#tasks), patience]);
    this.#closing.abort();
  }

  async #run(launch: Launch): Promise<void> {
    const { jid, load } = launch.job;
    const controller = new AbortController();
    this.#inDaemon.set(jid, controller);
    this.running.add(jid, load, process.pid, 'daemon');
    try {
      await (launch.light ? this.#runHere(launch, controller.signal) : this.#runInProcess(launch, controller.signal));
    } catch (error) {
      if (!(error instanceof Signalled)) this.host.log.error(`Job ${jid} failed`, error);
      this.#report(launch, failureOf(load, messageOf(error)));
    } finally {
      this.#inDaemon.delete(jid);
      this.#signalled.delete(jid);
      this.running.remove(jid);
    }
  }

  #report({ job, channel, owed }: Launch, fields: Dict): void {
    if (owed) this.outbox.add(job.jid, { master: channel.master.name, fields });
  }

  async #runHere(launch: Launch, signal: AbortSignal): Promise<void> {
    const { job, grains, pillar, channel, control } = launch;
    const killed = new Promise<never>((_, reject) => onAbort(signal, () => reject(signal.reason)));
    const work = executeJob(job, {
      host: { ...this.host, signal },
      grains: deepCopy(grains),
      pillar: deepCopy(pillar),
      master: channel,
      running: this.running,
      control: control(signal),
      inDaemon: true,
    });
    this.#report(launch, await Promise.race([killed, work]));
  }

  async #runInProcess({ job, owed, grains, pillar, channel, control }: Launch, signal: AbortSignal): Promise<void> {
    const { jid, load } = job;
    const { master, grant } = channel;
    const data = pack([this.host.opts.toValue(), load, grains, pillar]);
    const worker = await this.#pool.borrow(signal);
    try {
      this.#inDaemon.delete(jid);
      this.#signalled.set(jid, undefined);
      // On disk before the job starts, which is how the next daemon finds the process.
      if (worker.pid) this.running.add(jid, load, worker.pid, 'process');
      const { encoded, saved } = await worker.run(
        { kind: 'job', data, environment: { ...process.env }, master, grant, owed },
        control(signal),
      );
      if (owed) this.outbox.addEncoded(jid, master.name, asBuffer(encoded), saved);
    } catch (error) {
      if (!(error instanceof ProcessLost) || !owed) throw error;
      await this.#collectOrExplain(jid, master.name, load, error.message);
    } finally {
      this.#pool.giveBack(worker, this.#signalled.get(jid) === undefined);
    }
  }

  async #collectOrExplain(jid: string, master: string, load: Dict, cause: string): Promise<void> {
    if (await this.outbox.collect(jid)) return;
    const signalled = this.#signalled.get(jid);
    if (!signalled) this.host.log.warn(`Job ${jid} was interrupted: ${cause}.`);
    this.outbox.add(jid, {
      master,
      fields: signalled ? failureOf(load, signalled.message) : interruptionOf(load, cause),
    });
  }
}

function endsJob(signal: number): boolean {
  const { SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM } = constants.signals;
  return [SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM].includes(signal);
}
