import { ArgumentError } from '../../core/errors.js';
import type { CallResult, MasterCall } from '../../plugin/fleet.js';
import { p } from '../../plugin/params.js';
import { defineState, pending, type Report, type StateSpec, type StateTable } from '../../plugin/state.js';
import { toWireArgs } from '../../plugin/wire-args.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { callOnMaster } from '../saltutil/nested-runner.js';

function hasSucceeded({ success, value }: CallResult): boolean {
  if (!(value instanceof Dict)) return success;
  return success && !value.has('Error') && value.get('result') !== false && value.get('success') !== false;
}

function callingState(client: MasterCall['client'], label: string): StateSpec {
  return defineState({
    summary: `Run a ${client} function, as a step of an orchestration.`,
    params: {
      name: p.str(`The ${client} function`),
      arg: p.list('Its positional arguments').default(null),
      kwarg: p.dict('Its keyword arguments, for those that share a name with an argument of every state').optional(),
      saltenv: p.str('Passed on, if the function takes it').optional(),
      kwargs: p.extra('Its keyword arguments'),
    },
    plan: async ({ name: fun, arg, kwarg, saltenv, kwargs }, ctx) => {
      const spec = await ctx.catalog[client === 'wheel' ? 'wheel' : 'runners'].get(fun);
      if (saltenv !== null && Object.hasOwn(spec.params, 'saltenv')) kwargs.set('saltenv', saltenv);
      const call = { client, fun, arg: toWireArgs({ args: arg, kwargs: kwargs.update(kwarg ?? []) }) };
      return pending(`${label} function '${fun}' would be executed.`, new Dict(), async () => {
        const outcome = await callOnMaster(ctx, call);
        const result = hasSucceeded(outcome);
        const comment = `${label} function '${fun}' ${result ? 'executed' : 'failed'}.`;
        return { result, comment, changes: dict({ return: outcome.value }), extra: dict({ __jid__: outcome.jid }) };
      });
    },
  });
}

export const masterStates: StateTable = {
  runner: callingState('runner', 'Runner'),
  wheel: callingState('wheel', 'Wheel'),
  parallel_runners: defineState({
    summary: 'Run several runners at once, as a step of an orchestration.',
    toleratesUnknown: true,
    params: {
      name: p.str('A label for the step'),
      runners: p.any("For each label, a list with the runner's `name`, which defaults to the label, and its `kwarg`"),
    },
    plan: async ({ runners }, ctx) => {
      const calls = callsIn(runners);
      for (const [, { fun }] of calls) await ctx.catalog.runners.get(fun);
      const comment = `The runners ${calls.map(([label]) => label).join(', ')} would be executed.`;
      return pending(comment, new Dict(), async () =>
        summarise(
          await Promise.all(calls.map(async ([label, call]) => [label, await callOnMaster(ctx, call)] as const)),
        ),
      );
    },
  }),
};

function callsIn(runners: Value): [string, MasterCall][] {
  const table = typeof runners === 'string' ? new Dict([[runners, null]]) : runners;
  if (!(table instanceof Dict)) throw new ArgumentError('The runners parameter must be a string or dict.');
  return Array.from(table, ([label, written]) => {
    const settings = new Dict();
    for (const item of p.list('').coerce(written)) if (item instanceof Dict) settings.update(item);
    const stray = [...settings.keys()].find((key) => key !== 'name' && key !== 'kwarg');
    const kwargs = settings.get('kwarg') ?? new Dict();
    if (stray !== undefined || !(kwargs instanceof Dict)) {
      throw new ArgumentError(`The runner ${repr(label)} takes a 'name' and a mapping as 'kwarg', and nothing else.`);
    }
    const fun = str(settings.get('name') ?? label);
    return [str(label), { client: 'runner', fun, arg: toWireArgs({ args: [], kwargs }) }];
  });
}

/** If every runner is an orchestration that succeeded, only their changes are shown. */
function summarise(outcomes: readonly (readonly [string, CallResult])[]): Report {
  const failures = outcomes.flatMap(([label, outcome]) => (hasSucceeded(outcome) ? [] : [label]));
  const whole = dict({ ret: new Dict(outcomes.map(([label, { value }]) => [label, value])) });
  if (failures.length > 0) {
    const comment = `${failures.length === 1 ? 'Runner' : 'Runners'} ${failures.join(', ')} failed.`;
    return { result: false, comment, changes: whole };
  }
  const runs = outcomes.map(([label, { value }]) => [label, orchestrated(value)] as const);
  const changes = runs.every(([, run]) => run !== null) ? changesIn(new Dict(runs)) : whole;
  return { result: true, comment: 'All runner functions executed successfully.', changes };
}

function orchestrated(value: Value): Value {
  return value instanceof Dict && value.get('outputter') === 'highstate' ? (value.get('data') ?? null) : null;
}

/** The tree with each state's entry replaced by its changes, and without the branches that have none. */
function changesIn(tree: Dict): Dict {
  const found = new Dict();
  for (const [key, branch] of tree) {
    if (!(branch instanceof Dict)) continue;
    const own = branch.get('changes') ?? changesIn(branch);
    const shown = own instanceof Dict && own.get('out') === 'highstate' ? own.get('ret') : own;
    if (truthy(shown)) found.set(key, shown ?? null);
  }
  return found;
}
