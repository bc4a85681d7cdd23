import { type ChildProcess, spawn } from 'node:child_process';
import type { Opts } from '../../config/opts.js';
import { bundlePath } from '../../core/bundle.js';
import { errorCode } from '../../core/errors.js';
import type { CallOutcome, MasterCall } from '../../plugin/fleet.js';
import { pack, unpack } from '../../protocol/codec.js';
import { readCallResult, writeMasterCall } from '../../protocol/operator/messages.js';
import type { Dict } from '../../value/value.js';
import type { Caller } from '../jobs/caller.js';
import type { RunOrder, RunReport } from './messages.js';

const IDLE_MS = 30_000;
/** After this a process that has been dismissed, and is too busy to notice, is killed. */
const PATIENCE_MS = 1000;

interface Worker {
  readonly child: ChildProcess;
  readonly calls: Map<string, (outcome: CallOutcome) => void>;
  introduced: boolean;
  idle?: NodeJS.Timeout;
}

/**
 * Processes that start on demand and end when idle. Each call gets one to itself while the limit allows, and then
 * they are shared: nothing queues, so a runner that waits for another can never be stuck behind it.
 */
export class RunnerProcesses {
  readonly #workers = new Set<Worker>();
  #closed = false;

  constructor(private readonly opts: Opts) {}

  /** Never rejects: the loss of a process is the call's failure. */
  async run(jid: string, { user, cause }: Caller, call: MasterCall): Promise<CallOutcome> {
    if (this.#closed) return lost('the master is stopping');
    const worker = this.#choose();
    const opts = worker.introduced ? undefined : pack(this.opts.toValue({ withSecrets: true }));
    const order: RunOrder = { jid, user, cause, opts, call: pack(writeMasterCall(call)) };
    worker.introduced = true;
    clearTimeout(worker.idle);
    return new Promise((resolve) => {
      worker.calls.set(jid, resolve);
      // A failure means that the process has ended, which its events report.
      if (worker.child.connected) worker.child.send(order, () => {});
    });
  }

  close(): void {
    this.#closed = true;
    for (const worker of this.#workers) this.#end(worker, 'the master stopped');
  }

  #choose(): Worker {
    const [least] = [...this.#workers].sort((a, b) => a.calls.size - b.calls.size);
    const full = this.#workers.size >= this.opts.get('runner_processes');
    return least && (least.calls.size === 0 || full) ? least : this.#start();
  }

  #start(): Worker {
    // The folder is only for show: it tells `ps` which master the process belongs to.
    const child = spawn(process.execPath, [bundlePath('runner-process'), this.opts.get('cachedir')], {
      cwd: '/',
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
      serialization: 'advanced',
    });
    const worker: Worker = { child, calls: new Map(), introduced: false };
    child.on('error', (error) => this.#end(worker, `its process could not be started (${error.message})`));
    child.on('exit', (code, signal) => this.#end(worker, `its process ended with ${signal ?? `status ${code}`}`));
    child.on('message', ({ jid, result }: RunReport) => {
      worker.calls.get(jid)?.(readCallResult(unpack(result, { keepBinary: true }) as Dict));
      if (worker.calls.delete(jid) && worker.calls.size === 0) {
        worker.idle = setTimeout(() => this.#end(worker, 'its process was idle'), IDLE_MS);
      }
    });
    this.#workers.add(worker);
    return worker;
  }

  #end(worker: Worker, cause: string): void {
    if (!this.#workers.delete(worker)) return;
    const { child, calls } = worker;
    clearTimeout(worker.idle);
    for (const resolve of calls.values()) resolve(lost(cause));
    calls.clear();
    if (!child.connected) return;
    child.disconnect();
    const deadline = setTimeout(() => child.kill('SIGKILL'), PATIENCE_MS);
    child.once('exit', () => clearTimeout(deadline));
  }
}

export function isAlive(pid: number): boolean {
  try {
    return process.kill(pid, 0);
  } catch (error) {
    return errorCode(error) === 'EPERM';
  }
}

export function lost(cause: string): CallOutcome {
  return { value: `ERROR: The function did not finish, because ${cause}.`, retcode: 1, success: false, threw: true };
}
