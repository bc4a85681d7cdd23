import { setTimeout as sleep } from 'node:timers/promises';
import type { PluginHost, Supervisor } from '../../tree/extensions/supervised/supervisor.js';
import type { Dict } from '../../value/value.js';
import { pluginReturner } from './plugin.js';
import { ReturnerQueue, WRITE_SECONDS, type Write } from './queue.js';
import type { Returner } from './returner.js';
import { builtinReturner, RETURNER_NAMES } from './table.js';

/** A returner that one job named must not keep its process for good, nor be started again and again. */
const IDLE_MS = 600_000;
const LOOK_MS = 1000;
/** Many plugins make a request for each event. A batch that ran out of time would be written again. */
const PLUGIN_BATCH = 100;

/** One returner of a daemon: its queue and, unless it is built in, its process. */
export class Outlet {
  readonly #queue: ReturnerQueue;
  #supervisor: Supervisor | undefined;
  #returner: Returner | undefined;
  #idle: NodeJS.Timeout | undefined;
  #lastFed = 0;

  constructor(
    private readonly name: string,
    private readonly host: PluginHost,
  ) {
    const mostAtOnce = (): number =>
      RETURNER_NAMES.includes(name) && !this.#supervisor ? Number.POSITIVE_INFINITY : PLUGIN_BATCH;
    this.#queue = new ReturnerQueue(name, host.log, (signal) => this.#prepare(signal), mostAtOnce);
  }

  /** Neighbours that were added through the same function are written together. */
  feed(
    write: (returner: Returner, items: readonly Dict[], signal: AbortSignal) => Promise<void>,
  ): (item: Dict) => void {
    const inTurn: Write = async (items, signal) => this.#returner && write(this.#returner, items, signal);
    return (item) => {
      this.#lastFed = performance.now();
      this.#queue.add(item, inTurn);
    };
  }

  async close(): Promise<void> {
    await this.#queue.close();
    clearTimeout(this.#idle);
    await this.#supervisor?.stop();
  }

  /** Entries wait while a plugin does not load. A sync may add or remove the tree's own at any time. */
  async #prepare(signal: AbortSignal): Promise<void> {
    const { name, host } = this;
    clearTimeout(this.#idle);
    for (;;) {
      this.#returner = await builtinReturner(name, host);
      if (this.#returner) return this.#supervisor?.stop();
      const { Supervisor } = await import('../../tree/extensions/supervised/supervisor.js');
      this.#supervisor ??= new Supervisor('returners', name, name, host);
      if (!(await this.#supervisor.open(signal))) {
        await this.#untilFed(signal);
        continue;
      }
      this.#returner = pluginReturner(this.#supervisor.plugin(WRITE_SECONDS));
      this.#idle = setTimeout(() => void this.#supervisor?.stop(), IDLE_MS).unref();
      return;
    }
  }

  async #untilFed(signal: AbortSignal): Promise<void> {
    while (performance.now() - this.#lastFed > IDLE_MS) await sleep(LOOK_MS, undefined, { signal });
  }
}
