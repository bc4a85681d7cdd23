import type { ChildProcess } from 'node:child_process';
import type { Socket } from 'node:net';
import { createInterface } from 'node:readline';
import { packagePath } from '../../../core/bundle.js';
import { ArgumentError, CommandError, messageOf } from '../../../core/errors.js';
import { LONGEST_TIMER_MS } from '../../../core/lifecycle.js';
import { type Logger, type LogLevel, writeEntry } from '../../../core/logger.js';
import { killGroup, StartFailure, startProgram } from '../../../core/process.js';
import {
  EXIT_GRACE_MS,
  untilExit,
  Worker,
  type WorkerEvents,
  type WorkerLink,
  type WorkerRequest,
} from '../../../core/worker.js';
import type { Context } from '../../../plugin/context.js';
import { type OrderCallback, Orders } from './orders.js';
import type { Wire } from './wire.js';

/** `functions` is a module's `__salt__`, which in a runner holds runners. */
type Table = 'functions' | 'modules' | 'runners' | 'states';

/** Something that Python asks of us in the middle of a call. */
export type Callback =
  | OrderCallback
  | { readonly op: 'find'; readonly table: Table; readonly name: string; readonly withSalt: boolean }
  | { readonly op: 'list'; readonly table: Table }
  | { readonly op: 'run'; readonly part: 'running' | 'lowstate' }
  | { readonly op: 'call'; readonly table: Table; readonly name: string; readonly args: Wire[]; readonly kwargs: Wire }
  | { readonly op: 'render'; readonly name: string; readonly data: Wire; readonly kwargs: Wire }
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

interface PythonProcess {
  readonly child: ChildProcess;
  readonly channel: Socket;
  readonly ended: Promise<unknown>;
}

interface PythonRequest {
  readonly message: object;
  readonly answer: (callback: Callback) => Promise<unknown>;
}

/**
 * One `python3` process, and JSON lines on a descriptor of their own. Calls nest: while we answer a callback we may
 * send another request, and Python returns from that one first.
 */
export class Interpreter {
  readonly #worker: Worker<PythonRequest, unknown>;
  /** These requests are in progress, outermost first. */
  readonly #stack: WorkerRequest<PythonRequest>[] = [];
  /** This map holds the text of each piece of shared data as it was last sent. */
  readonly #sent = new Map<string, string>();
  readonly orders = new Orders();
  /** This is also the ID of the process's group. */
  pid: number | undefined;
  /** Whether any request has ended in an exception. */
  hasRaised = false;
  #process: Promise<PythonProcess | undefined> | undefined;
  /** What Python logs or prints goes to whoever asked last. */
  #log: Logger;

  constructor(
    ctx: Context,
    readonly executable: string = ctx.opts.get('python_executable'),
  ) {
    this.#log = ctx.log;
    this.#worker = new Worker((events) => this.#start(ctx, events));
  }

  /** This signal aborts when the process has ended or been killed. */
  get ended(): AbortSignal {
    return this.#worker.ended;
  }

  /** This many requests are in progress, one within the other. */
  get depth(): number {
    return this.ended.aborted ? 0 : this.#stack.length;
  }

