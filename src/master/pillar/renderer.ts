import type { LiveConfig } from '../../config/live.js';
import { bundlePath } from '../../core/bundle.js';
import type { Logger } from '../../core/logger.js';
import { WorkerLost } from '../../core/worker.js';
import { pack } from '../../protocol/codec.js';
import { namedPlugins } from '../../tree/config-plugins.js';
import { dict, type Value } from '../../value/value.js';
import { standalone, ThreadOverran, Threads } from '../pools/threads.js';
import { type PillarTask, RENDER_FAILED, TOPS_FAILED, type TopsTask } from './task.js';

const IDLE_MS = 30_000;
/** A thread's Python ends with it, and takes much longer to start. */
const IDLE_WITH_PLUGINS_MS = 3_600_000;

/** Renders pillar in threads of its own, where no template can hold up the sockets. */
export class PillarRenderer {
  readonly #threads: Threads<PillarTask | TopsTask, Uint8Array>;

  constructor(
    config: LiveConfig,
    private readonly log: Logger,
    workers: number,
  ) {
    const { opts } = config;
    this.#threads = new Threads({
      script: bundlePath('pillar-worker'),
      setup: () => standalone(pack(config.opts.toValue())),
      most: workers,
      taskTimeoutMs: opts.get('pillar_render_timeout') * 1000,
      idleMs: namedPlugins(opts).some(({ table, name }) => !table.builtinNames.includes(name))
        ? IDLE_WITH_PLUGINS_MS
        : IDLE_MS,
      log,
    });
    config.onChange(() => this.#threads.renew());
  }

  get threads(): number {
    return this.#threads.size;
  }

  /** Returns the packed pillar. A render that crashes or overruns gives one with `_errors`, which stops a state run. */
  render(task: PillarTask): Promise<Uint8Array> {
    return this.#run(task, `The pillar of ${task.id} was not rendered`, dict({ _errors: [RENDER_FAILED] }));
  }

  /** Returns, packed, what `master_tops` assign, or the sentence that says that they failed. */
  tops(task: TopsTask): Promise<Uint8Array> {
    return this.#run(task, `The states of ${task.id} are not known`, TOPS_FAILED);
  }

  close(): Promise<void> {
    return this.#threads.close();
  }

  async #run(task: PillarTask | TopsTask, failure: string, answer: Value): Promise<Uint8Array> {
    try {
      return await this.#threads.run(task);
    } catch (error) {
      if (!(error instanceof WorkerLost)) throw error;
      const hint = error instanceof ThreadOverran ? " ('pillar_render_timeout')" : '';
      this.log.child({ minion: task.id }).error(`${failure}, because ${error.message}${hint}.`);
      return pack(answer);
    }
  }
}
