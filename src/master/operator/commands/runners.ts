import * as commands from '../../../protocol/operator/commands.js';
import type { Batches } from '../../runners/batches.js';
import type { Runs } from '../../runners/runs.js';
import { forAdministrator, type Handler, replyTo, streamTo } from './handler.js';

export function runnerHandlers(runs: Runs): Handler[] {
  return [
    // The function goes on if its caller leaves.
    streamTo(commands.CALL_ON_MASTER, async function* ({ call, detach }, caller) {
      const { jid, result } = await runs.start(caller, call, { awaited: !detach });
      yield jid;
      if (!detach) yield await result;
    }),
    ...forAdministrator(
      'list the runners in progress',
      replyTo(commands.LIST_RUNS, () => runs.inProgress()),
    ),
    ...forAdministrator(
      'record a runner',
      replyTo(commands.BEGIN_RUN, ({ call, pid }, caller) => runs.begin(caller, call, pid)),
      replyTo(commands.END_RUN, ({ call, result }, caller) => runs.end(caller, call, result, true)),
    ),
  ];
}

/** Any caller may use these, for batches of their own. */
export function batchHandlers(batches: Batches): Handler[] {
  return [
    replyTo(commands.BEGIN_BATCH, ({ job, report, pid }, caller) => batches.begin(caller, job, report, pid)),
    replyTo(commands.REPORT_BATCH, ({ jid, report }, caller) => batches.report(caller, jid, report)),
    replyTo(commands.START_BATCH, ({ job, settings }, caller) =>
      batches.start(caller, { ...job, detach: false }, settings),
    ),
    replyTo(commands.LIST_BATCHES, (_, caller) => batches.list(caller)),
    replyTo(commands.GET_BATCH, ({ jid }, caller) => batches.status(caller, jid)),
    replyTo(commands.STOP_BATCH, ({ jid }, caller) => batches.stop(caller, jid)),
  ];
}
