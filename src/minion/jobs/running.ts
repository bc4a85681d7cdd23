import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { isPathComponent } from '../../core/confine.js';
import { CommandError, errorCode, isExplained, messageOf } from '../../core/errors.js';
import { signalTree, startOf } from '../../core/live-process.js';
import type { Logger } from '../../core/logger.js';
import { pack, unpack } from '../../protocol/codec.js';
import { Dict, dict } from '../../value/value.js';

const birthmarkOf = (pid: number): string | undefined => startOf(pid)?.replace(' ', '/');

const FORMAT_VERSION = 1;

/** Whether a job is a task in the daemon, or has a process to itself. */
type Place = 'daemon' | 'process';

interface RunningJob {
  readonly load: Dict;
  readonly pid: number;
  readonly place: Place;
}

/** The jobs in progress on this minion: a file each, so that the daemon, job processes and `salt-call` all see them. */
export class RunningJobs {
  readonly #folder: string;
  /** Those added here, which are then known even when the disk is full. */
  readonly #own = new Map<string, RunningJob>();
  #ownBirthmark: string | undefined;

  constructor(
    opts: Opts,
    private readonly log: Logger,
  ) {
    this.#folder = join(jobFolder(opts), 'running');
  }

  add(jid: string, load: Dict, pid: number, place: Place): void {
    this.#own.set(jid, { load, pid, place });
    try {
      this.#ownBirthmark ??= birthmarkOf(process.pid);
      const birthmark = pid === process.pid ? this.#ownBirthmark : birthmarkOf(pid);
      const record = pack(dict({ version: FORMAT_VERSION, pid, birthmark, place, load }));
      mkdirSync(this.#folder, { recursive: true, mode: 0o700 });
      writeFileSync(join(this.#folder, jid), record, { mode: 0o600 });
    } catch (error) {
      this.log.warn(`Other processes will not see that job ${jid} is running: ${messageOf(error)}`);
    }
  }

  remove(jid: string): void {
    this.#own.delete(jid);
    try {
      rmSync(join(this.#folder, jid), { force: true });
    } catch (error) {
      this.log.warn(`Could not remove the record of job ${jid}: ${messageOf(error)}`);
    }
  }

  /** Undefined once its process has ended. */
  find(jid: string): RunningJob | undefined {
    return this.#own.get(jid) ?? (isPathComponent(jid) ? this.#read(jid) : undefined);
  }

  /** Each job's publish load, with its `pid`. */
  list(): Dict[] {
    const jobs = [...new Set([...this.#recorded(), ...this.#own.keys()])].sort().flatMap((jid) => this.find(jid) ?? []);
    return jobs.map(({ load, pid }) => dict({ pid }).update(load));
  }

  /** Signals a job that has a process to itself, and gives that process's ID. */
  signal(jid: string, signal: number): number | undefined {
    const job = this.find(jid);
    if (job?.place === 'daemon') {
      throw new CommandError(`Job ${jid} runs inside salt-minion, which cannot be reached.`);
    }
    if (job) signalTree(job.pid, signal);
    return job?.pid;
  }

  /** For a daemon that is starting: forgets what died, or was a task of the daemon before it. */
  sweep(): void {
    for (const jid of this.#recorded()) if (this.find(jid)?.place !== 'process') this.remove(jid);
  }

  #recorded(): string[] {
    try {
      return readdirSync(this.#folder);
    } catch (error) {
      if (errorCode(error) === 'ENOENT') return [];
      throw error;
    }
  }

  #read(jid: string): RunningJob | undefined {
    let record: unknown;
    try {
      record = unpack(readFileSync(join(this.#folder, jid)));
    } catch (error) {
      // It has just been removed, or is still being written.
      if (!isExplained(error)) throw error;
    }
    if (!(record instanceof Dict) || record.get('version') !== FORMAT_VERSION) return undefined;
    const [pid, load, place] = [record.get('pid'), record.get('load'), record.get('place')];
    if (typeof pid !== 'number' || pid < 1 || !(load instanceof Dict)) return undefined;
    const birthmark = birthmarkOf(pid);
    if (birthmark === undefined || birthmark !== record.get('birthmark')) return undefined;
    return { load, pid, place: place === 'process' ? place : 'daemon' };
  }
}
