import { LONGEST_TIMER_MS, onAbort } from './lifecycle.js';
import type { Worker } from './worker.js';

interface PoolSettings<Task, Result> {
  readonly start: () => Worker<Task, Result>;
  /** The pool starts no more workers than this, except through `grow`. */
  readonly most: number;
  /** When all workers are in use, the next user either waits for one or shares the least busy. */
  readonly whenFull: 'wait' | 'share';
  readonly idleMs: number;
  /** A worker that would be idle beside this many others is stopped at once. */
  readonly mostIdle?: number;
}

interface Usage {
  users: number;
  idleTimer?: NodeJS.Timeout;
}

interface Waiter<Task, Result> {
  resolve(worker: Worker<Task, Result>): void;
  reject(reason: unknown): void;
}

/** Starts workers on demand, lends them out in order, replaces those that end, and stops those that stay idle. */
export class WorkerPool<Task, Result> {
  readonly #workers = new Map<Worker<Task, Result>, Usage>();
  readonly #retired = new Map<Worker<Task, Result>, Usage>();
  readonly #waiters = new Set<Waiter<Task, Result>>();
  readonly #closed = new AbortController();

  constructor(private readonly settings: PoolSettings<Task, Result>) {}

  get size(): number {
    return this.#workers.size;
  }

  get retired(): number {
    return this.#retired.size;
  }

  get waiting(): number {
    return this.#waiters.size;
  }

  /** Lends a worker to `work`. The signal ends only the wait for one. */
  async use<T>(work: (worker: Worker<Task, Result>) => Promise<T>, signal?: AbortSignal): Promise<T> {
    this.#closed.signal.throwIfAborted();
    let release: (() => void) | undefined;
    const worker = await new Promise<Worker<Task, Result>>((resolve, reject) => {
      const waiter = { resolve, reject };
      this.#waiters.add(waiter);
      release = onAbort(signal, () => this.#waiters.delete(waiter) && reject(signal?.reason));
      this.#serveWaiters();
    }).finally(() => release?.());
    try {
      return await work(worker);
    } finally {
      this.#takeBack(worker);
    }
  }

  /** Starts one more worker for the users that wait, whatever the limit is. */
  grow(): void {
    this.#serveWaiters(this.size + 1);
  }

  /** Takes a worker that is lent out of the count, and lends it no more. It is stopped when its users are done. */
  retire(worker: Worker<Task, Result>): void {
    const usage = this.#workers.get(worker);
    if (usage) this.#retired.set(worker, usage);
    this.#workers.delete(worker);
    this.#serveWaiters();
  }

  /** Has later users served by new workers. Those in use finish their tasks. */
  renew(): void {
    for (const [worker, { users }] of [...this.#workers]) {
      if (users > 0) this.retire(worker);
      else void worker.stop();
    }
  }

  /** Stops every worker. The users that wait, and the tasks in progress, fail with the reason. */
  async close(reason: Error): Promise<void> {
    this.#closed.abort(reason);
    for (const { reject } of this.#waiters) reject(reason);
    this.#waiters.clear();
    await Promise.all([...this.#workers.keys(), ...this.#retired.keys()].map((worker) => worker.stop(reason)));
  }

  #serveWaiters(most = this.settings.most): void {
    for (const waiter of this.#waiters) {
      try {
        const chosen = this.#choose(most);
        if (!chosen) return;
        const [worker, usage] = chosen;
        clearTimeout(usage.idleTimer);
        usage.users++;
        waiter.resolve(worker);
      } catch (error) {
        waiter.reject(error);
      }
      this.#waiters.delete(waiter);
    }
  }

  /** Of equally busy workers the oldest is chosen, so that the others run out their idle time. */
  #choose(most: number): [Worker<Task, Result>, Usage] | undefined {
    const [leastBusy] = [...this.#workers].sort(([, a], [, b]) => a.users - b.users);
    if (leastBusy?.[1].users === 0) return leastBusy;
    if (this.size > 0 && this.size >= most) return this.settings.whenFull === 'share' ? leastBusy : undefined;
    const [worker, usage]: [Worker<Task, Result>, Usage] = [this.settings.start(), { users: 0 }];
    this.#workers.set(worker, usage);
    onAbort(worker.ended, () => {
      clearTimeout(usage.idleTimer);
      this.#workers.delete(worker);
      this.#serveWaiters();
    });
    return [worker, usage];
  }

  #takeBack(worker: Worker<Task, Result>): void {
    const usage = this.#workers.get(worker) ?? this.#retired.get(worker);
    if (!usage || --usage.users > 0) return;
    if (this.#retired.delete(worker)) return void worker.stop();
    this.#serveWaiters();
    if (usage.users > 0) return;
    const { idleMs, mostIdle = Number.POSITIVE_INFINITY } = this.settings;
    if ([...this.#workers.values()].filter(({ users }) => users === 0).length > mostIdle) void worker.stop();
    else usage.idleTimer = setTimeout(() => worker.stop(), Math.min(idleMs, LONGEST_TIMER_MS));
  }
}
