import { type ChildProcess, spawn } from 'node:child_process';
import { setTimeout as sleep } from 'node:timers/promises';
import { Worker as Thread } from 'node:worker_threads';
import { bundlePath } from './bundle.js';
import { CommandError, errorCode, messageOf } from './errors.js';
import { LONGEST_TIMER_MS, onAbort } from './lifecycle.js';
import { type LogEntry, type Logger, type LogLevel, thresholdOf, writeEntry } from './logger.js';
import { killGroup } from './process.js';

/** A worker whose owner has gone gets this long to kill the commands that it started. */
export const CLEAN_UP_MS = 200;
/** A process that was asked to exit, and is too busy to notice, is killed after this long. */
export const EXIT_GRACE_MS = 1000;
const FLUSH_MS = 5000;
const HEAP_LIMITS = Object.freeze({ maxOldGenerationSizeMb: 1024, maxYoungGenerationSizeMb: 12 });

export interface WorkerRequest<Task> {
  readonly id: number;
  readonly task: Task;
  /** The owner's log level, which a reload may have changed since the last task. */
  readonly threshold?: LogLevel;
}

export type WorkerReply<Result> =
  { readonly id: number; readonly result: Result } | { readonly id: number; readonly failure: string | Error };

/** The means to reach one thread or process. */
export interface WorkerLink<Task> {
  readonly pid?: number;
  send(request: WorkerRequest<Task>): void;
  /** Asks the worker to exit, and resolves once its owner need not wait any longer. */
  close(): Promise<void>;
  kill(): void;
  idleMs?(): number;
}

export interface WorkerEvents<Result> {
  reply(reply: WorkerReply<Result>): void;
  exit(reason: Error): void;
}

/** A worker could not be started, or it crashed or exited, and so its tasks have no result. */
export class WorkerLost extends CommandError {
  override name = 'WorkerLost';
}

interface TaskLimits {
  /** The worker is killed after this long, and `overran` makes the error for its tasks. */
  readonly timeout?: { readonly seconds: number; readonly overran: () => Error };
  /** The worker is killed when this aborts. */
  readonly signal?: AbortSignal;
}

/** The owner's end of a thread or a process that answers tasks. */
export class Worker<Task, Result> {
  readonly #link: WorkerLink<Task>;
  readonly #pending = new Map<number, { resolve(result: Result): void; reject(reason: unknown): void }>();
  readonly #ended = new AbortController();
  #lastId = 0;

  constructor(start: (events: WorkerEvents<Result>) => WorkerLink<Task>) {
    this.#link = start({ reply: (reply) => this.#settle(reply), exit: (reason) => this.#end(reason) });
  }

  /** A thread has no process ID, and neither has a process that could not be started. */
  get pid(): number | undefined {
    return this.#link.pid;
  }

  /** The time for which a thread has had nothing to compute, also within a task. A process does not tell. */
  get idleMs(): number {
    return this.#link.idleMs?.() ?? 0;
  }

