import { fleetOf, gatherFromAll } from '../../client/fleet-calls.js';
import { ArgumentError, CommandError } from '../../core/errors.js';
import { isJid } from '../../core/jid.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { mappingOf } from '../../plugin/perform.js';
import { CANCEL_WAITING, FIND_JOBS, LIST_RUNS, LIST_WAITING } from '../../protocol/operator/commands.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { describeJob, type JobRecord, jidOf, readJob, timeParam } from './records.js';

const jid = p.str('The job ID.');
const ext_source = p.unsupported("Jobs are read from the master's own store.");
const display_progress = p.ignored('The store answers at once.', false);
const outputter = p.str('The outputter to show the result with.').optional();

/** Salt takes a list, or text with commas. */
function patterns(given: string[] | null): string[] | undefined {
  return given?.flatMap((text) => text.split(',').map((pattern) => pattern.trim()));
}

/** Salt's answer for a job that does not exist is kept, but it is a failure and is explained. */
function about(id: string, { job }: JobRecord, ctx: Context, value: Value, shownWith?: string): Outcome {
  if (!job) ctx.log.warn(`The store has no job ${id} that this user may see. Jobs are kept for keep_jobs_seconds.`);
  return new Outcome(value, job ? 0 : 1, shownWith);
}

function withResults(id: string, { job, results }: JobRecord): Dict {
  return describeJob(id, job).set('Result', results);
}

function expectedMinions({ job }: JobRecord): readonly Value[] {
  return sequenceOf(job?.get('minions')) ?? [];
}

function succeeded(load: Value | undefined): boolean {
  const each = (name: string): Value[] => {
    const value = mappingOf(load).get(name) ?? null;
    return value instanceof Dict ? [...value.values()] : [value];
  };
  return (
    load !== undefined &&
    !each('retcode').some(truthy) &&
    !each('success').includes(false) &&
    mappingOf(load).get('return') !== false
  );
}

async function activeJobs(ctx: Context): Promise<Dict> {
  const running = new Map<string, { job: Dict; where: Dict[] }>();
  for (const { id, value } of (await gatherFromAll(ctx, 'saltutil.running')).returns) {
    for (const job of sequenceOf(value) ?? []) {
      if (!(job instanceof Dict) || !isJid(jidOf(job))) continue;
      const entry = running.get(jidOf(job)) ?? { job, where: [] };
      entry.where.push(new Dict([[id, job.get('pid') ?? null]]));
      running.set(jidOf(job), entry);
    }
  }
  const active = new Dict();
  for (const [id, { job, where }] of running) {
    const { results } = await readJob(ctx, id);
    active.set(id, describeJob(id, job).update(dict({ Running: where, Returned: [...results.keys()] })));
  }
  return active;
}

