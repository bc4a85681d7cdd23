import { type ChildProcess, type StdioOptions, spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync } from 'node:fs';
import { Socket } from 'node:net';
import { constants } from 'node:os';
import { CommandError, errorCode, messageOf } from './errors.js';
import { LONGEST_TIMER_MS, onAbort } from './lifecycle.js';
import { openPipe } from './pipes.js';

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

/** The reason for an abort that an operator asked for. Running programs get this signal instead of SIGKILL. */
export class Signalled extends CommandError {
  override name = 'Signalled';

  constructor(readonly signal: number) {
    super(`The job was ended by signal ${signal}.`);
  }
}

interface StreamOptions extends LaunchOptions {
  /** The input itself, or the descriptor of a file that holds it. */
  readonly stdin?: string | Uint8Array | number;
  /** Whether standard error is collected with standard output. */
  readonly mergeStderr?: boolean;
  /** A connection that the program shares, as descriptor 3. Node pauses it here. */
  readonly socket?: Socket;
}

interface StartOptions extends StreamOptions {
  /** Whether the program writes to this process's own standard output. */
  readonly inheritStdout?: boolean;
  /** Whether the program gets a socket as descriptor 3. */
  readonly channel?: boolean;
}

export interface ProgramOptions extends StreamOptions {
  readonly timeoutMs?: number;
  readonly signal?: AbortSignal;
  readonly onOutput?: (chunk: Buffer, stream: 'stdout' | 'stderr') => void;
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

/** A program that has started. Its caller must read or destroy both streams. */
interface RunningProgram {
  readonly process: ChildProcess;
  /** There is none where it is inherited. */
  readonly stdout: Socket | undefined;
  /** There is none where it shares the pipe of standard output. */
  readonly stderr: Socket | undefined;
  /** This resolves to the `retcode`. */
  readonly ended: Promise<number>;
}

/** Runs a program, with no shell, in a process group of its own. A timeout or an abort kills the whole group. */
export async function runProgram(argv: readonly string[], options: ProgramOptions = {}): Promise<ProgramResult> {
  const { timeoutMs, signal, onOutput } = options;
  signal?.throwIfAborted();
  const child = await startProgram(argv, options);
  const { pid = 0 } = child.process;
  const stdout = new Capture((chunk) => onOutput?.(chunk, 'stdout'));
  const stderr = new Capture((chunk) => onOutput?.(chunk, 'stderr'));
  const drained = [stdout.drain(child.stdout), (options.mergeStderr ? stdout : stderr).drain(child.stderr)];
  let timedOut = false;
  const expire = (): void => {
    timedOut = true;
    killGroup(pid);
  };
  const timers = timeoutMs === undefined ? [] : [setTimeout(expire, Math.min(timeoutMs, LONGEST_TIMER_MS))];
  const release = onAbort(signal, () =>
    killGroup(pid, signal?.reason instanceof Signalled ? signal.reason.signal : 'SIGKILL'),
  );
  try {
    const retcode = await child.ended;
    clearTimeout(timers.pop());
    // The event loop takes one more turn first, so that what is already in the pipes is read.
    const stopReading = (): unknown => setImmediate(() => [child.stdout?.destroy(), child.stderr?.destroy()]);
    timers.push(setTimeout(stopReading, STRAGGLER_GRACE_MS));
    await Promise.all(drained);
    signal?.throwIfAborted();
    return {
      pid,
      retcode,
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

/** Starts a program in a session of its own, with no input or output, that outlives this process. The result is its ID. */
export async function startDetached(argv: readonly string[], options: LaunchOptions): Promise<number> {
  const child = await launch(argv, options, 'ignore');
  child.unref();
  return child.pid ?? 0;
}

/** Starts a program on real pipes, for a caller that streams its output. Others use `runProgram`. */
export async function startProgram(argv: readonly string[], options: StartOptions): Promise<RunningProgram> {
  const { stdin, mergeStderr, inheritStdout, channel } = options;
  const [file, text] = typeof stdin === 'number' ? [stdin] : [undefined, stdin];
  const input = text === undefined ? undefined : await openPipe();
  const output = inheritStdout ? undefined : await openPipe();
  const errors = mergeStderr ? undefined : await openPipe();
  const theirs = [input?.[0], output?.[1], errors?.[1]];
  const ours = [input?.[1], output?.[0], errors?.[0]];
  try {
    const child = await launch(argv, options, [
      text === undefined ? (file ?? 'ignore') : (input?.[0] ?? 'pipe'),
      inheritStdout ? 'inherit' : (output?.[1] ?? 'pipe'),
      (mergeStderr ? output : errors)?.[1] ?? 'pipe',
      channel ? 'pipe' : (options.socket ?? 'ignore'),
    ]);
    // Where no pipe could be made, Node's own socket serves.
    const [writer, stdout, stderr] = ours.map((fd, at) =>
      fd === undefined ? (child.stdio[at] as Socket | null) : new Socket({ fd, readable: at > 0, writable: at === 0 }),
    );
    // A program that does not read its input is not at fault.
    writer?.on('error', () => {}).end(text ?? '');
    const ended = new Promise<number>((resolve) =>
      child.once('exit', (code, signalName) => {
        writer?.destroy();
        resolve(code ?? -constants.signals[signalName ?? 'SIGKILL']);
      }),
    );
    return { process: child, stdout: stdout ?? undefined, stderr: stderr ?? undefined, ended };
  } catch (error) {
    closeAll(ours);
    throw error;
  } finally {
    closeAll(theirs);
  }
}

function closeAll(descriptors: readonly (number | undefined)[]): void {
  for (const descriptor of descriptors) if (descriptor !== undefined) closeSync(descriptor);
}

async function launch(argv: readonly string[], options: LaunchOptions, stdio: StdioOptions): Promise<ChildProcess> {
  const [[program = '', ...args], { cwd, env, uid, gid }] = [argv, options];
  try {
    const child = spawn(program, args, { cwd, env, uid, gid, stdio, detached: true });
    await once(child, 'spawn');
    return child;
  } catch (error) {
    throw new StartFailure(program, START_FAILURES.get(errorCode(error)) ?? messageOf(error));
  }
}

class Capture {
  readonly chunks: Buffer[] = [];
  size = 0;

  constructor(private readonly onChunk: (chunk: Buffer) => void) {}

  async drain(stream: Socket | undefined): Promise<void> {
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

export class StartFailure extends CommandError {
  constructor(
    program: string,
    readonly reason: string,
  ) {
    super(`Unable to run '${program}': ${reason}`);
  }
}
