import { connectToMaster } from '../../client/connect.js';
import { loggedFleet } from '../../client/logged-fleet.js';
import { logSettings } from '../../config/log-settings.js';
import { Opts } from '../../config/opts.js';
import { messageOf } from '../../core/errors.js';
import { openLog } from '../../core/log.js';
import { serveTasks } from '../../core/serve-tasks.js';
import { Memo } from '../../plugin/context.js';
import { pack, unpack } from '../../protocol/codec.js';
import { CALL_RESULT, MASTER_CALL } from '../../protocol/operator/messages.js';
import { type Host, runnerContext } from '../../runtime/local.js';
import { runMasterCall } from '../../runtime/run-function.js';
import { withoutIdleTargets } from './idle-targets.js';
import type { RunnerTask } from './processes.js';

async function run(host: Host, { jid, user, underAcl, peer, cause, packedCall }: RunnerTask): Promise<Uint8Array> {
  let fleet: Awaited<ReturnType<typeof connectToMaster>> | undefined;
  try {
    fleet = await connectToMaster(host.opts, { onBehalfOf: user, cause });
    const call = MASTER_CALL.read(unpack(packedCall, { keepBinary: true }), 'The call');
    const base = await runnerContext({ ...host, log: host.log.child({ jid }) });
    const ctx = base.derive({
      fleet: loggedFleet(fleet, base.log),
      job: { ...base.job, jid, fun: call.fun, user, underAcl, peer },
    });
    const result = await runMasterCall(ctx, await withoutIdleTargets(call, ctx)).finally(() => ctx.memo.release());
    return pack(CALL_RESULT.write({ ...result, jid }));
  } catch (error) {
    return pack(
      CALL_RESULT.write({ jid, value: `ERROR: ${messageOf(error)}`, retcode: 1, success: false, threw: true }),
    );
  } finally {
    fleet?.close();
  }
}

// This process runs the master's runners and wheel functions. It reaches the master as an operator's command does.
serveTasks(async (packedOpts: Uint8Array, { signal }) => {
  const opts = Opts.fromValue(unpack(packedOpts));
  const log = await openLog(logSettings(opts));
  process.on('unhandledRejection', (error) => log.error('A background task of a runner failed', error));
  const host = { opts, log, signal, caches: new Memo() };
  return (task: RunnerTask) => run(host, task);
});
