import { ANY_COMMAND, type PoolSpec } from './layout.js';
import { Semaphore } from './semaphore.js';

/** Most of a request's time is spent waiting for the disk or a thread, so each worker carries many. */
const REQUESTS_PER_WORKER = 64;

export interface QueueLimits {
  readonly requests: number;
  readonly bytes: number;
}

/** Requests that wait or are in progress. */
interface Usage {
  requests: number;
  bytes: number;
}

/** A share of the master for some commands: a bounded queue, and a bounded amount of work in progress. */
export class Pool {
  /** Private-key operations run outside the thread that owns the sockets, one for each worker at most. */
  readonly rsa: Semaphore;
  /** The pool calls this with how long each request took, including its wait. */
  onAnswered: ((seconds: number) => void) | undefined;
  readonly #requests: Semaphore;
  readonly #total: Usage = { requests: 0, bytes: 0 };
  readonly #senders = new Map<string, Usage>();

  constructor(
    readonly spec: PoolSpec,
    private readonly limits: QueueLimits,
  ) {
    this.rsa = new Semaphore(spec.workers);
    this.#requests = new Semaphore(spec.workers * REQUESTS_PER_WORKER);
  }

  get running(): number {
    return this.#requests.running;
  }

  get waiting(): number {
    return this.#requests.waiting;
  }

  /** Returns whether a new request would have to wait. */
  get busy(): boolean {
    return !this.#requests.open;
  }

  /** One minion may fill only half of the queue, so that there is room for the others. A sign-in has no `sender`. */
  hasRoom(bytes: number, sender?: string): boolean {
    const own = sender === undefined ? undefined : this.#senders.get(sender);
    return this.#fits(this.#total, bytes, 1) && (own === undefined || this.#fits(own, bytes, 0.5));
  }

  /** Runs a request for which there is room, when its turn comes. */
  async run<T>(bytes: number, task: () => T | Promise<T>, sender?: string): Promise<T> {
    const began = performance.now();
    this.#account(sender, 1, bytes);
    try {
      return await this.#requests.run(task);
    } finally {
      this.#account(sender, -1, -bytes);
      this.onAnswered?.((performance.now() - began) / 1000);
    }
  }

  #fits(held: Usage, bytes: number, share: number): boolean {
    if (held.bytes > 0 && held.bytes + bytes > this.limits.bytes * share) return false;
    return held.requests < this.spec.workers * REQUESTS_PER_WORKER + this.limits.requests * share;
  }

  #account(sender: string | undefined, requests: number, bytes: number): void {
    this.#total.requests += requests;
    this.#total.bytes += bytes;
    if (sender === undefined) return;
    const own = this.#senders.get(sender) ?? { requests: 0, bytes: 0 };
    own.requests += requests;
    own.bytes += bytes;
    if (own.requests > 0) this.#senders.set(sender, own);
    else this.#senders.delete(sender);
  }
}

export class Pools {
  readonly all: readonly Pool[];
  readonly #byCommand: ReadonlyMap<string, Pool>;

  constructor(layout: readonly PoolSpec[], limits: QueueLimits) {
    this.all = layout.map((spec) => new Pool(spec, limits));
    this.#byCommand = new Map(this.all.flatMap((pool) => pool.spec.commands.map((command) => [command, pool])));
  }

  for(command: string): Pool {
    const pool = this.#byCommand.get(command) ?? this.#byCommand.get(ANY_COMMAND);
    if (!pool) throw new Error('the layout has no catch-all pool');
    return pool;
  }
}
