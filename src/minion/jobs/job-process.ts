import { logSettings } from '../../config/log-settings.js';
import type { Opts } from '../../config/opts.js';
import { openLog } from '../../core/log.js';
import type { Logger } from '../../core/logger.js';
import { Signalled } from '../../core/process.js';
import { Memo } from '../../plugin/context.js';
import { unpack } from '../../protocol/codec.js';
import { askDaemon } from '../../protocol/events/daemon.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { Channel } from '../link/channel.js';
import { type Identity, readIdentity } from '../link/identity.js';
import type { MasterAddress } from '../link/masters.js';
import type { Grant } from '../link/sign-in.js';
import { executeJob, type JobSetting, jobContext, untilEnded } from './execute.js';
import { readJob } from './job.js';
import { type JobData, JobDataReader, type PackedJobData } from './job-data.js';
import { ResultFiles } from './result-files.js';
import { CHECK_SIGNALS, RunningJobs } from './running.js';

export interface JobAssignment {
  /** The packed list holds the job's load. An earlier release's daemon ends it with the load, grains and pillar. */
  readonly data: Uint8Array;
  readonly shared?: PackedJobData;
  /** The daemon's environment may have changed since the process started. */
  readonly environment: NodeJS.ProcessEnv;
  readonly master: MasterAddress;
  readonly grant: Grant | undefined;
  /** This says whether the master is owed the result. */
  readonly owed: boolean;
}

/** A job process is asked to run a job, to end one of those that share it, or to show that it is not stuck. */
export type JobProcessTask =
  JobAssignment | { readonly end: string; readonly signal: number } | { readonly ping: true };

export interface JobCompletion {
  /** The result is encoded as the outbox stores it. */
  readonly encoded: Uint8Array;
  /** This says whether the result is in the outbox's folder already. */
  readonly saved: boolean;
}

/**
 * The inside of a job process. It talks to the master itself and writes each result to the outbox itself, so a job
 * goes on to its end when the daemon stops or is replaced.
 */
export class JobExecutor {
  readonly #jobs = new Map<string, { readonly controller: AbortController; readonly finished: Promise<unknown> }>();
  readonly #running: RunningJobs;
  readonly #jobData = new JobDataReader();
  readonly #caches = new Memo();
  readonly #umask = process.umask(0o077);

  private constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
    private readonly identity: Identity,
  ) {
    process.umask(this.#umask);
    this.#running = new RunningJobs(opts, log);
    process.on('unhandledRejection', (error) => log.error('A background task failed', error));
    process.on('uncaughtException', (error) => {
      log.error('A job process is stopping', error);
      process.exit(1);
    });
    process.on(CHECK_SIGNALS, () => {
      for (const jid of this.#jobs.keys()) {
        const signal = this.#running.takeSignal(jid);
        if (signal) void this.end(jid, signal);
      }
    });
  }

  static async open(opts: Opts): Promise<JobExecutor> {
    const log = await openLog(logSettings(opts));
    return new JobExecutor(opts, log, await readIdentity(opts));
  }

  async run({ data, shared, environment, master, grant, owed }: JobAssignment): Promise<JobCompletion> {
    const { opts, identity } = this;
    // The daemon sends a new pillar only once, so it is taken in even if this job cannot be read.
    const kept = shared && this.#jobData.read(master.name, shared);
    const [load, ...rest] = sequenceOf(unpack(data, { keepBinary: true }))?.slice(-3) ?? [];
    const given = kept ?? dataOfEarlierRelease(rest);
    const job = load instanceof Dict && readJob(load);
    if (!(job && given)) throw new Error('the daemon sent a malformed job');
    const { grains, pillar } = given;
    adoptEnvironment(environment);
    const controller = new AbortController();
    const log = this.log.child({ jid: job.jid });
    const channel = new Channel({ opts, identity, master, grant, grains: () => grains, log });
    const setting: JobSetting = {
      host: { opts, log: this.log, signal: controller.signal, caches: this.#caches },
      grains,
      pillar,
      master: channel,
      running: this.#running,
      askDaemon: (question, body = new Dict()) =>
        askDaemon(opts, question, dict({ master: master.name }).update(body), controller.signal),
    };
    const work = executeJob(job, setting);
    const finished = Promise.allSettled([work]).then(() => {
      this.#jobs.delete(job.jid);
      channel.close();
    });
    this.#jobs.set(job.jid, { controller, finished });
    try {
      const fields = await untilEnded(job, work, controller.signal).finally(() => this.#restoreProcess());
      const files = new ResultFiles(opts);
      const encoded = files.encode({ master: master.name, fields });
      const saved = owed && (await this.#save(files, job.jid, encoded));
      // The daemon feeds returners, unless it has stopped, as it does for a job that restarts the minion.
      if (!process.connected && truthy(job.load.get('ret'))) {
        const { returnNow } = await import('../../builtin/returners/results.js');
        // The job's own signal has aborted if it was killed, and its channel is closed.
        const link = new Channel({ opts, identity, master, grant, grains: () => grains });
        const host = { ...setting.host, signal: new AbortController().signal };
        const ctx = jobContext({ ...setting, host, master: link }, job.jid);
        await returnNow(job.load, fields, ctx);
        await ctx.memo.release();
        link.close();
      }
      return { encoded, saved };
    } finally {
      this.#running.remove(job.jid);
    }
  }

  /** Ends one job. It resolves once the job's commands have ended, so this process stays while they clean up. */
  async end(jid: string, signal: number): Promise<undefined> {
    const job = this.#jobs.get(jid);
    job?.controller.abort(new Signalled(signal));
    await job?.finished;
  }

  async #save(files: ResultFiles, jid: string, encoded: Buffer): Promise<boolean> {
    const complain = (error: unknown): void =>
      this.log.child({ jid }).error(`Cannot save the result of job ${jid}`, error);
    try {
      files.writeUnflushed(jid, encoded);
    } catch (error) {
      complain(error);
      return false;
    }
    // The daemon can send the result while the disk works. Without a daemon this process is about to exit.
    const flushed = files.flush(jid).catch(complain);
    if (!process.connected) await flushed;
    return true;
  }

  /** Undoes whatever a job did to the process, so that the next job does not inherit it. */
  #restoreProcess(): void {
    process.umask(this.#umask);
    process.chdir('/');
  }
}

function dataOfEarlierRelease([grains, pillar]: readonly Value[]): JobData | undefined {
  return grains instanceof Dict && pillar instanceof Dict ? { grains, pillar } : undefined;
}

function adoptEnvironment(environment: NodeJS.ProcessEnv): void {
  for (const name of Object.keys(process.env)) if (!Object.hasOwn(environment, name)) delete process.env[name];
  Object.assign(process.env, environment);
}
