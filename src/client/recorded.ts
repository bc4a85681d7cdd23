import { messageOf } from '../core/errors.js';
import { newJid } from '../core/jid.js';
import type { Context } from '../plugin/context.js';
import type { CallOutcome, MasterCall } from '../plugin/fleet.js';
import { BEGIN_RUN, END_RUN } from '../protocol/operator/commands.js';
import { dict } from '../value/value.js';
import { AuditLog, actorOf } from './audit.js';

/**
 * Has the master record and announce a runner or wheel function that runs in this process. It runs all the same
 * while the master is down, as many only read files.
 */
export async function runRecorded<T extends CallOutcome>(
  ctx: Context,
  call: MasterCall,
  run: (ctx: Context) => Promise<T>,
): Promise<T & { readonly jid: string }> {
  const { fleet, log } = ctx;
  const recorded = await fleet?.ask(BEGIN_RUN, { call, pid: process.pid }).catch((error) => {
    log.debug(`${call.fun} is not recorded as a job: ${messageOf(error)}`);
  });
  ctx.signal.throwIfAborted();
  const jid = recorded ?? newJid();
  // The check runs before there is a master, as any user, and promises to write nothing.
  if (!recorded && call.fun !== 'migrate.check') {
    const fields = dict({ jid, calls: [dict({ fun: call.fun })] });
    new AuditLog(ctx.opts, log).record(call.client, await actorOf(ctx), fields);
  }
  const result = { ...(await run(ctx.derive({ job: { ...ctx.job, jid, fun: call.fun } }))), jid };
  if (recorded) {
    await fleet?.ask(END_RUN, { call, result }).catch((error) => {
      log.child({ jid }).warn(`The result of job ${jid} is not stored: ${messageOf(error)}`);
    });
  }
  return result;
}
