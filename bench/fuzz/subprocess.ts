import { type ChildProcess, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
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
    const outcomes: Outcome[] = [];
    for (const input of inputs) outcomes.push(await check(parsers[name], input, folder));
    process.send?.(outcomes);
  });
  process.send?.('ready');
}

/** Runs the parsers in another process, as only that can be stopped when it hangs or takes all its memory. */
export class Subprocess {
  readonly #folder = mkdtempSync(join(tmpdir(), 'saltpan-fuzz-'));
  #child: ChildProcess | undefined;

  constructor(
    private readonly program: string,
    private readonly limits: Limits,
  ) {}

  /** A batch that passes a limit is halved until one input is to blame. The outcomes then end with that input's. */
  async check(name: string, inputs: readonly string[]): Promise<Outcome[]> {
    const answer = await this.#ask({ name, inputs, folder: this.#folder });
    if (typeof answer !== 'string') return answer;
    if (inputs.length === 1) return [{ kind: 'fault', detail: answer, ms: Number.POSITIVE_INFINITY }];
    const half = inputs.length >> 1;
    const first = await this.check(name, inputs.slice(0, half));
    return wasStopped(first.at(-1)) ? first : [...first, ...(await this.check(name, inputs.slice(half)))];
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

  /** Gives the outcomes, or why the process ended. */
  async #ask(batch: Batch): Promise<Outcome[] | string> {
    this.#child ??= await this.#start();
    const child = this.#child;
    const { seconds, heapMib } = this.limits;
    const [started, before] = [Date.now(), usageOf(child)];
    let verdict: string | undefined;
    const watch = setInterval(() => {
      const { cpuSeconds, mib } = usageOf(child);
      const waited = (Date.now() - started) / 1000 / WAITING_FACTOR;
      if (mib > 2 * heapMib + 256) verdict ??= 'Runaway memory';
      if (Math.max(cpuSeconds - before.cpuSeconds, waited) > seconds) verdict ??= 'A hang';
      if (verdict) child.kill('SIGKILL');
    }, POLL_MS);
    return new Promise<Outcome[] | string>((resolve) => {
      child.once('message', (outcomes: Outcome[]) => verdict ?? resolve(outcomes));
      child.once('exit', (status, signal) => {
        this.#child = undefined;
        // V8 aborts when its heap is full.
        resolve(verdict ?? (signal === 'SIGABRT' ? 'Runaway memory' : `The process ended with ${signal ?? status}`));
      });
      child.send(batch);
    }).finally(() => {
      clearInterval(watch);
      child.removeAllListeners('message').removeAllListeners('exit');
    });
  }
}

export function wasStopped(outcome: Outcome | undefined): boolean {
  return outcome?.ms === Number.POSITIVE_INFINITY;
}

function usageOf({ pid }: ChildProcess): { cpuSeconds: number; mib: number } {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').replace(/.*\) /s, '').split(' ').map(Number);
  return { cpuSeconds: (fields[11] + fields[12]) / 100, mib: fields[21] / 256 };
}
