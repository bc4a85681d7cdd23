import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { CallResult, MasterCall } from '../../plugin/fleet.js';
import { defineFunction, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { toWireArgs } from '../../plugin/wire-args.js';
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
      const result = await call(ctx, { client: 'runner', fun: a.name, arg: toWireArgs({ args: a.arg, kwargs }) });
      if (!a.full_return) return new Outcome(resultOf(result), result.retcode, result.outputter);
      return dict({ fun: `runner.${a.name}`, jid: result.jid, return: result.value, success: result.success });
    },
  }),
  wheel: defineFunction({
    summary: "Run a wheel function: from pillar, from an orchestration, or on a minion on the master's host.",
    params: { name: p.str('The function'), args: p.rest('Its arguments'), kwargs: p.extra('Its keyword arguments') },
    examples: ['salt-call saltutil.wheel key.list_all'],
    run: async (a, ctx) => {
      const result = await call(ctx, { client: 'wheel', fun: a.name, arg: toWireArgs(a) });
      return dict({ fun: `wheel.${a.name}`, jid: result.jid, return: resultOf(result), success: result.success });
    },
  }),
});
