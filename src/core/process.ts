import { type ChildProcess, spawn } from 'node:child_process';
import { constants } from 'node:os';
import { CommandError, errorCode } from './errors.js';
import { onAbort } from './lifecycle.js';

/** Output past this many bytes on one stream is dropped, and the result says so. */
export const OUTPUT_LIMIT = 64 * 1024 * 1024;

/** How long after a program exits we wait for something it started to close its output. */
const STRAGGLER_GRACE_MS = 500;

export interface ProgramOptions {
  readonly cwd?: string;
  /** The whole environment; the default is this process's. */
  readonly env?: NodeJS.ProcessEnv;
  readonly stdin?: string | Uint8Array;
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

/** Runs a program, with no shell, in a process group of its own. A timeout or an abort kills the whole group. */
export function runProgram(argv: readonly string[], options: ProgramOptions = {}): Promise<ProgramResult> {
  const [program = '', ...args] = argv;
  const { cwd, env, stdin, timeoutMs, signal } = options;
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const stdio = [stdin === undefined ? 'ignore' : 'pipe', 'pipe', 'pipe'] as const;
    const child = spawn(program, args, { cwd, env, detached: true, stdio: [...stdio] });
    const [stdout, stderr] = [capture(child, 'stdout', options), capture(child, 'stderr', options)];
    let timedOut = false;
    const expire = (): void => {
      timedOut = true;
      killGroup(child.pid);
    };
    const timers = timeoutMs === undefined ? [] : [setTimeout(expire, Math.min(timeoutMs, 2 ** 31 - 1))];
    const release = onAbort(signal, () => killGroup(child.pid));
    // A program that does not read its input is not at fault.
    child.stdin?.on('error', () => {}).end(stdin);
    child.once('error', (error) => reject(startFailure(program, error)));
    child.once('exit', () => timers.push(setTimeout(() => closeOutput(child), STRAGGLER_GRACE_MS)));
    child.once('close', (code, signalName) => {
      timers.forEach(clearTimeout);
      release();
      if (signal?.aborted) return reject(signal.reason);
      resolve({
        pid: child.pid ?? 0,
        retcode: code ?? -constants.signals[signalName ?? 'SIGKILL'],
        stdout: Buffer.concat(stdout.chunks),
        stderr: Buffer.concat(stderr.chunks),
        timedOut,
        truncated: Math.max(stdout.size, stderr.size) > OUTPUT_LIMIT,
      });
    });
  });
}

function capture(
  child: ChildProcess,
  stream: 'stdout' | 'stderr',
  { onOutput }: ProgramOptions,
): { chunks: Buffer[]; size: number } {
  const captured = { chunks: [] as Buffer[], size: 0 };
  child[stream]?.on('data', (chunk: Buffer) => {
    if (captured.size < OUTPUT_LIMIT) captured.chunks.push(chunk.subarray(0, OUTPUT_LIMIT - captured.size));
    captured.size += chunk.length;
    onOutput?.(chunk, stream);
  });
  return captured;
}

function closeOutput(child: ChildProcess): void {
  // One more turn of the event loop first, so that what is already in the pipes is read.
  setImmediate(() => {
    child.stdout?.destroy();
    child.stderr?.destroy();
  });
}

/** Signals every process in the group that `pid` leads. A group that is already gone is no error. */
export function killGroup(pid: number | undefined, signal: NodeJS.Signals | number = 'SIGKILL'): void {
  try {
    if (pid) process.kill(-pid, signal);
  } catch (error) {
    if (errorCode(error) !== 'ESRCH' && errorCode(error) !== 'EPERM') throw error;
  }
}

function startFailure(program: string, error: Error): CommandError {
  const reason = errorCode(error) === 'ENOENT' ? 'it is not installed, or not on the PATH' : error.message;
  return new CommandError(`Unable to run '${program}': ${reason}`, { cause: error });
}
