import { type ChildProcess, spawn } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { packagePath } from '../../../core/bundle.js';
import { ArgumentError, CommandError, errorCode, messageOf } from '../../../core/errors.js';
import { LONGEST_TIMER_MS, onAbort } from '../../../core/lifecycle.js';
import type { Logger, LogLevel } from '../../../core/logger.js';
import { killGroup } from '../../../core/process.js';
import type { Context } from '../../../plugin/context.js';
import type { Wire } from './wire.js';

/** How long a helper whose job has ended gets to run its exit handlers. */
const EXIT_GRACE_MS = 1000;

/** Something that Python asks of us in the middle of a call. */
export type Callback =
  | { readonly op: 'find'; readonly table: 'functions' | 'states'; readonly name: string }
  | { readonly op: 'list'; readonly table: 'functions' | 'states' }
  | { readonly op: 'call'; readonly name: string; readonly args: Wire[]; readonly kwargs: Wire }
  | { readonly op: 'event'; readonly tag: string; readonly data: Wire }
  | {
      readonly op: 'state';
      readonly name: string;
      readonly args: Wire[];
      readonly kwargs: Wire;
      readonly test: boolean;
    };

interface Failure {
  readonly kind: 'arguments' | 'command' | 'exception';
  readonly message: string;
}

type FromPython =
  | Callback
  | { readonly op: 'return'; readonly value: unknown }
  | ({ readonly op: 'raise' } & Failure)
  | { readonly op: 'log'; readonly level: LogLevel; readonly message: string };

/** An exception that is none of `salt.exceptions`. Its message is the traceback. */
export class PythonException extends Error {
  override name = 'PythonException';
  // The frames that matter are Python's.
  override stack: string = this.message;
}

interface Exchange {
  readonly answer: (callback: Callback) => Promise<unknown>;
  resolve(value: unknown): void;
  reject(error: unknown): void;
}

/**
 * One `python3` process, and JSON lines on a descriptor of their own. Calls nest: while we answer a callback we may
 * send another request, and Python returns from that one first.
 */
export class Interpreter {
  readonly #child: ChildProcess;
  readonly #channel: Socket;
  readonly #exchanges: Exchange[] = [];
  /** The text of each piece of shared data as it was last sent. */
  readonly #sent = new Map<string, string>();
  readonly #ended = new AbortController();
  readonly #exited: Promise<unknown>;

  constructor({ opts, command, log }: Context) {
    const program = opts.get('python_executable');
    // What a runner prints is meant for the operator.
    const stdout = command === 'salt-run' ? 'inherit' : 'pipe';
    this.#child = spawn(program, ['-B', '-u', packagePath('python/helper.py')], {
      stdio: ['ignore', stdout, 'pipe', 'pipe'],
      detached: true,
    });
    this.#exited = new Promise((resolve) => this.#child.once('exit', resolve).once('error', resolve));
    this.#child.on('error', (error) => {
      const cause = errorCode(error) === 'ENOENT' ? 'it is not installed, or not on the PATH' : error.message;
      this.#end(new CommandError(`Python is needed, but '${program}' cannot be run: ${cause}.`));
    });
    this.#child.on('exit', (status, signal) => {
      this.#end(new CommandError(`Python ${signal ? `was killed by ${signal}` : `exited with status ${status}`}.`));
    });
    this.#channel = this.#child.stdio[3] as Socket;
    readLines(this.#channel, (line) => this.#receive(line, log));
    readLines(this.#child.stdout as Socket | null, (line) => log.info(`Python printed: ${line}`));
    readLines(this.#child.stderr as Socket | null, (line) => log.warn(`Python printed: ${line}`));
    this.#child.unref();
  }

  /** Aborts when the process has ended or been killed. */
  get ended(): AbortSignal {
    return this.#ended.signal;
  }

  /** How many requests are in progress, one within the other. */
  get depth(): number {
    return this.#exchanges.length;
  }

  /** `shared` is data that rarely changes; Python keeps it between requests. */
  async request(
    message: object,
    shared: Readonly<Record<string, unknown>>,
    { ctx, label, answer }: { readonly ctx: Context; readonly label: string; readonly answer: Exchange['answer'] },
  ): Promise<unknown> {
    this.ended.throwIfAborted();
    const seconds = ctx.opts.get('python_timeout');
    const expire = (): void =>
      this.#kill(new CommandError(`${label} was stopped after ${seconds} seconds (python_timeout).`));
    // The timer also keeps this process alive for as long as the request lasts.
    const timer = seconds > 0 ? setTimeout(expire, Math.min(seconds * 1000, LONGEST_TIMER_MS)) : keepAlive();
    const reply = new Promise((resolve, reject) => this.#exchanges.push({ answer, resolve, reject }));
    const release = onAbort(ctx.signal, () => this.#kill(ctx.signal.reason));
    try {
      this.#send({ ...message, changed: this.#changesIn(shared) });
      return await reply;
    } finally {
      clearTimeout(timer);
      release();
    }
  }

  async close(): Promise<void> {
    this.#channel.end();
    this.#child.ref();
    const timer = setTimeout(() => this.#child.kill('SIGKILL'), EXIT_GRACE_MS);
    await this.#exited;
    clearTimeout(timer);
  }

  #changesIn(shared: Readonly<Record<string, unknown>>): Record<string, unknown> {
    const changed = Object.entries(shared).filter(([name, data]) => {
      const [before, now] = [this.#sent.get(name), JSON.stringify(data)];
      this.#sent.set(name, now);
      return before !== now;
    });
    return Object.fromEntries(changed);
  }

  #send(message: object): void {
    if (!this.ended.aborted) this.#channel.write(`${JSON.stringify(message)}\n`);
  }

  #receive(line: string, log: Logger): void {
    try {
      const message: FromPython = JSON.parse(line);
      if (message.op === 'log') log[message.level](message.message);
      else if (message.op === 'return') this.#exchanges.pop()?.resolve(message.value);
      else if (message.op === 'raise') this.#exchanges.pop()?.reject(errorOf(message));
      else void this.#answer(message);
    } catch {
      this.#kill(new CommandError('Python sent a message that cannot be read.'));
    }
  }

  async #answer(callback: Callback): Promise<void> {
    try {
      const exchange = this.#exchanges.at(-1);
      if (!exchange) throw new CommandError('The call that started this thread has returned.');
      this.#send({ op: 'return', value: await exchange.answer(callback) });
    } catch (error) {
      this.#send({
        op: 'raise',
        kind: error instanceof ArgumentError ? 'arguments' : 'command',
        message: messageOf(error),
      });
    }
  }

  #kill(reason: unknown): void {
    if (!this.ended.aborted) killGroup(this.#child.pid);
    this.#end(reason);
  }

  #end(reason: unknown): void {
    this.#ended.abort(reason);
    this.#channel.destroy();
    for (const exchange of this.#exchanges.splice(0)) exchange.reject(reason);
  }
}

function keepAlive(): NodeJS.Timeout {
  return setInterval(() => {}, LONGEST_TIMER_MS);
}

/** A stream that breaks means that the process has ended, which its exit event reports. */
function readLines(input: Socket | null, onLine: (line: string) => void): void {
  if (!input) return;
  input.on('error', () => {}).unref();
  createInterface({ input })
    .on('line', onLine)
    .on('error', () => {});
}

function errorOf({ kind, message }: Failure): Error {
  if (kind === 'exception') return new PythonException(message);
  return kind === 'arguments' ? new ArgumentError(message) : new CommandError(message);
}