export const runners: FunctionTable = {
  lookup_jid: defineFunction({
    summary: "Show each minion's result for a job.",
    params: {
      jid,
      ext_source,
      returned: p.bool('Include the minions that returned.').default(true),
      missing: p.bool('Include the minions that have not returned.').default(false),
      display_progress,
    },
    examples: [
      'salt-run jobs.lookup_jid 20260316190000123456',
      'salt-run jobs.lookup_jid 20260316190000123456 missing=True',
    ],
    run: async (args, ctx) => {
      const record = await readJob(ctx, args.jid);
      const { results } = record;
      const shown = new Dict(
        args.returned ? [...results].map(([id, load]) => [id, mappingOf(load).get('return') ?? null]) : [],
      );
      for (const id of args.missing ? expectedMinions(record) : []) {
        if (!results.has(id)) shown.set(id, 'Minion did not return');
      }
      const out = [...results.values()].map((load) => mappingOf(load).get('out')).find(truthy);
      return about(args.jid, record, ctx, shown, out === undefined ? undefined : str(out));
    },
  }),
  list_job: defineFunction({
    summary: 'Show a job and its results.',
    params: { jid, ext_source, display_progress },
    examples: ['salt-run jobs.list_job 20260316190000123456'],
    run: async (args, ctx) => {
      const record = await readJob(ctx, args.jid);
      return about(args.jid, record, ctx, dict({ jid: args.jid }).update(withResults(args.jid, record)));
    },
  }),
  print_job: defineFunction({
    summary: 'Show a job and its results, under its ID.',
    params: { jid, ext_source },
    examples: ['salt-run jobs.print_job 20260316190000123456'],
    run: async (args, ctx) => {
      const record = await readJob(ctx, args.jid);
      return about(args.jid, record, ctx, new Dict([[args.jid, withResults(args.jid, record)]]));
    },
  }),
  exit_success: defineFunction({
    summary: 'Say for each minion whether it has returned a job with success.',
    params: { jid, ext_source },
    examples: ['salt-run jobs.exit_success 20260316190000123456'],
    run: async (args, ctx) => {
      const record = await readJob(ctx, args.jid);
      const ids = [...expectedMinions(record), ...record.results.keys()];
      return about(args.jid, record, ctx, new Dict(ids.map((id) => [id, succeeded(record.results.get(id))])));
    },
  }),
  list_jobs: defineFunction({
    summary: 'List the stored jobs, oldest first. A job must fit every filter that is given.',
    params: {
      ext_source,
      outputter,
      search_metadata: p.dict("Any one of these entries is in the job's metadata.").optional(),
      search_function: p.strings('Globs for the function.').optional(),
      search_target: p.strings('Globs for the target as it was written.').optional(),
      start_time: timeParam('It started no earlier; UTC unless a zone is given.'),
      end_time: timeParam('It started no later.'),
      display_progress,
      search_minion: p.str('It was sent to this minion.').optional(),
      search_user: p.str('This user ran it.').optional(),
      failed: p.bool('Whether some result failed; with search_minion, whether its result did.').optional(),
    },
    examples: [
      "salt-run jobs.list_jobs search_function='state.*' start_time='2026-03-16 19:00'",
      'salt-run jobs.list_jobs search_minion=web1 failed=True',
    ],
    run: async (args, ctx) => {
      const newestFirst = await fleetOf(ctx).ask(FIND_JOBS, {
        metadata: args.search_metadata?.size ? args.search_metadata : undefined,
        functions: patterns(args.search_function),
        targets: patterns(args.search_target),
        since: args.start_time ?? undefined,
        until: args.end_time ?? undefined,
        minion: args.search_minion ?? undefined,
        user: args.search_user ?? undefined,
        failed: args.failed ?? undefined,
      });
      const listed = new Dict(newestFirst.toReversed().map((job) => [jidOf(job), describeJob(jidOf(job), job)]));
      return new Outcome(listed, 0, args.outputter ?? undefined);
    },
  }),
  list_jobs_filter: defineFunction({
    summary: 'List the latest jobs, oldest first.',
    params: {
      count: p.int('How many.'),
      filter_find_job: p.bool('Leave out saltutil.find_job.').default(true),
      ext_source,
      outputter,
      display_progress,
    },
    examples: ['salt-run jobs.list_jobs_filter 50'],
    run: async (args, ctx) => {
      const jobs = await fleetOf(ctx).ask(FIND_JOBS, { limit: args.count, withoutFindJob: args.filter_find_job });
      const listed = jobs.toReversed().map((job) => describeJob(jidOf(job), job).set('JID', jidOf(job)));
      return new Outcome(listed, 0, args.outputter ?? undefined);
    },
  }),
  last_run: defineFunction({
    summary: 'Show the latest job that fits the filters, with its results, or False if there is none.',
    params: {
      ext_source,
      outputter,
      metadata: p.dict("Any one of these entries is in the job's metadata.").optional(),
      function: p.strings('Globs for the function.').optional(),
      target: p.strings('Globs for the target as it was written.').optional(),
      display_progress,
    },
    examples: ["salt-run jobs.last_run function='state.*'"],
    run: async (args, ctx) => {
      const metadata = args.metadata?.size ? args.metadata : undefined;
      const search = { limit: 1, metadata, functions: patterns(args.function), targets: patterns(args.target) };
      const [last] = (await fleetOf(ctx).ask(FIND_JOBS, search)).map(jidOf);
      if (last === undefined) return false;
      const shown = new Dict([[last, withResults(last, await readJob(ctx, last))]]);
      return new Outcome(shown, 0, args.outputter ?? undefined);
    },
  }),
  active: defineFunction({
    summary: 'Ask every minion what it is running.',
    params: { display_progress },
    examples: ['salt-run jobs.active'],
    run: (_, ctx) => activeJobs(ctx),
  }),
  master: defineFunction({
    summary: 'List the runners and wheel functions that are in progress, such as orchestrations.',
    params: {},
    examples: ['salt-run jobs.master'],
    run: async (_, ctx) => [...(await fleetOf(ctx).ask(LIST_RUNS, {}))],
  }),
  list_waiting: defineFunction({
    summary: 'List the jobs that the master keeps for minions which have not been handed them yet.',
    params: { minion: p.str('Only those that wait for this minion.').optional() },
    examples: ['salt-run jobs.list_waiting', 'salt-run jobs.list_waiting minion=web1'],
    run: async ({ minion }, ctx) =>
      new Dict(
        (await fleetOf(ctx).ask(LIST_WAITING, { id: minion ?? undefined })).map(({ load: job, waiting, expires }) => {
          const wait = dict({ Waiting: [...waiting], Expires: new Date(expires).toISOString() });
          return [jidOf(job), describeJob(jidOf(job), job).update(wait)];
        }),
      ),
  }),
  cancel_waiting: defineFunction({
    summary: 'Stop keeping a job, or all jobs for one minion. Lists the minions that will not get each job.',
    params: { jid: jid.optional(), minion: p.str('Only for this minion.').optional() },
    examples: ['salt-run jobs.cancel_waiting 20260316190000123456', 'salt-run jobs.cancel_waiting minion=web1'],
    run: async (args, ctx) => {
      if (args.jid === null && args.minion === null) throw new ArgumentError('Give a job ID, a minion or both.');
      const filter = { jid: args.jid ?? undefined, id: args.minion ?? undefined };
      const cancelled = await fleetOf(ctx).ask(CANCEL_WAITING, filter);
      if (truthy(cancelled)) return cancelled;
      throw new CommandError(
        'Nothing was cancelled: no such job is waiting. It may have been delivered, or have expired.',
      );
    },
  }),
};
