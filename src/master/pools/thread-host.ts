import { Opts } from '../../config/opts.js';
import { serveTasks } from '../../core/serve-tasks.js';
import { Memo } from '../../plugin/context.js';
import { unpack } from '../../protocol/codec.js';
import type { Host } from '../../runtime/local.js';
import { standalone } from './threads.js';

/** Makes this thread one of `Threads`, whose setup is the packed options. */
export function serveRenders<Task>(
  render: (host: Host, task: Task) => Promise<Uint8Array>,
  close?: () => Promise<void>,
): void {
  serveTasks((packedOpts: Uint8Array, { log, signal, beforeExit }) => {
    if (close) beforeExit(close);
    const host = { opts: Opts.fromValue(unpack(packedOpts)), log, signal, caches: new Memo() };
    return async (task: Task) => standalone(await render(host, task));
  });
}
