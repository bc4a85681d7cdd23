import { type ChildProcess, spawn } from 'node:child_process';
import type { Opts } from '../../config/opts.js';
import { bundlePath } from '../../core/bundle.js';
import { CommandError } from '../../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../../core/lifecycle.js';
import { type LogEntry, type Logger, writeEntry } from '../../core/logger.js';
import { killGroup } from '../../core/process.js';
import type { Dict, Value } from '../../value/value.js';
import { fromWire, toWire, type Wire } from './python/wire.js';

export interface Task {
  readonly name: 'grains' | 'pillar';
  readonly opts: Wire;
  readonly input: Wire;
}

export type FromApart = LogEntry | { readonly result: Wire } | { readonly failure: string };

/**
 * A process for the tree's code that a daemon needs outside any job: grain modules, and pillar from local roots.
 * It does one task at a time. If a task fails in any way, the next one gets a new process.
 */
export class Apart {
  #child: ChildProcess | undefined;

  constructor(
    private readonly opts: Opts,
    private readonly log: Logger,
  ) {}

  /** `seconds` of 0 is no limit. */
  async run(name: Task['name'], input: Dict, seconds: number, signal?: AbortSignal): Promise<Value> {
    this.#child ??= spawn(process.execPath, [bundlePath('apart')], {
      detached: true,
      stdio: ['ignore', 'ignore', 'inherit', 'ipc'],
    });
    const child = this.#child;
    let timer: NodeJS.Timeout | undefined;
    let release: (() => void) | undefined;
    try {
      return await new Promise<Value>((resolve, reject) => {
        const fail = (cause: string): void => reject(new CommandError(cause));
        if (seconds > 0) {
          timer = setTimeout(fail, Math.min(seconds * 1000, LONGEST_TIMER_MS), `it took over ${seconds} seconds`);
        }
        release = onAbort(signal, () => reject(signal?.reason));
        child.removeAllListeners('error').on('error', (error) => fail(error.message));
        child.on('exit', (status, killer) => fail(`its process ended with ${killer ?? `status ${status}`}`));
        child.on('message', (message: FromApart) => {
          if ('level' in message) writeEntry(this.log, message);
          else if ('failure' in message) fail(message.failure);
          else resolve(fromWire(message.result));
        });
        child.send({ name, opts: toWire(this.opts.toValue()), input: toWire(input) } satisfies Task);
      });
    } catch (error) {
      killGroup(child.pid);
      this.#child = undefined;
      throw error;
    } finally {
      clearTimeout(timer);
      release?.();
      child.removeAllListeners('message').removeAllListeners('exit');
    }
  }

  close(): void {
    if (this.#child?.connected) this.#child.disconnect();
    this.#child?.unref();
  }
}
