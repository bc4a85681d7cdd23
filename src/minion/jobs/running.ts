import { existsSync, mkdirSync, readFileSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { constants } from 'node:os';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { isPathComponent } from '../../core/confine.js';
import { CommandError, isExplained, messageOf } from '../../core/errors.js';
import { isNoRoom, locateNoRoom } from '../../core/full-disk.js';
import { currentBoot, isAlive, sendSignal, signalTree, startOf } from '../../core/live-process.js';
import type { Logger } from '../../core/logger.js';
import { LossWatch } from '../../core/loss-watch.js';
import { pack, unpack } from '../../protocol/codec.js';
import { namesIn } from '../../system/files/inspect.js';
import { Dict, dict } from '../../value/value.js';
import { Reserve } from './reserve.js';

const FORMAT_VERSION = 1;
/** The stored format has this name for the start of the job's process, and a slash in place of its space. */
const START_FIELD = 'birthmark';
/** This signal tells a shared job process that one of its jobs has a signal to take. */
export const CHECK_SIGNALS = 'SIGUSR2';
const UNREADABLE = '.unreadable-';

/** A job waits in the daemon, runs in it, runs in the shared job process, or has a process to itself. */
const STAGES = ['waiting', 'daemon', 'shared', 'process'] as const;

export interface RunningJob {
  readonly load: Dict;
  readonly pid: number;
  readonly stage: (typeof STAGES)[number];
  /** With the name of the job's master, and whether that is owed a result, the next daemon can take the job over. */
  readonly master?: string;
  readonly owed?: boolean;
}

/** The jobs in progress on this minion: a file each, so that the daemon, job processes and `salt-call` all see them. */
export class RunningJobs {
  readonly #folder: string;
  readonly #reserve: Reserve;
  /** The jobs that were added here are known even when the disk is full. */
  readonly #own = new Map<string, RunningJob>();
  /** These records are written again if the folder is removed: those added here, and those that a sweep kept. */
  readonly #records = new Map<string, Buffer>();
  readonly #losses: LossWatch;

  constructor(
    opts: Opts,
    private readonly log: Logger,
  ) {
    this.#folder = join(jobFolder(opts), 'running');
    this.#losses = new LossWatch(log);
    this.#reserve = new Reserve(opts);
  }

  /** Throws only if an earlier record of the job stays in place, as the next daemon might then start the job again. */
  add(jid: string, job: RunningJob): void {
    const { load, pid, stage, master, owed } = job;
    const path = join(this.#folder, jid);
    this.#own.set(jid, job);
    try {
      const start = startOf(pid)?.replace(' ', '/');
      const record = pack(
        dict({ version: FORMAT_VERSION, pid, [START_FIELD]: start, place: stage, load, master, owed }),
      );
      this.#keep(jid, record);
      this.#makeFolder();
      this.#write(path, record, stage);
    } catch (error) {
      this.log
        .child({ jid })
        .warn(`Other processes will not see that job ${jid} is running: ${messageOf(locateNoRoom(error, path))}`);
      if (existsSync(path)) rmSync(path);
    }
  }

  remove(jid: string): void {
    this.#own.delete(jid);
    this.#records.delete(jid);
    if (this.#records.size === 0) this.#losses.forget(this.#folder);
    try {
      rmSync(join(this.#folder, jid), { force: true });
    } catch (error) {
      this.log.child({ jid }).warn(`Could not remove the record of job ${jid}: ${messageOf(error)}`);
    }
  }

  /** Returns undefined once the job's process has ended. */
  find(jid: string): RunningJob | undefined {
    const own = this.#own.get(jid);
    if (own || !isPathComponent(jid)) return own;
    // A job that outlived the last daemon must not pass for ended because the folder is gone.
    if (this.#records.has(jid)) void this.#losses.check();
    const record = this.#read(jid);
    return record && isAlive(record.pid, record.start) ? record : undefined;
  }

  /** The load in a job's record, whether or not its process lives. */
  loadOf(jid: string): Dict | undefined {
    return this.#read(jid)?.load;
  }

  /** Lists each job's publish load, with its `pid`. */
  list(): Dict[] {
    const jobs = [...new Set([...namesIn(this.#folder), ...this.#own.keys()])]
      .sort()
      .flatMap((jid) => this.find(jid) ?? []);
    return jobs.map(({ load, pid }) => dict({ pid }).update(load));
  }

  /** Signals a job without the help of the daemon that started it, and returns the ID of the job's process. */
  signal(jid: string, signal: number): number | undefined {
    const job = this.find(jid);
    if (!job) return undefined;
    const { SIGHUP, SIGTERM } = constants.signals;
    // A job process ignores SIGHUP, which is its daemon's signal to reload.
    if (job.stage === 'process') signalTree(job.pid, signal, signal === SIGHUP ? SIGTERM : signal);
    else if (job.stage !== 'shared')
      throw new CommandError(`Job ${jid} runs inside salt-minion, which cannot be reached.`);
    else if (endsJobWithoutProcess(jid, signal)) {
      writeFileSync(this.#signalPath(jid), String(signal), { mode: 0o600 });
      sendSignal(job.pid, constants.signals[CHECK_SIGNALS]);
    }
    return job.pid;
  }

  /** Returns the signal that `signal` left for a job in the shared process, if there is one, and removes its file. */
  takeSignal(jid: string): number | undefined {
    const path = this.#signalPath(jid);
    const signal = existsSync(path) ? Number(readFileSync(path, 'latin1')) : 0;
    if (signal) rmSync(path);
    return signal || undefined;
  }

  /**
   * A daemon that is starting calls this to forget the jobs that died with the last one, and gets back the rest.
   * Jobs that waited are forgotten after a reboot, since a power cut may have lost the record that one did start.
   */
  sweep(): Map<string, RunningJob> {
    const [kept, boot] = [new Map<string, RunningJob>(), currentBoot()];
    for (const jid of namesIn(this.#folder).filter((name) => !name.startsWith(UNREADABLE))) {
      const job = this.#read(jid);
      if (!job && !jid.startsWith('.')) this.#setAside(jid);
      const lives =
        job?.stage === 'waiting' ? job.start.startsWith(`${boot} `) : job?.stage !== 'daemon' && this.find(jid);
      if (job && lives) {
        kept.set(jid, job);
        this.#keep(jid, job.bytes);
      } else this.remove(jid);
    }
    return kept;
  }

  /** Leaves the records in place for the next daemon. */
  async close(): Promise<void> {
    await this.#losses.check();
    await this.#losses.close();
  }

  #keep(jid: string, record: Buffer): void {
    this.#records.set(jid, record);
    this.#losses.watch(this.#folder, () => this.#makeFolder());
  }

  /** Only the folder's loss counts, since a job's process removes its own record. */
  #makeFolder(): void {
    if (mkdirSync(this.#folder, { recursive: true, mode: 0o700 }) === undefined) return;
    for (const [jid, record] of this.#records) writeFileSync(join(this.#folder, jid), record, { mode: 0o600 });
  }

  #setAside(jid: string): void {
    const [path, aside] = [join(this.#folder, jid), join(this.#folder, UNREADABLE + jid)];
    try {
      renameSync(path, aside);
    } catch {
      // The job's process has just removed it, or the disk is read-only.
      return;
    }
    this.log
      .child({ jid })
      .warn(
        `The record of job ${jid} cannot be read, as after a power cut, and was moved to ${aside}. ` +
          'The job is not started again: check what it did, and then remove that file.',
      );
  }

  /** The next daemon needs the record of a job that outlives this one, so that is worth room from the reserve. */
  #write(path: string, record: Buffer, stage: RunningJob['stage']): void {
    try {
      writeFileSync(path, record, { mode: 0o600 });
    } catch (error) {
      if (stage === 'daemon' || !isNoRoom(error) || !this.#reserve.write(path, record)) throw error;
    }
  }

  #signalPath(jid: string): string {
    return join(this.#folder, `.signal-${jid}`);
  }

  #read(jid: string): (RunningJob & { readonly start: string; readonly bytes: Buffer }) | undefined {
    let [record, bytes]: [unknown, Buffer] = [undefined, Buffer.alloc(0)];
    try {
      bytes = readFileSync(join(this.#folder, jid));
      record = unpack(bytes, { keepBinary: true });
    } catch (error) {
      // The file has just been removed, or is still being written.
      if (!isExplained(error)) throw error;
    }
    if (!(record instanceof Dict) || record.get('version') !== FORMAT_VERSION) return undefined;
    const [pid, load, start, place, master] = ['pid', 'load', START_FIELD, 'place', 'master'].map((key) =>
      record.get(key),
    );
    if (typeof pid !== 'number' || typeof start !== 'string' || !(load instanceof Dict)) return undefined;
    return {
      bytes,
      load,
      pid,
      start: start.replace('/', ' '),
      stage: STAGES.find((stage) => stage === place) ?? 'daemon',
      master: typeof master === 'string' ? master : undefined,
      owed: record.get('owed') === true,
    };
  }
}

export function endsJob(signal: number): boolean {
  const { SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM } = constants.signals;
  return [SIGHUP, SIGINT, SIGQUIT, SIGKILL, SIGTERM].includes(signal);
}

/** A job that has no process to itself can only be ended, or tested with signal 0. Any other signal is refused. */
export function endsJobWithoutProcess(jid: string, signal: number): boolean {
  if (signal === 0 || endsJob(signal)) return signal !== 0;
  throw new CommandError(`Job ${jid} runs inside salt-minion, so a signal can only end it.`);
}
