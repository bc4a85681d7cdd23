import type { BatchSettings } from '../client/batch.js';
import { runReportedBatch } from '../client/reported-batch.js';
import { describeSilence } from '../client/silence.js';
import { bind } from '../plugin/bind.js';
import type { JobEvent, JobRequest } from '../plugin/fleet.js';
import { type Args, type Params, p } from '../plugin/params.js';
import { returnerFields, returnerParams } from '../plugin/returner-params.js';
import { toWireArgs } from '../plugin/wire-args.js';
import { Dict, dict, Float, sequenceOf, type Value } from '../value/value.js';
import type { ApiClient, CommandScope } from './command.js';

const ONLY_PRINTS = 'It changes only what a command prints.';

const JOB = {
  tgt: p.any('The target'),
  fun: p.strings('The function, or a list of them'),
  arg: p.list('Positional arguments').default([]),
  kwarg: p.dict('Keyword arguments').optional(),
  tgt_type: p.str('The kind of target').default('glob'),
  delimiter: p.str('What separates the keys of a grain or pillar target').optional(),
  timeout: p.number('Seconds to wait for a minion that is not running the job').optional(),
  gather_job_timeout: p.number('Seconds to wait for it to say whether it is').optional(),
  metadata: p.any('Data to keep with the job').optional(),
  full_return: p.bool('Give each exit status and the job ID too').default(false),
  expect_minions: p.bool('Say why a minion did not return, instead of giving False').default(true),
  ...returnerParams,
  jid: p.unsupported('The master chooses job IDs.'),
  raw: p.unsupported('Read events from /events.'),
  expr_form: p.unsupported("Salt no longer reads it either; use 'tgt_type'.", 'glob'),
  batch: p.unsupported("Use the client 'local_batch'."),
  show_jid: p.ignored(ONLY_PRINTS),
  show_timeout: p.ignored(ONLY_PRINTS),
  verbose: p.ignored(ONLY_PRINTS),
};

const BATCH = {
  ...JOB,
  batch: p.str('How many minions run it at once').default('10%'),
  batch_wait: p.number('Seconds for which a finished minion keeps its place').default(0),
  failhard: p.bool('Start no further minion after a failure').optional(),
};

const SUBSET = { ...JOB, subset: p.int('How many minions run it').default(3), sub: p.int('Its older name').optional() };

type JobArgs = Args<Omit<typeof JOB, 'batch'>>;
type ResultFormat = Partial<Pick<JobArgs, 'full_return' | 'expect_minions'>>;
type MinionOutcome = Extract<JobEvent, { type: 'return' | 'silent' }>;

function fieldsOf<P extends Params>(params: P, fields: Dict, { log }: CommandScope): Args<P> {
  // Clients that also serve old releases of Salt send the kind of target under both names.
  const kwargs = new Dict(
    [...fields].filter(([name, value]) => name !== 'expr_form' || value !== fields.get('tgt_type')),
  );
  return bind(params, { args: [], kwargs }, { warn: (message) => log.warn(message) });
}

/** A job ID is too large for the integers of the wire format. */
export function keepingJobIds(value: Value): Value {
  return typeof value === 'bigint' && /^\d{20}$/.test(String(value)) ? String(value) : value;
}

function requestOf(job: JobArgs, fields: Dict, { opts }: CommandScope): JobRequest {
  const { tgt, tgt_type, delimiter, gather_job_timeout: gather, metadata } = job;
  return {
    target: { expression: tgt, type: tgt_type, delimiter: delimiter ?? undefined },
    fun: sequenceOf(fields.get('fun')) ? job.fun : job.fun.join(),
    arg: toWireArgs({ args: job.arg.map(keepingJobIds), kwargs: job.kwarg ?? new Dict() }),
    timeout: job.timeout ?? opts.get('timeout'),
    extra: dict({
      metadata: metadata ?? undefined,
      gather_job_timeout: gather === null ? undefined : new Float(gather),
    }).update(returnerFields(job)),
  };
}

function resultOf(event: MinionOutcome, jid: string, { full_return, expect_minions }: ResultFormat): Value {
  if (event.type === 'return') {
    return full_return ? dict({ ret: event.value, out: event.outputter, retcode: event.retcode, jid }) : event.value;
  }
  if (!expect_minions) return false;
  const ret = describeSilence(event, jid);
  return full_return ? dict({ out: 'no_return', ret, retcode: 1 }) : ret;
}

/** Yields each minion's result as it ends. A minion that the batch left out gets a reason instead. */
async function* batchResults(
  request: JobRequest,
  settings: BatchSettings,
  format: ResultFormat,
  { user, signal }: CommandScope,
): AsyncGenerator<[id: string, result: Value]> {
  for await (const event of runReportedBatch(user.fleet, request, settings, signal)) {
    if (event.type === 'return' || event.type === 'silent') yield [event.id, resultOf(event, event.jid ?? '', format)];
    else if (event.type === 'absent')
      yield [event.id, 'Minion did not return. It did not answer a ping, so it was not sent the job.'];
    else if (event.type === 'skipped')
      yield [event.id, `Minion did not return. It was not sent the job, because of ${event.because}.`];
  }
}

export const local: ApiClient = async (fields, scope) => {
  const job = fieldsOf(JOB, fields, scope);
  const results = new Dict();
  let jid = '';
  for await (const event of scope.user.fleet.run(requestOf(job, fields, scope), scope.signal)) {
    if (event.type === 'published') jid = event.jid ?? '';
    else if (event.type !== 'progress') results.set(event.id, resultOf(event, jid, job));
  }
  return [results];
};

export const localAsync: ApiClient = async (fields, scope) => {
  const request = { ...requestOf(fieldsOf(JOB, fields, scope), fields, scope), detach: true };
  let started = new Dict();
  for await (const event of scope.user.fleet.run(request, scope.signal)) {
    if (event.type === 'published' && event.jid) started = dict({ jid: event.jid, minions: [...event.minions] });
  }
  return [started];
};

/** As in Salt, each minion is an answer of its own, and `full_return` changes nothing. */
export const localBatch: ApiClient = async (fields, scope) => {
  const job = fieldsOf(BATCH, fields, scope);
  const settings = { size: job.batch, wait: job.batch_wait, failhard: job.failhard ?? scope.opts.get('failhard') };
  const answers: Value[] = [];
  const results = batchResults(requestOf(job, fields, scope), settings, { expect_minions: job.expect_minions }, scope);
  for await (const result of results) answers.push(new Dict([result]));
  return answers;
};

export const localSubset: ApiClient = async (fields, scope) => {
  const job = fieldsOf(SUBSET, fields, scope);
  const answer = new Dict();
  const results = batchResults(requestOf(job, fields, scope), { subset: job.sub ?? job.subset }, job, scope);
  for await (const [id, result] of results) answer.set(id, result);
  return [answer];
};
