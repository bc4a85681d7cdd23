import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { CallResult, MasterCall } from '../../plugin/fleet.js';
import { defineFunction, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { parseWireArgs, toWireArgs } from '../../plugin/wire-args.js';
import { eventStamp } from '../../protocol/events/bus.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';

async function call(ctx: Context, request: MasterCall): Promise<CallResult> {
  return (await import('./nested-runner.js')).callOnMaster(ctx, request);
}

/** A template must stop, rather than go on with the error's text for data. */
function resultOf({ value, threw }: CallResult): CallResult['value'] {
  if (threw) throw new CommandError(str(value).replace(/^ERROR: /, ''));
  return value;
}

/** The result with the fields that Salt gives it in the event `salt/run/<jid>/ret`. */
function fullReturn(ctx: Context, request: MasterCall, { jid, value, success }: CallResult): Dict {
  const { args, kwargs } = parseWireArgs(request.arg);
  return dict({
    fun: `${request.client}.${request.fun}`,
    jid,
    user: ctx.job.published.get('__pub_user') ?? ctx.opts.get('user'),
    fun_args: kwargs.size > 0 ? [...args, kwargs] : [...args],
    _stamp: eventStamp(),
    return: value,
    success,
  });
}

export const onMasterFunctions: FunctionTable = runningIn('daemon', {
  runner: defineFunction({
    summary: "Run a runner: from pillar, from an orchestration, or on a minion on the master's host.",
    params: {
      name: p.str('The runner'),
      arg: p.list('Its arguments').default(null),
      kwarg: p.dict('Its keyword arguments').optional(),
      full_return: p.bool('Give the job ID and success along with the result').default(false),
      saltenv: p.str('Passed on, unless it is `base`').default('base'),
      jid: p.ignored('The master chooses job IDs.'),
      kwargs: p.extra('Further keyword arguments'),
    },
    examples: ['salt-call saltutil.runner manage.up'],
    run: async (a, ctx) => {
      const kwargs = dict({ saltenv: a.saltenv === 'base' ? undefined : a.saltenv });
      kwargs.update(a.kwarg ?? new Dict()).update(a.kwargs);
      const request: MasterCall = { client: 'runner', fun: a.name, arg: toWireArgs({ args: a.arg, kwargs }) };
      const result = await call(ctx, request);
      if (!a.full_return) return new Outcome(resultOf(result), result.retcode, result.outputter);
      return fullReturn(ctx, request, result);
    },
  }),
  wheel: defineFunction({
    summary: "Run a wheel function: from pillar, from an orchestration, or on a minion on the master's host.",
    params: { name: p.str('The function'), args: p.rest('Its arguments'), kwargs: p.extra('Its keyword arguments') },
    examples: ['salt-call saltutil.wheel key.list_all'],
    run: async (a, ctx) => {
      const request: MasterCall = { client: 'wheel', fun: a.name, arg: toWireArgs(a) };
      const result = await call(ctx, request);
      return fullReturn(ctx, request, { ...result, value: resultOf(result) });
    },
  }),
});
