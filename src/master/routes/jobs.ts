import { PROGRESS_COMMAND, PULL_COMMAND, readPull, writePullReply } from '../../protocol/extensions.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf } from '../../value/value.js';
import type { MinionRoutes } from '../auth/route.js';
import type { JobService } from '../jobs/service.js';

/** The sealed commands by which minions get jobs and report on them. */
export function jobRoutes(jobs: JobService): MinionRoutes {
  return {
    _return: (who, load) => jobs.returns.receive(who, load),
    [PULL_COMMAND]: async ({ id }, load) => writePullReply(await jobs.pull(id, readPull(load))),
    [PROGRESS_COMMAND]: ({ id }, load) => {
      jobs.progressed(str(load.get('jid') ?? null), id, sequenceOf(load.get('progress')) ?? []);
      return new Dict();
    },
  };
}
