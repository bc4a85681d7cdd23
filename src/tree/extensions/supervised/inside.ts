import { Worker as Thread } from 'node:worker_threads';
import { messageOf } from '../../../core/errors.js';
import { onAbort, untilAborted } from '../../../core/lifecycle.js';
import { killGroup } from '../../../core/process.js';
import type { Context } from '../../../plugin/context.js';
import type { Dict } from '../../../value/value.js';
import { filesNamed } from '../contract/files.js';
import type { PluginModule } from '../plugins.js';
import type { Interpreter } from '../python/interpreter.js';
import { Interpreters } from '../python/interpreters.js';
import { askPython } from '../python/request.js';
import { fromWire, toWire } from '../python/wire.js';
import { loadPlugin, openedHere } from './opened.js';
import type { PluginReply, PluginRequest, PluginSetup } from './supervisor.js';

/** A context remembers what one job may, such as the installed packages and the tree's files, so it is soon replaced. */
const CONTEXT_MS = 1000;

/** A plugin in JavaScript can keep the main thread from ever noticing that the daemon has died. */
const END_WITH_DAEMON = `
  const { workerData: daemon } = require('node:worker_threads');
  setInterval(() => process.ppid === daemon || process.kill(-process.pid, 'SIGKILL'), 1000);`;

/** The inside of a plugin's process. One Python serves all its calls, and so keeps `__context__` between them. */
export class SupervisedPlugin {
  readonly #lost = new AbortController();
  readonly #interpreters = new Interpreters((interpreter) => this.#watch(interpreter));
  readonly #pythons: Interpreter[] = [];
  #latest: { readonly ctx: Context; readonly since: number } | undefined;
  #module: PluginModule | undefined;

  constructor(
    private readonly setup: PluginSetup,
    private readonly createContext: () => Promise<Context>,
    private readonly signal: AbortSignal,
  ) {
    // A daemon that was killed cannot end the programs that a plugin in JavaScript has started.
    onAbort(signal, () => process.once('exit', () => killGroup(process.pid)));
  }

  /** An idle Python exits by itself, so that it writes what it has buffered and runs its `atexit` functions. */
  async close(): Promise<void> {
    await Promise.all(this.#pythons.map((interpreter) => interpreter.close()));
  }

  /** The grains or pillar have changed. */
  forgetContext(): void {
    if (this.#latest) this.#latest = { ...this.#latest, since: -CONTEXT_MS };
  }

  async answer(request: PluginRequest): Promise<PluginReply> {
    const lost = this.#lost.signal;
    try {
      if (request.op === 'ping') return { value: null };
      if (request.op !== 'watch') return await this.#work(request);
      await Promise.race([untilAborted(lost), untilAborted(this.signal)]);
    } catch (error) {
      if (!lost.aborted) throw error;
    }
    return { lost: messageOf(lost.reason) };
  }

  async #work(request: PluginRequest): Promise<PluginReply> {
    const { kind, module } = this.setup;
    const ctx = await this.#context();
    if (!this.#module) {
      if (filesNamed(kind, module, ctx).some(({ language }) => language === 'javascript'))
        new Thread(END_WITH_DAEMON, { eval: true, workerData: process.ppid }).unref();
      this.#module = await loadPlugin(kind, module, ctx);
    }
    const { target, functions } = this.#module;
    const plugin = openedHere(this.#module, ctx);
    if (request.op !== 'call') {
      const groups = this.#pythons.flatMap(({ pid }) => pid ?? []);
      return { functions: Array.from(plugin.functions, ([name, params]) => [name, [...params]]), groups };
    }
    const { member, args, kwargs } = request;
    if (kind !== 'engines' || !target || !functions.has(member))
      return { value: toWire(await plugin.call(member, args.map(fromWire), fromWire(kwargs) as Dict)) };
    const caller = { ctx, kind, label: module, currentContext: () => this.#context() };
    await askPython({ op: 'engine', target: { ...target, member }, kwargs }, caller);
    return { value: null };
  }

  async #context(): Promise<Context> {
    if (this.#latest && performance.now() - this.#latest.since < CONTEXT_MS) return this.#latest.ctx;
    await this.#latest?.ctx.memo.release();
    const ctx = await this.createContext();
    ctx.memo.share(Interpreters.create, this.#interpreters);
    this.#latest = { ctx, since: performance.now() };
    return ctx;
  }

  /** What a plugin has started ends with it, or each restart would leave another copy. */
  #watch(interpreter: Interpreter): void {
    this.#pythons.push(interpreter);
    const end = (): void => killGroup(interpreter.pid);
    process.once('exit', end);
    interpreter.ended.addEventListener('abort', () => {
      if (!this.signal.aborted) {
        process.off('exit', end);
        end();
      }
      this.#lost.abort(interpreter.ended.reason);
    });
  }
}
