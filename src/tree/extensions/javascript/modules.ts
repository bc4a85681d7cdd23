import { ArgumentError, SaltError } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import type { FunctionSpec } from '../../../plugin/function.js';
import type { Plan, StateSite, StateSpec } from '../../../plugin/state.js';
import { Dict } from '../../../value/value.js';
import { callFrom } from '../contract/call-through.js';
import type { ModuleFile, ModuleKind } from '../contract/files.js';
import type { Language, Loaded } from '../contract/language.js';
import { readReport } from '../contract/report.js';
import { toValue } from './data.js';
import { evaluate } from './evaluate.js';
import type * as saltpan from './public.js';

export const JAVASCRIPT: Language = {
  functions: async (file, ctx) =>
    load<FunctionSpec>(file, ctx, 'run', (spec) => ({
      ...spec,
      run: async (call, caller) => toValue(await spec.run(call, narrowContext(file.kind, caller))),
    })),
  states: async (file, ctx) =>
    load<StateSpec>(file, ctx, 'plan', (spec, name) => {
      const { plan, planWatch } = spec;
      return {
        ...spec,
        plan: async (kwargs, caller, site) =>
          checkedPlan(await plan(kwargs, narrowContext('states', caller), narrowSite(site)), name),
        planWatch:
          planWatch &&
          (async (kwargs, caller, site) =>
            checkedPlan(await planWatch(kwargs, narrowContext('states', caller), narrowSite(site), []), name)),
      };
    }),
};

/** Loads a module's definitions, and ignores its other exports. */
function load<Spec>(
  { path, stem }: ModuleFile,
  ctx: Context,
  handler: 'run' | 'plan',
  adapt: (spec: Spec, name: string) => Spec,
): Loaded<Spec> {
  const members = new Map<string, Spec>();
  for (const [member, exported] of Object.entries(Object(evaluate(path, ctx.caches)))) {
    const fields: Record<string, unknown> = Object(exported);
    if (typeof fields[handler] !== 'function') continue;
    if (typeof fields.summary !== 'string' || typeof fields.params !== 'object' || fields.params === null) {
      throw new SaltError(`'${member}' needs a summary and params.`);
    }
    members.set(member, adapt(exported as Spec, `${stem}.${member}`));
  }
  if (members.size > 0) return { name: stem, members };
  throw new SaltError(`It exports nothing made with ${handler === 'run' ? 'defineFunction' : 'defineState'}.`);
}

/** The context holds only what `public.ts` promises, so that no module comes to depend on more. */
function narrowContext(kind: ModuleKind, ctx: Context): Context {
  const { grains, pillar, log, signal } = ctx;
  const narrow: saltpan.Context = {
    grains,
    pillar,
    signal,
    log: {
      debug: (message) => log.debug(String(message)),
      info: (message) => log.info(String(message)),
      warn: (message) => log.warn(String(message)),
      error: (message) => log.error(String(message)),
    },
    call: async (name, givenArgs = [], givenKwargs = {}) => {
      const [args, kwargs] = [toValue(givenArgs), toValue(givenKwargs)];
      if (Array.isArray(args) && kwargs instanceof Dict)
        return (await callFrom(kind, ctx, name, { args, kwargs })).value;
      throw new ArgumentError(`To call ${name}, give an array of arguments and then an object of keywords.`);
    },
  };
  return narrow as unknown as Context;
}

function narrowSite({ id, sls, saltenv, warn }: StateSite): StateSite {
  const narrow: saltpan.StateSite = { id, sls, saltenv, warn };
  return narrow as StateSite;
}

function checkedPlan(plan: Plan | undefined, state: string): Plan {
  if (typeof plan?.apply !== 'function') {
    throw new SaltError(`The plan of ${state} must return settled(), pending() or impossible().`);
  }
  return {
    predicted: readReport(toValue(plan.predicted), state),
    apply: async () => readReport(toValue(await plan.apply()), state),
  };
}
