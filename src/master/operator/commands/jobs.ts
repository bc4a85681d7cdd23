import { jidAt } from '../../../core/jid.js';
import type { Logger } from '../../../core/logger.js';
import { parseWireArgs } from '../../../plugin/wire-args.js';
import * as commands from '../../../protocol/operator/commands.js';
import type { JobStore, JobSummary } from '../../../store/tables/jobs.js';
import type { WaitingFilter, WaitingJob, WaitingStore } from '../../../store/tables/waiting.js';
import { equal } from '../../../value/compare.js';
import { fnmatch } from '../../../value/glob.js';
import { str } from '../../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../../value/value.js';
import type { Caller } from '../../jobs/caller.js';
import { listOf } from '../../jobs/calls.js';
import { FIND_JOB } from '../../jobs/probes.js';
import { type Handler, replyTo, streamTo } from './handler.js';

/** Queries of the stored and the waiting jobs. A caller under an ACL sees only their own. */
export function jobHandlers(jobs: JobStore, waiting: WaitingStore, log: Logger): Handler[] {
  async function* waitingByJob(filter: WaitingFilter, caller: Caller): AsyncGenerator<[JobSummary, WaitingJob[]]> {
    const byJob = new Map<string, WaitingJob[]>();
    for (const entry of await waiting.list(filter)) {
      if (entry.expires > Date.now() && !entry.delivered)
        byJob.get(entry.jid)?.push(entry) ?? byJob.set(entry.jid, [entry]);
    }
    for (const [jid, entries] of byJob) {
      const job = await jobs.get(jid);
      if (maySee(caller, job)) yield [job, entries];
    }
  }

  return [
    replyTo(commands.GET_JOB, async ({ jid }, caller) => {
      const job = await jobs.get(jid);
      return job && maySee(caller, job) ? withMetadata(job.load).set('minions', [...job.minions]) : undefined;
    }),
    streamTo(commands.GET_RETURNS, async function* ({ jid }, caller): AsyncGenerator<[string, Dict]> {
      if (!maySee(caller, await jobs.get(jid))) return;
      for await (const { id, load } of jobs.returns(jid)) yield [id, load];
    }),
    streamTo(commands.FIND_JOBS, (search, caller) => findJobs(jobs, search, caller)),
    streamTo(commands.LIST_WAITING, async function* (filter, caller) {
      for await (const [{ load }, entries] of waitingByJob(filter, caller)) {
        yield { load: withMetadata(load), waiting: entries.map(({ id }) => id), expires: entries[0]?.expires ?? 0 };
      }
    }),
    replyTo(commands.CANCEL_WAITING, async (filter, caller) => {
      const cancelled = new Dict();
      for await (const [{ jid }] of waitingByJob(filter, caller)) {
        const ids = (await waiting.cancel({ ...filter, jid })).map(({ id }) => id);
        if (ids.length === 0) continue;
        log.child({ jid }).info(`User ${caller.user} cancelled job ${jid} for ${ids.length} waiting minions`);
        cancelled.set(jid, ids);
      }
      return cancelled;
    }),
  ];
}

function maySee(caller: Caller, job: JobSummary | undefined): job is JobSummary {
  // A name in external_auth is no proof of being the local user of that name.
  return job !== undefined && (caller.via === 'admin' || (caller.via === 'publisher_acl' && job.user === caller.user));
}

async function* findJobs(jobs: JobStore, search: commands.JobSearch, caller: Caller): AsyncGenerator<Dict> {
  const { minion, user, failed, since, until } = search;
  const fromJid = since === undefined ? undefined : jidAt(since);
  const toJid = until === undefined ? undefined : `${jidAt(until).slice(0, -3)}999`;
  let room = search.limit ?? Number.POSITIVE_INFINITY;
  for await (const job of jobs.find({ minion, user, failed, fromJid, toJid })) {
    if (room <= 0) return;
    if (!maySee(caller, job) || !fitsSearch(job, search)) continue;
    room--;
    yield withMetadata(job.load);
  }
}

function fitsSearch({ fun, load }: JobSummary, search: commands.JobSearch): boolean {
  const anyFits = (patterns: readonly string[] | undefined, names: readonly Value[]): boolean =>
    patterns?.some((pattern) => names.some((name) => fnmatch(str(name), pattern))) ?? true;
  if (fun === FIND_JOB && search.withoutFindJob) return false;
  if (!anyFits(search.functions, fun.split(',')) || !anyFits(search.targets, listOf(load.get('tgt') ?? null)))
    return false;
  if (!search.metadata) return true;
  const metadata = withMetadata(load).get('metadata');
  return (
    metadata instanceof Dict &&
    [...search.metadata].some(([key, value]) => metadata.has(key) && equal(metadata.get(key) ?? null, value))
  );
}

/** Salt takes a job's metadata from its keyword arguments when the load has none. */
function withMetadata(load: Dict): Dict {
  const metadata = load.get('metadata') ?? parseWireArgs(sequenceOf(load.get('arg')) ?? []).kwargs.get('metadata');
  return metadata === undefined ? load : load.set('metadata', metadata);
}
