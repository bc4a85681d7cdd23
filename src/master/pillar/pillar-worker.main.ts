import { type MessagePort, parentPort, workerData } from 'node:worker_threads';
import { Opts } from '../../config/opts.js';
import { isExplained } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { Memo } from '../../plugin/context.js';
import { pack, unpack } from '../../protocol/codec.js';
import { compilePillarFor, type Host } from '../../runtime/local.js';
import { type Dict, dict } from '../../value/value.js';
import type { ThreadMessage, ThreadOrder } from '../pools/threads.js';
import { type PillarTask, RENDER_FAILED, standalone } from './task.js';

function serve(port: MessagePort): void {
  const post = (message: ThreadMessage<Uint8Array>): void => port.postMessage(message);
  const log: Logger = {
    debug: (line) => post({ level: 'debug', line }),
    info: (line) => post({ level: 'info', line }),
    warn: (line) => post({ level: 'warn', line }),
    error: (line, cause) => post({ level: 'error', line: cause === undefined ? line : `${line}: ${describe(cause)}` }),
  };
  const [opts, caches] = [new Opts(unpack(workerData) as Dict), new Memo()];
  let current: AbortController | undefined;
  port.on('message', async (task: ThreadOrder<PillarTask>) => {
    if (task === null) return current?.abort();
    current = new AbortController();
    post({ result: standalone(await render({ opts, log, caches, signal: current.signal }, task)) });
  });
}

async function render(host: Host, { id, grains, override, saltenv, pillarenv }: PillarTask): Promise<Uint8Array> {
  try {
    const request = {
      grains: unpack(grains) as Dict,
      override: override && (unpack(override) as Dict),
      saltenv,
      pillarenv,
    };
    return pack(await compilePillarFor(host, id, request));
  } catch (error) {
    if (!host.signal.aborted) host.log.error(`The pillar of ${id} could not be rendered`, error);
    return pack(dict({ _errors: [RENDER_FAILED] }));
  }
}

function describe(cause: unknown): string {
  if (isExplained(cause)) return cause.message;
  return (cause instanceof Error && cause.stack) || String(cause);
}

if (parentPort) serve(parentPort);
