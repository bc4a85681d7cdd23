import { ResultReturners } from '../../builtin/returners/results.js';
import { masterHost } from '../../builtin/returners/returner.js';
import type { LiveConfig } from '../../config/live.js';
import { type Service, untilAborted } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import type { ScheduledJob } from '../../schedule/entry.js';
import { Scheduler } from '../../schedule/scheduler.js';
import { Dict, dict } from '../../value/value.js';
import { administratorAs } from '../jobs/caller.js';
import type { Runs } from './runs.js';

/** Calls `run` on only one of the masters of a cluster. */
type TakeTurn = (job: ScheduledJob, slot: number | 'start', run: () => Promise<void>) => Promise<void>;

/** Runs the runners of the master's `schedule`. */
export function scheduleService(config: LiveConfig, runs: Runs, log: Logger, takeTurn: TakeTurn): Service {
  return async (signal) => {
    const { opts } = config;
    const returners = new ResultReturners({ opts, log });
    const run = async ({ name, fun, arg, returners: named }: ScheduledJob): Promise<void> => {
      const { jid, result } = await runs.start(administratorAs('Scheduler'), { client: 'runner', fun, arg });
      const { success, threw, value } = await result;
      const job = new Dict(named).update(
        dict({ jid, ret: [named.get('ret') ?? '', ...opts.get('schedule_returner')] }),
      );
      const fields = dict({ fun, fun_args: [...arg], schedule: name, return: value, success });
      returners.add(job, fields, (stop) => masterHost(opts, stop));
      if (success || signal.aborted) return;
      log.child({ jid }).error(`The scheduled job '${name}' (${jid}) failed${threw ? `: ${value}` : '.'}`);
    };
    const begun = new Set<string>();
    const scheduler = new Scheduler({
      log,
      run: (job, slot) => {
        // Masters start at different times, so without an interval that turn has no slot that they would agree on.
        const atStart = job.runOnStart && job.interval === undefined && !begun.has(job.name);
        begun.add(job.name);
        return takeTurn(job, atStart ? 'start' : slot, () => run(job));
      },
    });
    scheduler.configure(opts.get('schedule'));
    config.onChange((next) => scheduler.configure(next.get('schedule')));
    await untilAborted(signal);
    scheduler.close();
    await returners.close();
  };
}
