import type { Opts } from '../../config/opts.js';
import { CommandError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { startProcess, type Worker } from '../../core/worker.js';
import type { Dict, Value } from '../../value/value.js';
import { fromWire, toWire, type Wire } from './python/wire.js';

export interface ModuleTask {
  readonly name: 'grains' | 'pillar' | 'sdb' | 'output';
  readonly input: Wire;
}

/**
 * A process for the tree's own modules outside any job: for grains, pillar from local roots, an `sdb://` reference in
 * a config, and a command's outputter. It does one task at a time.
 * If a task fails in any way, the next one gets a new process.
 */
export class ModuleProcess {
  #worker: Worker<ModuleTask, Wire> | undefined;

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
  ) {}

  /** A limit of 0 seconds is no limit. */
  async run(name: ModuleTask['name'], input: Dict, seconds: number, signal?: AbortSignal): Promise<Value> {
    const { opts, log } = this;
    if (!this.#worker || this.#worker.ended.aborted) {
      this.#worker = startProcess('module-process', {
        setup: toWire(opts.toValue()),
        log,
        label: opts.get('cachedir'),
      });
    }
    const timeout = { seconds, overran: () => new CommandError(`it took over ${seconds} seconds`) };
    try {
      return fromWire(await this.#worker.ask({ name, input: toWire(input) }, { timeout, signal }));
    } catch (error) {
      this.#worker.kill(error);
      throw error;
    }
  }

  close(): void {
    void this.#worker?.stop();
  }
}
