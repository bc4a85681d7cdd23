import { parentPort, workerData } from 'node:worker_threads';
import { Opts } from '../../config/opts.js';
import { isExplained } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { Memo } from '../../plugin/context.js';
import { unpack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import { standalone } from '../pillar/task.js';
import type { ThreadMessage, ThreadOrder } from './threads.js';

/** The inside of one of `Threads`, whose `workerData` is the packed options. `work` must not reject. */
export function serveTasks<Task>(work: (host: Host, task: Task) => Promise<Uint8Array>): void {
  const post = (message: ThreadMessage<Uint8Array>): void => parentPort?.postMessage(message);
  const log: Logger = {
    debug: (line) => post({ level: 'debug', line }),
    info: (line) => post({ level: 'info', line }),
    warn: (line) => post({ level: 'warn', line }),
    error: (line, cause) => post({ level: 'error', line: cause === undefined ? line : `${line}: ${describe(cause)}` }),
  };
  const [opts, caches] = [Opts.fromValue(unpack(workerData)), new Memo()];
  let current: AbortController | undefined;
  parentPort?.on('message', async (task: ThreadOrder<Task>) => {
    if (task === null) return current?.abort();
    current = new AbortController();
    post({ result: standalone(await work({ opts, log, caches, signal: current.signal }, task)) });
  });
}

function describe(cause: unknown): string {
  if (isExplained(cause)) return cause.message;
  return (cause instanceof Error && cause.stack) || String(cause);
}