  /** `shared` is data that rarely changes; Python keeps it between requests. */
  async request(
    message: object,
    shared: Readonly<Record<string, unknown>>,
    { ctx, label, answer }: { readonly ctx: Context; readonly label: string } & Pick<PythonRequest, 'answer'>,
  ): Promise<unknown> {
    const seconds = ctx.opts.get('python_timeout');
    const overran = (): Error => new CommandError(`${label} was stopped after ${seconds} seconds (python_timeout).`);
    // An idle Python does not keep this process alive, so a request must.
    const keepAlive = setInterval(() => {}, LONGEST_TIMER_MS);
    try {
      this.#log = ctx.log;
      const afresh = this.#sent.size === 0;
      const request = { message: { ...message, afresh, changed: this.#changesIn(shared) }, answer };
      return await this.#worker.ask(request, { timeout: { seconds, overran }, signal: ctx.signal });
    } finally {
      clearInterval(keepAlive);
    }
  }

  close(): Promise<void> {
    return this.#worker.stop();
  }

  /** Ends the process and all that it started. A thread must wait for this, or it would leave a zombie. */
  async kill(): Promise<void> {
    this.#worker.kill(new CommandError('Python was stopped.'));
    const python = await this.#process;
    python?.child.ref();
    await python?.ended;
  }

  /** The next request starts with nothing of the earlier ones: no data, no `__context__` and no module of the tree's. */
  forget(): void {
    this.#sent.clear();
  }

  /** Whatever is asked of the link waits, in order, until the process has started. */
  #start(ctx: Context, events: WorkerEvents<unknown>): WorkerLink<PythonRequest> {
    const started = this.#launch(ctx, events).catch((error: Error) => {
      const lead = `Python is needed, but '${this.executable}' cannot be run`;
      events.exit(error instanceof StartFailure ? new CommandError(`${lead}: ${error.reason}.`) : error);
      return undefined;
    });
    this.#process = started;
    return {
      send: (request) => {
        const line = JSON.stringify(request.task.message);
        this.#stack.push(request);
        void started.then((python) => python && this.#write(python.channel, line));
      },
      close: async () => {
        const python = await started;
        if (!python) return;
        python.channel.end();
        python.child.ref();
        await untilExit(python.ended, EXIT_GRACE_MS, () => python.child.kill('SIGKILL'));
      },
      kill: () => void started.then((python) => killGroup(python?.child.pid)),
    };
  }

  async #launch({ command }: Context, events: WorkerEvents<unknown>): Promise<PythonProcess> {
    const argv = [this.executable, '-B', '-u', packagePath('python/helper.py')];
    // What a runner prints is meant for the operator.
    const inheritStdout = command === 'salt-run';
    const { process: child, stdout, stderr, ended } = await startProgram(argv, { inheritStdout, channel: true });
    const channel = child.stdio[3] as Socket;
    this.pid = child.pid;
    child.on('error', events.exit).on('exit', (status, signal) => {
      channel.destroy();
      events.exit(new CommandError(`Python ${signal ? `was killed by ${signal}` : `exited with status ${status}`}.`));
    });
    readLines(channel, (line) => {
      try {
        const message: FromPython = JSON.parse(line);
        this.hasRaised ||= message.op === 'raise';
        if (message.op === 'log') writeEntry(this.#log, message);
        else if (message.op === 'return') events.reply({ id: this.#stack.pop()?.id ?? 0, result: message.value });
        else if (message.op === 'raise') events.reply({ id: this.#stack.pop()?.id ?? 0, failure: errorOf(message) });
        else void this.#answer(message, (reply) => this.#write(channel, JSON.stringify(reply)));
      } catch {
        this.#worker.kill(new CommandError('Python sent a message that cannot be read.'));
      }
    });
    readLines(stdout, (line) => this.#log.info(`Python printed: ${line}`));
    readLines(stderr, (line) => this.#log.warn(`Python printed: ${line}`));
    child.unref();
    return { child, channel, ended };
  }

  #write(channel: Socket, line: string): void {
    if (!this.ended.aborted) channel.write(`${line}\n`);
  }

  #changesIn(shared: Readonly<Record<string, unknown>>): Record<string, unknown> {
    const changed = Object.entries(shared).filter(([name, data]) => {
      const [before, now] = [this.#sent.get(name), JSON.stringify(data)];
      this.#sent.set(name, now);
      return before !== now;
    });
    return Object.fromEntries(changed);
  }

  async #answer(callback: Callback, write: (message: object) => void): Promise<void> {
    try {
      const request = this.#stack.at(-1);
      if (!request) throw new CommandError('The call that started this thread has returned.');
      write({ op: 'return', value: await request.task.answer(callback) });
    } catch (error) {
      write({ op: 'raise', kind: error instanceof ArgumentError ? 'arguments' : 'command', message: messageOf(error) });
    }
  }
}

/** A stream that breaks means that the process has ended, which its exit event reports. */
function readLines(input: Socket | undefined, onLine: (line: string) => void): void {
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
