import {
  BEGIN_BATCH,
  BEGIN_RUN,
  CALL_ON_MASTER,
  END_RUN,
  GET_BATCH,
  LIST_BATCHES,
  LIST_RUNS,
  REPORT_BATCH,
  START_BATCH,
  STOP_BATCH,
} from '../../../protocol/operator/commands.js';
import type { Batches } from '../../runners/batches.js';
import type { Runs } from '../../runners/runs.js';
import { forAdministrator, type Handler, replyTo, streamTo } from './handler.js';

export function runnerHandlers(runs: Runs): Handler[] {
  return [
    // The function goes on if its caller leaves.
    streamTo(CALL_ON_MASTER, async function* ({ call, detach }, caller) {
      const { jid, result } = await runs.start(caller, call, { awaited: !detach });
      yield jid;
      if (!detach) yield await result;
    }),
    ...forAdministrator(
      'list the runners in progress',
      replyTo(LIST_RUNS, () => runs.inProgress()),
    ),
    ...forAdministrator(
      'record a runner',
      replyTo(BEGIN_RUN, ({ call, pid }, caller) => runs.begin(caller, call, pid)),
      replyTo(END_RUN, ({ call, result }, caller) => runs.end(caller, call, result, true)),
    ),
  ];
}

/** Any caller may use these, for batches of their own. */
export function batchHandlers(batches: Batches): Handler[] {
  return [
    replyTo(BEGIN_BATCH, ({ job, report, pid }, caller) => batches.begin(caller, job, report, pid)),
    replyTo(REPORT_BATCH, ({ jid, report }, caller) => batches.report(caller, jid, report)),
    replyTo(START_BATCH, ({ job, settings }, caller) => batches.start(caller, { ...job, detach: false }, settings)),
    replyTo(LIST_BATCHES, (_, caller) => batches.list(caller)),
    replyTo(GET_BATCH, ({ jid }, caller) => batches.status(caller, jid)),
    replyTo(STOP_BATCH, ({ jid }, caller) => batches.stop(caller, jid)),
  ];
}
