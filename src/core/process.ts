import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { closeSync } from 'node:fs';
import { constants } from 'node:os';
import type { Readable } from 'node:stream';
import { CommandError, errorCode, messageOf } from './errors.js';
import { LONGEST_TIMER_MS, onAbort } from './lifecycle.js';

/** Output past this many bytes on one stream is dropped, and the result says so. */
export const OUTPUT_LIMIT = 64 * 1024 * 1024;

/** How long after a program exits we wait for something it started to close its output. */
const STRAGGLER_GRACE_MS = 500;

export interface LaunchOptions {
  readonly cwd?: string;
  /** The whole environment; the default is this process's. */
  readonly env?: NodeJS.ProcessEnv;
  /** Setting either also drops every supplementary group. */
  readonly uid?: number;
  readonly gid?: number;
}

/** Descriptors for a program's standard streams, in place of Node's sockets, and our ends of them. */
export interface Plumbing {
  readonly stdio: readonly [stdin: number | 'ignore', stdout: number, stderr: number];
  readonly stdout: Readable;
  readonly stderr?: Readable;
}

/** The reason for an abort that an operator asked for. Running programs get this signal instead of SIGKILL. */
export class Signalled extends CommandError {
  override name = 'Signalled';

  constructor(readonly signal: number) {
    super(`The job was ended by signal ${signal}.`);
  }
}

export interface ProgramOptions extends LaunchOptions {
  readonly stdin?: string | Uint8Array;
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  readonly onOutput?: (chunk: Buffer, stream: 'stdout' | 'stderr') => void;
  /** Collect standard error with standard output. */
  readonly mergeStderr?: boolean;
  /** Its descriptors are closed here, whatever happens. */
  readonly plumbing?: Plumbing;
}

export interface ProgramResult {
  readonly pid: number;
  /** The exit status, or minus the number of the signal that ended it, as Python reports it. */
  readonly retcode: number;
  readonly stdout: Buffer;
  readonly stderr: Buffer;
  readonly timedOut: boolean;
  readonly truncated: boolean;
}

/** Runs a program, with no shell, in a process group of its own. A timeout or an abort kills the whole group. */
export async function runProgram(argv: readonly string[], options: ProgramOptions = {}): Promise<ProgramResult> {
  const { stdin, timeoutMs, signal, plumbing, onOutput } = options;
  const child = start(argv, options);
  const streams = plumbing ?? child;
  const stdout = new Capture((chunk) => onOutput?.(chunk, 'stdout'));
  const stderr = new Capture((chunk) => onOutput?.(chunk, 'stderr'));
  const drained = [stdout.drain(streams.stdout), (options.mergeStderr ? stdout : stderr).drain(streams.stderr)];
  let timedOut = false;
  const expire = (): void => {
    timedOut = true;
    killGroup(child.pid);
  };
  const timers = timeoutMs === undefined ? [] : [setTimeout(expire, Math.min(timeoutMs, LONGEST_TIMER_MS))];
  const release = onAbort(signal, () =>
    killGroup(child.pid, signal?.reason instanceof Signalled ? signal.reason.signal : 'SIGKILL'),
  );
  // A program that does not read its input is not at fault.
  child.stdin?.on('error', () => {}).end(stdin);
  try {
    const [code, signalName] = await outcome(child, 'exit');
    clearTimeout(timers.pop());
    // One more turn of the event loop first, so that what is already in the pipes is read.
    const hangUp = (): unknown => setImmediate(() => [streams.stdout?.destroy(), streams.stderr?.destroy()]);
    timers.push(setTimeout(hangUp, STRAGGLER_GRACE_MS));
    await Promise.all(drained);
    signal?.throwIfAborted();
    return {
      pid: child.pid ?? 0,
      retcode: code ?? -constants.signals[signalName ?? 'SIGKILL'],
      stdout: Buffer.concat(stdout.chunks),
      stderr: Buffer.concat(stderr.chunks),
      timedOut,
      truncated: Math.max(stdout.size, stderr.size) > OUTPUT_LIMIT,
    };
  } finally {
    timers.forEach(clearTimeout);
    release();
  }
}

/** Starts a program in a session of its own, with no input or output, that outlives this process. Gives its ID. */
export async function startDetached(argv: readonly string[], options: LaunchOptions): Promise<number> {
  const child = launch(argv, options, 'ignore');
  child.unref();
  await outcome(child, 'spawn');
  return child.pid ?? 0;
}

function start(argv: readonly string[], options: ProgramOptions): ChildProcess {
  const { plumbing, stdin, signal } = options;
  try {
    signal?.throwIfAborted();
    return launch(
      argv,
      options,
      plumbing ? [...plumbing.stdio] : [stdin === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'],
    );
  } catch (error) {
    plumbing?.stdout.destroy();
    plumbing?.stderr?.destroy();
    throw error;
  } finally {
    for (const descriptor of new Set(plumbing?.stdio)) if (descriptor !== 'ignore') closeSync(descriptor);
  }
}

function launch(argv: readonly string[], { cwd, env, uid, gid }: LaunchOptions, stdio: StdioOptions): ChildProcess {
  const [program = '', ...args] = argv;
  try {
    return spawn(program, args, { cwd, env, uid, gid, stdio, detached: true });
  } catch (error) {
    throw startFailure(program, error);
  }
}

function outcome(child: ChildProcess, event: 'exit' | 'spawn'): Promise<[number | null, NodeJS.Signals | null]> {
  return new Promise((resolve, reject) => {
    child.once(event, (code, signalName) => resolve([code, signalName]));
    child.once('error', (error) => reject(startFailure(child.spawnfile, error)));
  });
}

class Capture {
  readonly chunks: Buffer[] = [];
  size = 0;

  constructor(private readonly onChunk: (chunk: Buffer) => void) {}

  async drain(stream: Readable | null | undefined): Promise<void> {
    if (!stream) return;
    stream.on('data', (chunk: Buffer) => {
      if (this.size < OUTPUT_LIMIT) this.chunks.push(chunk.subarray(0, OUTPUT_LIMIT - this.size));
      this.size += chunk.length;
      this.onChunk(chunk);
    });
    await new Promise((resolve) => stream.on('error', resolve).once('close', resolve));
  }
}

/** Signals every process in the group that `pid` leads. A group that is already gone is no error. */
export function killGroup(pid: number | undefined, signal: NodeJS.Signals | number = 'SIGKILL'): void {
  try {
    if (pid) process.kill(-pid, signal);
  } catch (error) {
    if (errorCode(error) !== 'ESRCH' && errorCode(error) !== 'EPERM') throw error;
  }
}

const START_FAILURES: ReadonlyMap<string | undefined, string> = new Map([
  ['ENOENT', 'it is not installed, or not on the PATH'],
  ['EACCES', 'permission denied'],
  ['E2BIG', 'its arguments and environment are too long'],
  // Node's own message would quote the value, which may be a secret.
  ['ERR_INVALID_ARG_VALUE', 'its name is empty, or an argument or variable holds a NUL character'],
]);

function startFailure(program: string, error: unknown): CommandError {
  return new CommandError(`Unable to run '${program}': ${START_FAILURES.get(errorCode(error)) ?? messageOf(error)}`);
}
