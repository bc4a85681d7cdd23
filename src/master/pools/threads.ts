import { availableParallelism } from 'node:os';
import { SaltError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { startThread, type Worker, WorkerLost } from '../../core/worker.js';
import { WorkerPool } from '../../core/worker-pool.js';

interface ThreadSettings {
  readonly script: string;
  /** Each thread gets what this gives when it starts. */
  readonly setup: () => unknown;
  readonly most: number;
  /** This is the machine's number unless it is given. */
  readonly cores?: number;
  readonly taskTimeoutMs: number;
  readonly idleMs: number;
  readonly log: Logger;
}

export class ThreadOverran extends WorkerLost {
  override name = 'ThreadOverran';
}

const REVIEW_MS = 100;
const REVIEWS_BEFORE_GROWING = 6;
/** A thread's first task includes its start, which on a busy machine is slow without the task being so. */
const REVIEWS_TO_START = 15;
/** A thread that finishes fewer tasks than this between two decisions to grow has slow ones. */
const QUICK_TASKS = 10;

/** Threads that take one task at a time. There is one at first, and more only while that helps a backlog. */
export class Threads<Task, Result> {
  readonly #pool: WorkerPool<Task, Result>;
  /** The newest thread, with the reviews that its first task may still take before they count. */
  #starting: { readonly thread: Worker<Task, Result>; reviews: number } | undefined;
  #backlog: { readonly timer: NodeJS.Timeout; reviews: number; finished: number; waitedMs: number } | undefined;

  constructor(private readonly settings: ThreadSettings) {
    const start = (): Worker<Task, Result> => {
      this.#starting = {
        thread: startThread(settings.script, settings.setup(), settings.log),
        reviews: REVIEWS_TO_START,
      };
      return this.#starting.thread;
    };
    this.#pool = new WorkerPool({ start, most: 1, whenFull: 'wait', idleMs: settings.idleMs });
  }

  get size(): number {
    return this.#pool.size;
  }

  /** The caller bounds how many tasks wait. A thread that crashes or overruns fails its task with a WorkerLost. */
  run(task: Task): Promise<Result> {
    const seconds = this.settings.taskTimeoutMs / 1000;
    const timeout = { seconds, overran: () => new ThreadOverran(`it took longer than ${seconds} s`) };
    const result = this.#pool.use(async (thread) => {
      if (this.#pool.waiting === 0) this.#endBacklog();
      const idleBefore = thread.idleMs;
      const answer = await thread.ask(task, { timeout });
      if (this.#starting?.thread === thread) this.#starting = undefined;
      if (this.#backlog) {
        this.#backlog.finished++;
        this.#backlog.waitedMs += thread.idleMs - idleBefore;
      }
      return answer;
    });
    this.#watchBacklog();
    return result;
  }

  /** Has later tasks run in new threads. */
  renew(): void {
    this.#starting = undefined;
    this.#pool.renew();
  }

  close(): Promise<void> {
    this.#endBacklog();
    return this.#pool.close(new SaltError('the master is stopping'));
  }

  #watchBacklog(): void {
    if (this.#pool.waiting === 0) return;
    this.#backlog ??= { timer: setInterval(() => this.#review(), REVIEW_MS), reviews: 0, finished: 0, waitedMs: 0 };
  }

  /**
   * Another thread helps a lasting backlog when a task may be stuck, when slow tasks mostly wait, or when a core is
   * spare. Otherwise it would only cost memory. Slow tasks leave this thread so little to do that its core is spare too.
   * Counting reviews instead of time keeps a pause of this thread from looking like a slow task.
   */
  #review(): void {
    const backlog = this.#backlog;
    if (this.#starting && this.#starting.reviews-- > 0) return;
    if (!backlog || ++backlog.reviews < REVIEWS_BEFORE_GROWING) return;
    const slow = backlog.finished < this.size * QUICK_TASKS;
    const stuck = backlog.finished === 0;
    const waiting = slow && backlog.waitedMs > (this.size * REVIEWS_BEFORE_GROWING * REVIEW_MS) / 4;
    const spareCore = this.size < (this.settings.cores ?? availableParallelism()) - (slow ? 0 : 1);
    this.#endBacklog();
    if (this.size < this.settings.most && (stuck || waiting || spareCore)) this.#pool.grow();
    this.#watchBacklog();
  }

  #endBacklog(): void {
    clearInterval(this.#backlog?.timer);
    this.#backlog = undefined;
  }
}

/** Returns a buffer of exactly these bytes. Posting a view would copy all the memory behind it to the other thread. */
export function standalone(bytes: Uint8Array): Uint8Array {
  return new Uint8Array(bytes);
}
