import { messageOf } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { JobReturn } from '../../plugin/fleet.js';
import { type Args, p } from '../../plugin/params.js';
import { defineState, failed, impossible, pending, type Report, type StateTable } from '../../plugin/state.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import { names } from '../state/request.js';
import { checkUnknown, Dispatch, dispatchParams } from './dispatch.js';

const stateParams = {
  name: p.str('A label for the step'),
  highstate: p.bool('Apply what the top file assigns').optional(),
  top: p.str('Apply what this other top file assigns').optional(),
  sls: names('Apply these SLS files').default(null),
  saltenv: p.str('The environment to take states from').optional(),
  pillarenv: p.str('The environment to take pillar from').optional(),
  pillar: p.dict("Pillar to merge over the minions' own").optional(),
  test: p.bool('Only report what would change. In a dry run of the orchestration it is always on').optional(),
  exclude: p.any('SLS files or IDs to leave out').default(null),
  queue: p.any("Wait for a minion's other state runs instead of failing").default(false),
  concurrent: p.bool('Run even while another state run does').default(false),
  orchestration_jid: p.any('Has no effect, as in Salt').default(null),
  ...dispatchParams,
};

const functionParams = {
  name: p.str('The execution function'),
  arg: p.any('Its arguments, as a list').default(null),
  kwarg: p.dict('Its keyword arguments').optional(),
  fail_function: p
    .str('A function on the master that is given each result, and answers False for a failure')
    .optional(),
  ...dispatchParams,
};

export const minionStates: StateTable = {
  state: defineState({
    summary: 'Apply states on minions, as a step of an orchestration.',
    params: stateParams,
    plan: (a, ctx, site) => {
      checkUnknown(a, site);
      if (!a.highstate && !a.top && a.sls.length === 0) {
        return impossible('No highstate or sls specified, no execution made');
      }
      return {
        ...pending('The states would be applied.', new Dict(), () => applyStates(a, ctx)),
        predict: () => applyStates({ ...a, test: true }, ctx),
      };
    },
  }),
  function: defineState({
    summary: 'Run an execution function on minions, as a step of an orchestration.',
    params: functionParams,
    plan: async (a, ctx, site) => {
      checkUnknown(a, site);
      if (typeof a.arg === 'string') site.warn("Please specify 'arg' as a list of arguments.");
      if (a.fail_function !== null) await ctx.catalog.functions.get(a.fail_function);
      const comment = `Function ${a.name} would be executed on target ${str(a.tgt)}`;
      return pending(comment, new Dict(), () => callFunction(a, ctx));
    },
  }),
};

async function applyStates(a: Args<typeof stateParams>, ctx: Context): Promise<Report> {
  const { test, pillar, pillarenv, saltenv, exclude, queue, concurrent } = a;
  const given = dict({ test, pillar: pillar?.size ? pillar : null, pillarenv, saltenv, exclude, queue, concurrent });
  const kwargs = new Dict([...given].filter(([, value]) => value !== null));
  const [fun, ...args] = a.highstate ? ['state.highstate'] : a.top ? ['state.top', a.top] : ['state.sls', a.sls.join()];
  const isFailure = ({ value, retcode }: JobReturn): boolean => retcode !== 0 || !isStateRun(value);
  const job = await new Dispatch(a).run({ fun, args, kwargs, isFailure }, ctx);
  if (job.results.length === 0 && a.expect_minions) return failed('No minions returned');
  const changed = new Map(job.results.filter(([id, run]) => job.hasFailed(id) || hasChanges(run)));
  const changes = dict(changed.size > 0 ? { out: 'highstate', ret: new Dict(changed) } : {});
  if (!job.succeeded) {
    const faults = job.failed.flatMap((id) => (job.isSilent(id) ? [] : whyNoRun(id, changed.get(id) ?? null)));
    return reportOn(job, false, [`Run failed on minions: ${job.failedOrStopped.join(', ')}`, ...faults], changes);
  }
  const unchanged = job.results.flatMap(([id]) => (changed.has(id) ? [] : [id]));
  const sentences = [
    'States ran successfully.',
    ...(changed.size > 0 ? [`Updating ${[...changed.keys()].join(', ')}.`] : []),
    ...(unchanged.length > 0 ? [`No changes made to ${unchanged.join(', ')}.`] : []),
  ];
  return reportOn(job, test && changed.size > 0 ? null : true, [sentences.join(' ')], changes);
}

function isStateRun(value: Value): value is Dict {
  return value instanceof Dict && [...value.values()].every((entry) => entry instanceof Dict);
}

function hasChanges(run: Value): boolean {
  return (
    run instanceof Dict && [...run.values()].some((entry) => entry instanceof Dict && truthy(entry.get('changes')))
  );
}

function whyNoRun(id: string, value: Value): string[] {
  if (isStateRun(value)) return [];
  const errors = sequenceOf(value)?.map(str).join('; ');
  return [`Minion ${id} returned ${errors ? `errors: ${errors}` : `${repr(value)} instead of a state result.`}`];
}

async function callFunction(a: Args<typeof functionParams>, ctx: Context): Promise<Report> {
  const { name: fun, arg, fail_function } = a;
  const args = typeof arg === 'string' ? arg.split(/\s+/).filter(Boolean) : p.list('').coerce(arg);
  const isFailure = async ({ value, retcode }: JobReturn): Promise<boolean> =>
    retcode !== 0 || value === false || (fail_function !== null && !(await approves(fail_function, value, ctx)));
  const job = await new Dispatch(a).run({ fun, args, kwargs: a.kwarg ?? new Dict(), isFailure }, ctx);
  if (job.results.length === 0) return reportOn(job, false, ['No minions responded'], new Dict());
  const summary = job.succeeded
    ? 'Function ran successfully.'
    : `Running function ${fun} failed on minions: ${job.failedOrStopped.join(', ')}`;
  const answered = job.results.flatMap(([id]) => (job.isSilent(id) ? [] : [id]));
  const where = answered.length > 0 ? ` Function ${fun} ran on ${answered.join(', ')}.` : '';
  return reportOn(job, job.succeeded, [summary + where], dict({ ret: new Dict(job.results) }));
}

/** A `fail_function` that throws for one minion must not lose the results of the others. */
async function approves(failFunction: string, value: Value, ctx: Context): Promise<boolean> {
  try {
    return truthy(await ctx.call(failFunction, [value]));
  } catch (error) {
    ctx.log.error(`The fail_function ${failFunction} failed: ${messageOf(error)}`);
    return false;
  }
}

function reportOn(job: Dispatch, result: boolean | null, lines: readonly string[], changes: Dict): Report {
  return { result, comment: [...lines, ...job.notes].join('\n'), changes, extra: dict({ __jid__: job.jid }) };
}
