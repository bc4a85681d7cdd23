import { connectToMaster } from '../../client/connect.js';
import { logSettings } from '../../config/log-settings.js';
import { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import { openLog } from '../../core/log.js';
import { Memo } from '../../plugin/context.js';
import { pack, unpack } from '../../protocol/codec.js';
import { readMasterCall, writeCallResult } from '../../protocol/operator/messages.js';
import { type Host, runnerContext } from '../../runtime/local.js';
import { runMasterCall } from '../../runtime/run-function.js';
import type { Dict } from '../../value/value.js';
import { withoutIdleTargets } from './idle-targets.js';
import type { RunOrder, RunReport } from './messages.js';

/** For the commands that runners started to be killed, once the master has gone. */
const CLEAN_UP_MS = 200;

async function openHost(packed: Uint8Array, signal: AbortSignal): Promise<Host> {
  const opts = Opts.fromValue(unpack(packed));
  const log = await openLog(logSettings(opts));
  process.on('unhandledRejection', (error) => log.error('A background task of a runner failed', error));
  return { opts, log, signal, caches: new Memo() };
}

async function run(host: Host, { jid, user, cause, call: packed }: RunOrder): Promise<Uint8Array> {
  let fleet: Awaited<ReturnType<typeof connectToMaster>> | undefined;
  try {
    fleet = await connectToMaster(host.opts, { onBehalfOf: user, cause });
    const call = readMasterCall(unpack(packed, { keepBinary: true }) as Dict);
    const base = await runnerContext(host);
    const ctx = base.derive({ fleet, job: { ...base.job, jid, fun: call.fun } });
    const result = await runMasterCall(ctx, await withoutIdleTargets(call, ctx)).finally(() => ctx.memo.release());
    return pack(writeCallResult({ ...result, jid }));
  } catch (error) {
    return pack(writeCallResult({ jid, value: `ERROR: ${messageOf(error)}`, retcode: 1, success: false, threw: true }));
  } finally {
    fleet?.close();
  }
}

/** Runs the master's runners and wheel functions. It reaches the master as an operator's command does. */
function serve(): void {
  const gone = new AbortController();
  let host: Promise<Host> | undefined;
  process.on('message', async (order: RunOrder) => {
    if (order.opts) host = openHost(order.opts, gone.signal);
    if (!host) return;
    const report: RunReport = { jid: order.jid, result: await run(await host, order) };
    process.send?.(report, undefined, undefined, () => {});
  });
  process.on('disconnect', () => {
    gone.abort();
    setTimeout(() => process.exit(), CLEAN_UP_MS);
  });
}

serve();
