import { parentPort, workerData } from 'node:worker_threads';
import { Opts } from '../../config/opts.js';
import { loggerTo } from '../../core/logger.js';
import { Memo } from '../../plugin/context.js';
import { unpack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import type { ThreadMessage, ThreadOrder } from './threads.js';
import { standalone } from './threads.js';

/** The inside of one of `Threads`, whose `workerData` is the packed options. `work` must not reject. */
export function serveTasks<Task>(work: (host: Host, task: Task) => Promise<Uint8Array>): void {
  const post = (message: ThreadMessage<Uint8Array>): void => parentPort?.postMessage(message);
  const log = loggerTo(post);
  const [opts, caches] = [Opts.fromValue(unpack(workerData)), new Memo()];
  let current: AbortController | undefined;
  parentPort?.on('message', async (task: ThreadOrder<Task>) => {
    if (task === null) return current?.abort();
    current = new AbortController();
    post({ result: standalone(await work({ opts, log, caches, signal: current.signal }, task)) });
  });
}
