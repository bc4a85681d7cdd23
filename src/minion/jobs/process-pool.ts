import { type ChildProcess, spawn } from 'node:child_process';
import { jobFolder } from '../../config/job-folder.js';
import type { Opts } from '../../config/opts.js';
import { bundlePath } from '../../core/bundle.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { hasChildren } from '../../core/live-process.js';
import type { DaemonControl } from './execute.js';
import type { Assignment, Completion, Favour, FromJobProcess, ToJobProcess } from './messages.js';

/** Job processes at once, unless `process_count_max` says otherwise. Further jobs wait their turn. */
const DEFAULT_PROCESS_LIMIT = 32;
const MAX_IDLE_PROCESSES = 2;

/** A job process ended before its job did. */
export class ProcessLost extends SaltError {
  override name = 'ProcessLost';
}

/** The daemon's end of one job process. */
export class JobProcess {
  readonly #child: ChildProcess;
  #job: { resolve(done: Completion): void; reject(lost: ProcessLost): void; control: DaemonControl } | undefined;
  #lost: ProcessLost | undefined;

  /** The folder is only for show: it tells `ps` which minion the process belongs to. */
  constructor(folder: string) {
    // In a session of its own, so that what ends the daemon's process group does not end the job.
    this.#child = spawn(process.execPath, [bundlePath('job-process'), folder], {
      cwd: '/',
      detached: true,
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      serialization: 'advanced',
    });
    this.#child.on('error', (error) => this.#lose(`its process could not be started (${error.message})`));
    this.#child.on('exit', (code, signal) => {
      this.#lose(signal ? `its process was killed by ${signal}` : `its process ended with status ${code}`);
    });
    this.#child.on('message', (message: FromJobProcess) => {
      if (message.kind === 'done') this.#job?.resolve(message);
      else void this.#answer(message.id, message.favour);
    });
  }

  /** Undefined if it could not be started or has ended. */
  get pid(): number | undefined {
    return this.#lost ? undefined : this.#child.pid;
  }

  run(assignment: Assignment, control: DaemonControl): Promise<Completion> {
    return new Promise<Completion>((resolve, reject) => {
      if (this.#lost) throw this.#lost;
      this.#job = { resolve, reject, control };
      this.#send(assignment);
    }).finally(() => {
      this.#job = undefined;
    });
  }

  /** It exits once it has finished what it is doing. */
  dismiss(): void {
    if (this.#child.connected) this.#child.disconnect();
    this.#child.unref();
  }

  #lose(cause: string): void {
    this.#lost ??= new ProcessLost(cause);
    this.#job?.reject(this.#lost);
  }

  #send(message: ToJobProcess): void {
    // A failure means that the process has ended, which its exit event reports.
    if (this.#child.connected) this.#child.send(message, () => {});
  }

  async #answer(id: number, favour: Favour): Promise<void> {
    const control = this.#job?.control;
    try {
      let pid: number | undefined;
      if (favour.name === 'signalJob') pid = await control?.signalJob(favour.jid, favour.signal);
      else if (favour.name === 'setEnvironment') await control?.setEnvironment?.(favour.changes);
      else await control?.[favour.name]();
      this.#send({ kind: 'answer', id, pid });
    } catch (error) {
      this.#send({ kind: 'answer', id, error: messageOf(error) });
    }
  }
}

/** Starts job processes on demand, lends each to one job at a time, and ends those that stay idle. */
export class ProcessPool {
  readonly #lent = new Set<JobProcess>();
  readonly #idle = new Map<JobProcess, NodeJS.Timeout>();
  readonly #waiting = new Set<() => void>();
  readonly #limit: number;
  readonly #idleMs: number;
  #closed = false;

  constructor(private readonly opts: Opts) {
    const limit = opts.get('process_count_max');
    this.#limit = limit > 0 ? limit : DEFAULT_PROCESS_LIMIT;
    this.#idleMs = opts.get('job_process_idle_timeout') * 1000;
  }

  /** Once the pool is closed this never resolves: the job is then reported by the next daemon. */
  borrow(signal: AbortSignal): Promise<JobProcess> {
    return new Promise((resolve, reject) => {
      const lend = (): void => {
        release();
        try {
          resolve(this.#take());
        } catch (error) {
          reject(error);
        }
      };
      this.#waiting.add(lend);
      const release = onAbort(signal, () => {
        this.#waiting.delete(lend);
        reject(signal.reason);
      });
      this.#serveWaiting();
    });
  }

  giveBack(worker: JobProcess, reusable: boolean): void {
    this.#lent.delete(worker);
    const { pid } = worker;
    // What a job left running in the background must not be killed along with a later job.
    if (reusable && pid && !this.#closed && this.#idle.size < MAX_IDLE_PROCESSES && !hasChildren(pid)) {
      this.#idle.set(
        worker,
        setTimeout(() => this.#wake(worker).dismiss(), this.#idleMs),
      );
    } else worker.dismiss();
    this.#serveWaiting();
  }

  close(): void {
    this.#closed = true;
    for (const worker of this.#idle.keys()) this.#wake(worker).dismiss();
    for (const worker of this.#lent) worker.dismiss();
  }

  #serveWaiting(): void {
    for (const lend of this.#waiting) {
      if (this.#closed || this.#lent.size >= this.#limit) break;
      this.#waiting.delete(lend);
      lend();
    }
  }

  #take(): JobProcess {
    // The one used last has the warmest code and caches.
    const spare = [...this.#idle.keys()].findLast((worker) => worker.pid !== undefined);
    const worker = spare ? this.#wake(spare) : new JobProcess(jobFolder(this.opts));
    this.#lent.add(worker);
    return worker;
  }

  #wake(worker: JobProcess): JobProcess {
    clearTimeout(this.#idle.get(worker));
    this.#idle.delete(worker);
    return worker;
  }
}
