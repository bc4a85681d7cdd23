import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../../config/opts.js';
import { Backoff } from '../../../core/backoff.js';
import { messageOf } from '../../../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../../../core/lifecycle.js';
import type { Logger } from '../../../core/logger.js';
import { killGroup } from '../../../core/process.js';
import { startProcess, type Worker, WorkerLost } from '../../../core/worker.js';
import { Dict, type Value } from '../../../value/value.js';
import { foldersOf } from '../contract/files.js';
import { fromWire, toWire, type Wire } from '../python/wire.js';
import { lackOf, type OpenedPlugin, type SupervisedKind } from './opened.js';

const FIRST_PAUSE_MS = 1000;
/** A process that lasted this long starts the pauses over. */
const LONGEST_PAUSE_MS = 60_000;
const LOOK_MS = 1000;
const ANSWER_SECONDS = 120;
const CODE_FILE = /\.(?:py|[cm]?js|so)$/;

export interface PluginSetup {
  readonly opts: Wire;
  readonly kind: SupervisedKind;
  readonly module: string;
}

export type PluginRequest =
  /** `watch` is answered only when the plugin's Python has ended, and `ping` at once. */
  | { readonly op: 'open' | 'watch' | 'ping' }
  | { readonly op: 'call'; readonly member: string; readonly args: Wire[]; readonly kwargs: Wire };

export type PluginTask = PluginRequest & { readonly news: unknown };

/** `groups` are the process groups of the plugin's Python, and `lost` says how that ended. */
export type PluginReply =
  | { readonly value: Wire }
  | { readonly functions: [string, string[]][]; readonly groups: number[] }
  | { readonly lost: string };

export interface PluginHost {
  readonly opts: Opts;
  readonly log: Logger;
  /** What a minion's plugin must know of its grains, pillar and master. It goes with each request to that process. */
  newsFor?(process: object): unknown;
}

interface Running {
  readonly worker: Worker<PluginTask, PluginReply>;
  readonly since: number;
  functions?: OpenedPlugin['functions'];
  groups?: readonly number[];
}

/**
 * Keeps one of a daemon's returners, beacons or engines in a process of its own. One that crashes or hangs is started
 * again after a growing pause, and one whose code has changed at once. Its owner makes one request at a time.
 */
export class Supervisor {
  readonly #backoff = new Backoff(FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
  readonly #title: string;
  #running: Running | undefined;
  #stopped: Promise<void> | undefined;
  #code: string | undefined;
  #due = 0;
  #lack: string | undefined;

  constructor(
    private readonly kind: SupervisedKind,
    name: string,
    private readonly module: string,
    private readonly host: PluginHost,
  ) {
    this.#title = `The ${kind.slice(0, -1)} '${name}'`;
  }

  /** False once the process has ended, or the files from which it was loaded have changed. */
  get isCurrent(): boolean {
    return this.#running !== undefined && this.#code === codeStamp(this.host.opts, this.kind);
  }

