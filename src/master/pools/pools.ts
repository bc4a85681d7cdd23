import { Gate } from './gate.js';
import { ANY_COMMAND, type PoolSpec } from './layout.js';

/** Most of a request's time is spent waiting for the disk or a thread, so each worker carries many. */
const REQUESTS_PER_WORKER = 64;

export interface QueueLimits {
  readonly requests: number;
  readonly bytes: number;
}

/** A share of the master for some commands: a bounded queue, and a bounded amount of work in progress. */
export class Pool {
  /** Private-key operations run outside the thread that owns the sockets, one for each worker at most. */
  readonly rsa: Gate;
  /** Told how long each request took, with its wait. */
  onAnswered: ((seconds: number) => void) | undefined;
  readonly #requests: Gate;
  #bytes = 0;

  constructor(
    readonly spec: PoolSpec,
    private readonly limits: QueueLimits,
  ) {
    this.rsa = new Gate(spec.workers);
    this.#requests = new Gate(spec.workers * REQUESTS_PER_WORKER);
  }

  get running(): number {
    return this.#requests.running;
  }

  get waiting(): number {
    return this.#requests.waiting;
  }

  /** Whether a new request would have to wait. */
  get busy(): boolean {
    return !this.#requests.open;
  }

  hasRoom(bytes: number): boolean {
    if (this.#bytes > 0 && this.#bytes + bytes > this.limits.bytes) return false;
    return !this.busy || this.waiting < this.limits.requests;
  }

  /** Runs a request for which there is room, when its turn comes. */
  async run<T>(bytes: number, task: () => T | Promise<T>): Promise<T> {
    const began = performance.now();
    this.#bytes += bytes;
    try {
      return await this.#requests.run(task);
    } finally {
      this.#bytes -= bytes;
      this.onAnswered?.((performance.now() - began) / 1000);
    }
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
