import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { check, type Outcome, type Parsers } from './parser.js';

const POLL_MS = 50;
/** A parser that waits for ever uses no CPU. It gets this many times the limit by the clock. */
const WAITING_FACTOR = 30;

interface Limits {
  /** The CPU time for one input. */
  readonly seconds: number;
  /** Buffers are outside the heap, so the whole process may have twice as much and 256 MiB. */
  readonly heapMib: number;
}

interface Batch {
  readonly name: string;
  readonly inputs: readonly string[];
  readonly folder: string;
}

/** The program that a Subprocess starts calls this. */
export function serve(parsers: Parsers): void {
  process.on('message', async ({ name, inputs, folder }: Batch) => {
    for (const input of inputs) {
      const outcome = await check(parsers[name], input, folder);
      // The outcome must have left before the next input can hang the process.
      await new Promise((sent) => process.send?.(outcome, sent));
    }
  });
  process.send?.('ready');
}

/** Runs the parsers in another process, as only that can be stopped when it hangs or takes all its memory. */
export class Subprocess {
  readonly #folder = folderInMemory();
  #child: ChildProcess | undefined;

  constructor(
    private readonly program: string,
    private readonly limits: Limits,
  ) {}

  /** If an input passes a limit or ends the process, its outcome is the last. */
  async check(name: string, inputs: readonly string[]): Promise<Outcome[]> {
    this.#child ??= await this.#start();
    const [child, outcomes] = [this.#child, [] as Outcome[]];
    const { seconds, heapMib } = this.limits;
    let since = { done: -1, time: 0, cpuSeconds: 0 };
    let verdict: string | undefined;
    const watch = setInterval(() => {
      const { cpuSeconds, mib } = usageOf(child);
      if (since.done < outcomes.length) since = { done: outcomes.length, time: Date.now(), cpuSeconds };
      const waited = (Date.now() - since.time) / 1000 / WAITING_FACTOR;
      if (mib > 2 * heapMib + 256) verdict ??= 'Runaway memory';
      if (Math.max(cpuSeconds - since.cpuSeconds, waited) > seconds) verdict ??= 'A hang';
      if (verdict) child.kill('SIGKILL');
    }, POLL_MS);
    await new Promise<void>((resolve) => {
      child.on('message', (outcome: Outcome) => {
        if (!verdict && outcomes.push(outcome) === inputs.length) resolve();
      });
      child.once('exit', () => clearInterval(watch));
      child.once('close', (status, signal) => {
        this.#child = undefined;
        // V8 aborts when its heap is full.
        const detail =
          verdict ?? (signal === 'SIGABRT' ? 'Runaway memory' : `The process ended with ${signal ?? status}`);
        outcomes.push({ kind: 'fault', detail, ms: Number.POSITIVE_INFINITY });
        resolve();
      });
      child.send({ name, inputs, folder: this.#folder } satisfies Batch);
    });
    clearInterval(watch);
    for (const event of ['message', 'exit', 'close']) child.removeAllListeners(event);
    return outcomes;
  }

  /** An idle process ends by itself, and so writes its coverage if NODE_V8_COVERAGE asks for it. */
  close(): void {
    if (this.#child?.listenerCount('message')) this.#child.kill('SIGKILL');
    else this.#child?.disconnect();
    rmSync(this.#folder, { recursive: true, force: true, maxRetries: 3 });
  }

  async #start(): Promise<ChildProcess> {
    const execArgv = [`--max-old-space-size=${this.limits.heapMib}`, '--single-threaded-gc'];
    const child = fork(this.program, [], { execArgv, stdio: ['ignore', 'inherit', 'ignore', 'ipc'] });
    const [first] = await Promise.race([once(child, 'message'), once(child, 'exit')]);
    child.removeAllListeners('message');
    if (first !== 'ready') throw new Error(`${this.program} did not start`);
    return child;
  }
}

/** The parsers that save a file also flush it, which on a disk would take most of the run's time. */
export function folderInMemory(): string {
  return mkdtempSync('/dev/shm/saltpan-fuzz-');
}

export function wasStopped(outcome: Outcome | undefined): boolean {
  return outcome?.ms === Number.POSITIVE_INFINITY;
}

function usageOf({ pid }: ChildProcess): { cpuSeconds: number; mib: number } {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /s, '').split(' ').map(Number);
  return { cpuSeconds: (fields[11] + fields[12]) / 100, mib: fields[21] / 256 };
}
