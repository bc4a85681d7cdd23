import type { PluginHost, Supervisor } from '../../tree/extensions/supervised/supervisor.js';
import type { Dict } from '../../value/value.js';
import { pluginReturner } from './plugin.js';
import { ReturnerQueue, WRITE_SECONDS, type Write } from './queue.js';
import type { Returner } from './returner.js';
import { builtinReturner } from './table.js';

/** A returner that one job named must not keep its process for good. */
const IDLE_MS = 600_000;

/** One returner of a daemon: its queue and, unless it is built in, its process. */
export class Outlet {
  readonly #queue: ReturnerQueue;
  #supervisor: Supervisor | undefined;
  #returner: Returner | undefined;
  #idle: NodeJS.Timeout | undefined;

  constructor(
    private readonly name: string,
    private readonly host: PluginHost,
  ) {
    this.#queue = new ReturnerQueue(name, host.log, (signal) => this.#prepare(signal));
  }

  /** Neighbours that were added through the same function are written together. */
  feed(
    write: (returner: Returner, items: readonly Dict[], signal: AbortSignal) => Promise<void>,
  ): (item: Dict) => void {
    const inTurn: Write = async (items, signal) => this.#returner && write(this.#returner, items, signal);
    return (item) => this.#queue.add(item, inTurn);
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
      if (!(await this.#supervisor.open(signal))) continue;
      this.#returner = pluginReturner(this.#supervisor.plugin(WRITE_SECONDS));
      this.#idle = setTimeout(() => void this.#supervisor?.stop(), IDLE_MS).unref();
      return;
    }
  }
}
