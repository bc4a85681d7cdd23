import { availableParallelism } from 'node:os';
import { Worker } from 'node:worker_threads';
import { errorCode, messageOf, SaltError } from '../../core/errors.js';
import { type LogEntry, type Logger, writeEntry } from '../../core/logger.js';

/** What a thread posts: lines for the log, and one result for each task. */
export type ThreadMessage<Result> = { readonly result: Result } | LogEntry;

/** What a thread receives: a task, or null when it is about to be ended and should kill what it started. */
export type ThreadOrder<Task> = Task | null;

export interface ThreadSettings {
  readonly script: string;
  readonly workerData: unknown;
  readonly most: number;
  readonly taskTimeoutMs: number;
  readonly idleMs: number;
  readonly log: Logger;
}

/** The thread crashed or overran, and so gave no result. */
export class ThreadError extends SaltError {
  override name = 'ThreadError';

  constructor(
    message: string,
    readonly overran = false,
  ) {
    super(message);
  }
}

const REVIEW_MS = 100;
const REVIEWS_BEFORE_GROWING = 6;
/** A thread's first task includes its start, which on a busy machine is slow without the task being so. */
const REVIEWS_TO_START = 15;
/** A thread that finishes fewer tasks than this in that time has slow ones. */
const QUICK_TASKS = 10;
const CLEAN_UP_MS = 200;
const HEAP_LIMITS = Object.freeze({ maxOldGenerationSizeMb: 1024, maxYoungGenerationSizeMb: 12 });

interface Job<Task, Result> {
  readonly task: Task;
  readonly resolve: (result: Result) => void;
  readonly reject: (error: Error) => void;
}

interface Thread<Task, Result> {
  readonly worker: Worker;
  job?: Job<Task, Result> | undefined;
  /** Reviews that it may still take over its first task before they count. */
  starting: number;
  /** The task's deadline while it has one, and otherwise the end of its idle time. */
  timer?: NodeJS.Timeout;
}

/** Threads that take one task at a time. They start on demand, end when idle, and are replaced when they fail. */
export class Threads<Task, Result> {
  readonly #threads = new Set<Thread<Task, Result>>();
  /** Bounded by the pool whose requests these are. */
  readonly #queue: Job<Task, Result>[] = [];
  /** Present while tasks wait. */
  #backlog: { readonly timer: NodeJS.Timeout; reviews: number; finished: number } | undefined;
  #closed = false;

  constructor(private readonly settings: ThreadSettings) {}

  get size(): number {
    return this.#threads.size;
  }

  run(task: Task): Promise<Result> {
    return new Promise((resolve, reject) => {
      if (this.#closed) return reject(stopping());
      this.#queue.push({ task, resolve, reject });
      this.#dispatch();
    });
  }

  async close(): Promise<void> {
    this.#closed = true;
    this.#endBacklog();
    for (const job of this.#queue.splice(0)) job.reject(stopping());
    await Promise.all([...this.#threads].map((thread) => this.#end(thread, stopping())));
  }

  #dispatch(): void {
    for (let job = this.#queue[0]; job; job = this.#queue[0]) {
      const thread = this.size === 0 ? this.#start() : this.#idleThread();
      if (!thread) break;
      this.#queue.shift();
      this.#assign(thread, job);
    }
    if (this.#queue.length > 0 && !this.#backlog) {
      this.#backlog = { timer: setInterval(() => this.#review(), REVIEW_MS), reviews: 0, finished: 0 };
    } else if (this.#queue.length === 0) this.#endBacklog();
  }

  /**
   * Another thread helps a lasting backlog when tasks are slow, as one may be stuck or waiting, or when a core is
   * spare. Counting reviews instead of time keeps a pause of this thread from looking like a slow task.
   */
  #review(): void {
    const backlog = this.#backlog;
    const starter = [...this.#threads].find((thread) => thread.starting > 0);
    if (starter) return void starter.starting--;
    if (!backlog || ++backlog.reviews < REVIEWS_BEFORE_GROWING) return;
    const slow = backlog.finished < this.size * QUICK_TASKS;
    this.#endBacklog();
    if (this.size < this.settings.most && (slow || this.size < availableParallelism() - 1)) this.#start();
    this.#dispatch();
  }

  #endBacklog(): void {
    clearInterval(this.#backlog?.timer);
    this.#backlog = undefined;
  }

  /** The oldest, so that the others run out their idle time. */
  #idleThread(): Thread<Task, Result> | undefined {
    for (const thread of this.#threads) if (!thread.job) return thread;
    return undefined;
  }

  #start(): Thread<Task, Result> {
    const { script, workerData, log } = this.settings;
    // Node's tracking misses a descriptor that a stream closes, and at the end closes whatever has that number by then.
    const worker = new Worker(script, { workerData, resourceLimits: HEAP_LIMITS, trackUnmanagedFds: false });
    const thread: Thread<Task, Result> = { worker, starting: REVIEWS_TO_START };
    worker.on('message', (message: ThreadMessage<Result>) => {
      if ('result' in message) this.#finish(thread, message.result);
      else writeEntry(log, message);
    });
    worker.on('error', (error) => this.#end(thread, crashed(error)));
    worker.on('exit', (status) => this.#end(thread, new ThreadError(`its worker exited with status ${status}`)));
    this.#threads.add(thread);
    return thread;
  }

  #assign(thread: Thread<Task, Result>, job: Job<Task, Result>): void {
    const { taskTimeoutMs } = this.settings;
    thread.job = job;
    clearTimeout(thread.timer);
    thread.timer = setTimeout(
      () => this.#end(thread, new ThreadError(`it took longer than ${taskTimeoutMs / 1000} s`, true)),
      taskTimeoutMs,
    );
    thread.worker.postMessage(job.task);
  }

  #finish(thread: Thread<Task, Result>, result: Result): void {
    if (!this.#threads.has(thread)) return;
    thread.job?.resolve(result);
    if (this.#backlog) this.#backlog.finished++;
    thread.job = undefined;
    thread.starting = 0;
    clearTimeout(thread.timer);
    thread.timer = setTimeout(() => this.#end(thread, stopping()), this.settings.idleMs);
    this.#dispatch();
  }

  async #end(thread: Thread<Task, Result>, reason: Error): Promise<void> {
    if (!this.#threads.delete(thread)) return;
    clearTimeout(thread.timer);
    thread.job?.reject(reason);
    this.#dispatch();
    if (thread.job) {
      thread.worker.postMessage(null);
      await new Promise((resolve) => setTimeout(resolve, CLEAN_UP_MS));
    }
    await thread.worker.terminate();
  }
}

function stopping(): SaltError {
  return new SaltError('the master is stopping');
}

function crashed(error: unknown): ThreadError {
  const outOfMemory = errorCode(error) === 'ERR_WORKER_OUT_OF_MEMORY';
  return new ThreadError(outOfMemory ? 'it ran out of memory' : `its worker crashed: ${messageOf(error)}`);
}

/** A buffer of exactly these bytes. Posting a view would copy all the memory behind it to the other thread. */
export function standalone(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(bytes);
}
