import { parentPort } from 'node:worker_threads';
import type { Awaitable } from './awaitable.js';
import { messageOf } from './errors.js';
import { isAtLeast, type LogEntry, type Logger, type LogLevel, loggerTo } from './logger.js';
import { CLEAN_UP_MS, type WorkerReply, type WorkerRequest } from './worker.js';

export interface Owner {
  /** This logger writes to the owner's log. */
  readonly log: Logger;
  /** This signal aborts when the owner stops the worker, or dies. */
  readonly signal: AbortSignal;
  /** Gives the worker something quick to finish before it exits. */
  readonly beforeExit: (cleanup: () => Promise<void>) => void;
}

/**
 * Makes this thread or process the inside of a `Worker`. `open` gets the owner's setup, and returns the function that
 * does each task. Once the owner has gone the worker exits, after its last task if it `outlivesOwner`.
 */
export function serveTasks<Setup, Task, Result>(
  open: (setup: Setup, owner: Owner) => Awaitable<(task: Task) => Promise<Result>>,
  { outlivesOwner = false, cleanUpMs = CLEAN_UP_MS } = {},
): void {
  const post = (message: WorkerReply<Result> | LogEntry): void => {
    if (parentPort) parentPort.postMessage(message);
    // A failure to send means that the owner has gone, which the disconnect event reports.
    else process.send?.(message, undefined, undefined, () => {});
  };
  const gone = new AbortController();
  let opened: ReturnType<typeof open>;
  let inProgress = 0;
  let threshold: LogLevel = 'info';
  const cleanups: (() => Promise<void>)[] = [];
  const exit = (): void => {
    if (cleanups.length === 0) process.exit();
    void Promise.allSettled(cleanups.map((cleanup) => cleanup())).then(() => process.exit());
  };
  const answer = async ({ id, task, threshold: wanted }: WorkerRequest<Task>): Promise<void> => {
    threshold = wanted ?? threshold;
    inProgress++;
    // A failure to open is left to crash the worker, so that its owner starts another for the next task.
    const work = await opened;
    try {
      post({ id, result: await work(task) });
    } catch (error) {
      post({ id, failure: messageOf(error) });
    }
    if (--inProgress === 0 && gone.signal.aborted) exit();
  };
  const leave = (): void => {
    if (inProgress === 0) exit();
    gone.abort();
    if (!outlivesOwner) setTimeout(() => process.exit(), cleanUpMs);
  };
  const log = loggerTo(post, (level) => isAtLeast(level, threshold));
  const owner: Owner = { log, signal: gone.signal, beforeExit: (cleanup) => cleanups.push(cleanup) };
  const receive = (message: { readonly setup: Setup } | WorkerRequest<Task> | null): void => {
    if (message === null) leave();
    else if ('setup' in message) opened = open(message.setup, owner);
    else void answer(message);
  };
  if (parentPort) parentPort.on('message', receive);
  else {
    process.on('message', receive).on('disconnect', leave);
    // A signal to reload may be sent to all of a daemon's processes, as `systemctl kill` does.
    process.on('SIGHUP', () => {});
  }
}