  /** This signal aborts when the worker takes no more tasks, and its reason says why. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** Several tasks may be in progress at once. A timeout of 0 seconds is no limit. */
  async ask(task: Task, { timeout, signal }: TaskLimits = {}): Promise<Result> {
    this.ended.throwIfAborted();
    const id = ++this.#lastId;
    const reply = new Promise<Result>((resolve, reject) => this.#pending.set(id, { resolve, reject }));
    const limitMs = Math.min((timeout?.seconds ?? 0) * 1000, LONGEST_TIMER_MS);
    const timer = timeout && limitMs > 0 ? setTimeout(() => this.kill(timeout.overran()), limitMs) : undefined;
    const release = onAbort(signal, () => this.kill(signal?.reason));
    try {
      if (!this.ended.aborted) this.#link.send({ id, task });
      return await reply;
    } finally {
      this.#pending.delete(id);
      clearTimeout(timer);
      release();
    }
  }

  /** Asks the worker to exit. The tasks that are in progress fail with the reason. */
  async stop(reason: unknown = new WorkerLost('its worker was stopped')): Promise<void> {
    if (this.#end(reason)) await this.#link.close();
  }

  kill(reason: unknown): void {
    if (this.#end(reason)) this.#link.kill();
  }

  #settle(reply: WorkerReply<Result>): void {
    const pending = this.#pending.get(reply.id);
    if ('result' in reply) pending?.resolve(reply.result);
    else pending?.reject(reply.failure instanceof Error ? reply.failure : new CommandError(reply.failure));
  }

  /** Returns false if the worker had ended already. */
  #end(reason: unknown): boolean {
    if (this.ended.aborted) return false;
    this.#ended.abort(reason);
    for (const { reject } of this.#pending.values()) reject(reason);
    return true;
  }
}

/** Starts a thread whose script calls `serveTasks`. */
export function startThread<Task, Result>(script: string, setup: unknown, log: Logger): Worker<Task, Result> {
  return new Worker((events) => {
    // Node's tracking misses a descriptor that a stream closes, and at the end closes whatever has that number by then.
    const thread = new Thread(script, { resourceLimits: HEAP_LIMITS, trackUnmanagedFds: false });
    const exited = new Promise((resolve) => thread.once('exit', resolve));
    thread.on('message', receiver(events, log));
    thread.on('exit', (status) => events.exit(new WorkerLost(`its worker exited with status ${status}`)));
    thread.on('error', (error) => {
      const outOfMemory = errorCode(error) === 'ERR_WORKER_OUT_OF_MEMORY';
      events.exit(new WorkerLost(outOfMemory ? 'it ran out of memory' : `its worker crashed: ${messageOf(error)}`));
    });
    thread.postMessage({ setup });
    const close = (): Promise<void> => {
      thread.postMessage(null);
      return untilExit(exited, CLEAN_UP_MS, () => thread.terminate());
    };
    return {
      send: (request) => thread.postMessage({ ...request, threshold: thresholdOf(log) }),
      close,
      kill: close,
      idleMs: () => thread.performance.eventLoopUtilization().idle,
    };
  });
}

interface ProcessSettings {
  readonly setup: unknown;
  readonly log: Logger;
  /** This argument is only for show: it tells `ps` which daemon the process belongs to. */
  readonly label: string;
  readonly cwd?: string;
  /** The process finishes its tasks after it is stopped, and its owner does not wait for that. */
  readonly outlivesOwner?: boolean;
}

/** Starts the program `<name>.main.ts`, which calls `serveTasks`. */
export function startProcess<Task, Result>(name: string, settings: ProcessSettings): Worker<Task, Result> {
  return new Worker((events) => {
    const unstarted = (error: unknown): void =>
      events.exit(new WorkerLost(`its process could not be started (${messageOf(error)})`));
    let child: ChildProcess;
    try {
      // A session of its own keeps the process out of reach of whatever signals its owner's process group.
      child = spawn(process.execPath, [bundlePath(name), settings.label], {
        cwd: settings.cwd,
        detached: true,
        stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
        serialization: 'advanced',
      });
    } catch (error) {
      // Node throws some causes, such as a lack of memory, and reports the others a tick later. Owners see them alike.
      process.nextTick(unstarted, error);
      return { send: () => {}, close: async () => {}, kill: () => {} };
    }
    const exited = new Promise((resolve) => child.once('exit', resolve).once('error', resolve));
    child.on('message', receiver(events, settings.log));
    child.on('error', unstarted);
    child.on('exit', (status, signal) => {
      events.exit(new WorkerLost(`its process ${signal ? `was killed by ${signal}` : `ended with status ${status}`}`));
    });
    let sent: Promise<unknown> | undefined;
    const send = (message: object): void => {
      // A failure to send means that the process has ended, which its events report.
      if (child.connected) sent = new Promise((resolve) => child.send(message, resolve));
    };
    send({ setup: settings.setup });
    const close = async (): Promise<void> => {
      // Disconnecting would drop a task that is only partly written.
      if (settings.outlivesOwner) await Promise.race([sent, sleep(FLUSH_MS, undefined, { ref: false })]);
      if (child.connected) child.disconnect();
      if (settings.outlivesOwner) child.unref();
      else await untilExit(exited, EXIT_GRACE_MS, () => child.kill('SIGKILL'));
    };
    return {
      pid: child.pid,
      send: (request) => send({ ...request, threshold: thresholdOf(settings.log) }),
      close,
      kill: () => killGroup(child.pid),
    };
  });
}

/** Waits for a worker to exit, and calls `force` if that takes too long. */
export async function untilExit(exited: Promise<unknown>, graceMs: number, force: () => unknown): Promise<void> {
  const timer = setTimeout(force, graceMs);
  await exited;
  clearTimeout(timer);
}

function receiver<Result>(
  events: WorkerEvents<Result>,
  log: Logger,
): (message: WorkerReply<Result> | LogEntry) => void {
  return (message) => ('id' in message ? events.reply(message) : writeEntry(log, message));
}