  /** Makes sure that the plugin is loaded. If it is not, the log says why and the owner asks again. */
  async open(signal: AbortSignal): Promise<boolean> {
    signal.throwIfAborted();
    if (this.isCurrent) return true;
    if (this.#running) this.host.log.info(`${this.#title} is started again, as the tree's modules have changed.`);
    await this.stop();
    signal.throwIfAborted();
    const code = codeStamp(this.host.opts, this.kind);
    if (code !== this.#code) {
      [this.#code, this.#due] = [code, 0];
      this.#backoff.reset();
    }
    const pauseMs = this.#due - performance.now();
    if (pauseMs <= 0) return (await this.#exists(signal)) && this.#start(signal);
    await sleep(Math.min(pauseMs, LOOK_MS), undefined, { signal });
    return false;
  }

  /** A call throws a WorkerLost, which has been logged, if the process ends. 0 seconds is no limit on a call. */
  plugin(seconds: number): OpenedPlugin {
    const running = this.#running;
    return {
      functions: running?.functions ?? new Map(),
      call: async (member, args, kwargs = new Dict()): Promise<Value> => {
        const request = { op: 'call', member, args: args.map(toWire), kwargs: toWire(kwargs) } as const;
        const reply = await this.#ask(running, request, seconds);
        return 'value' in reply ? fromWire(reply.value) : null;
      },
    };
  }

  /** Passes on the daemon's news, and ends a process that does not answer. */
  async ping(): Promise<void> {
    await this.#ask(this.#running, { op: 'ping' }, ANSWER_SECONDS).catch(() => {});
  }

  /** Ends the process, and delays the next. */
  fail(cause: string): void {
    if (!this.#running) return;
    if (performance.now() - this.#running.since > LONGEST_PAUSE_MS) this.#backoff.reset();
    const seconds = Math.ceil(this.#pause() / 1000);
    const event = this.#running.functions ? 'has stopped' : 'did not load';
    this.host.log.error(`${this.#title} ${event}, and may start again in ${seconds} s: ${cause}`);
    void this.stop(cause);
  }

  /** The process is asked to go, and ends its Python. If it has been killed instead, what it leaves is ended here. */
  async stop(cause = 'it was stopped'): Promise<void> {
    const running = this.#running;
    this.#running = undefined;
    if (running) {
      const { worker, groups = [] } = running;
      this.#stopped = worker.stop(new WorkerLost(cause)).then(() => {
        for (const group of [worker.pid, ...groups]) killGroup(group);
      });
    }
    await this.#stopped;
  }

  #pause(): number {
    const pauseMs = this.#backoff.next();
    this.#due = performance.now() + pauseMs;
    return pauseMs;
  }

  /** A minion's plugin may come with a later sync, and costs no process until then. */
  async #exists(signal: AbortSignal): Promise<boolean> {
    const lack = await lackOf(this.kind, this.module, { ...this.host, signal });
    if (lack && lack !== this.#lack) this.host.log.error(`${this.#title} does not run yet. ${lack}`);
    if (lack) this.#pause();
    this.#lack = lack;
    signal.throwIfAborted();
    return !lack;
  }

  async #start(signal: AbortSignal): Promise<boolean> {
    const { kind, module } = this;
    const { opts, log } = this.host;
    const setup: PluginSetup = { opts: toWire(opts.toValue({ withSecrets: opts.role === 'master' })), kind, module };
    const label = join(opts.get('extension_modules'), kind, module);
    const running: Running = {
      worker: startProcess('plugin-process', { setup, log, label, cwd: '/' }),
      since: performance.now(),
    };
    this.#running = running;
    const release = onAbort(signal, () => void this.stop());
    try {
      const reply = await this.#ask(running, { op: 'open' }, ANSWER_SECONDS);
      if ('functions' in reply) [running.functions, running.groups] = [new Map(reply.functions), reply.groups];
      this.#ask(running, { op: 'watch' }).catch(() => {});
      return true;
    } catch (error) {
      this.fail(messageOf(error));
      return false;
    } finally {
      release();
    }
  }

  async #ask(running: Running | undefined, request: PluginRequest, seconds = 0): Promise<PluginReply> {
    if (!running) throw new WorkerLost('it has stopped');
    const { worker } = running;
    const lose = (cause: unknown): void => {
      if (this.#running === running) this.fail(messageOf(cause));
    };
    const limitMs = Math.min(seconds * 1000, LONGEST_TIMER_MS);
    const timer = limitMs > 0 ? setTimeout(lose, limitMs, `it did not answer within ${seconds} seconds`) : undefined;
    try {
      const reply = await worker.ask({ ...request, news: this.host.newsFor?.(worker) });
      if ('lost' in reply) throw new WorkerLost(reply.lost);
      return reply;
    } catch (error) {
      if (error instanceof WorkerLost) lose(error);
      throw error;
    } finally {
      clearTimeout(timer);
    }
  }
}

/** Changes when a sync or an edit changes any code that a plugin of this kind may have loaded. */
function codeStamp(opts: Opts, kind: SupervisedKind): string {
  return ([kind, 'utils', 'modules', 'runners'] as const)
    .flatMap((each) => foldersOf(opts, each).flatMap(stampsIn))
    .join('\n');
}

function stampsIn(folder: string): string[] {
  try {
    return readdirSync(folder, { withFileTypes: true }).flatMap((entry) => {
      const path = join(folder, entry.name);
      if (entry.isDirectory()) return stampsIn(path);
      const found = CODE_FILE.test(path) && statSync(path, { throwIfNoEntry: false });
      return found ? [`${path} ${found.size} ${found.mtimeMs}`] : [];
    });
  } catch {
    // Loading says why a folder cannot be read.
    return [];
  }
}
