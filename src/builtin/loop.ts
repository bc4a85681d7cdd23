import { setTimeout as sleep } from 'node:timers/promises';
import { messageOf } from '../core/errors.js';
import { COMPARISONS } from '../languages/jinja/python/operators.js';
import { contains, lengthOf, listOf } from '../languages/jinja/python/sequences.js';
import { pure } from '../languages/jinja/runtime/native.js';
import { NativeFunction } from '../languages/jinja/runtime/objects.js';
import { matchesData } from '../languages/target/data-match.js';
import type { Context } from '../plugin/context.js';
import { p } from '../plugin/params.js';
import { defineState, failed, impossible, pending, type StateTable, succeeded } from '../plugin/state.js';
import { SaltFunctions } from '../tree/render/salt-object.js';
import { fnmatch } from '../value/glob.js';
import { str } from '../value/repr.js';
import { Dict, dict, Float, truthy, type Value } from '../value/value.js';

type Comparator = (result: Value, expected: Value) => boolean;

const OPERATORS: ReadonlyMap<string, Comparator> = new Map<string, Comparator>([
  ['eq', COMPARISONS['==']],
  ['ne', COMPARISONS['!=']],
  ['lt', COMPARISONS['<']],
  ['le', COMPARISONS['<=']],
  ['gt', COMPARISONS['>']],
  ['ge', COMPARISONS['>=']],
  ['contains', contains],
  ['is_', (result, expected) => result === expected],
  ['is_not', (result, expected) => result !== expected],
  [
    'data.subdict_match',
    (result, expected) => result instanceof Dict && matchesData(result, str(expected), ':', matchesInAnyCase),
  ],
]);

/** The functions of Python's that a condition may call. */
const PYTHON_FUNCTIONS: Readonly<Record<string, (value: Value) => Value>> = {
  len: lengthOf,
  str,
  bool: truthy,
  int: (value) => Math.trunc(p.number('').coerce(value)),
  float: (value) => new Float(p.number('').coerce(value)),
  any: (value) => listOf(value).some(truthy),
  all: (value) => listOf(value).every(truthy),
};

const name = p.str('The execution function');
const positional = p.list('Its arguments').default(null);
const keywords = p.dict('Its keyword arguments').optional();
const timing = {
  period: p.number('Seconds between tries').default(1),
  timeout: p.number('Seconds after which no further try starts').default(60),
};

function matchesInAnyCase(text: string, pattern: string): boolean {
  return fnmatch(text, pattern.toLowerCase());
}

/** Jinja's expressions have Python's meaning, so the template engine evaluates the condition. */
async function holds(condition: string, m_ret: Value, ctx: Context): Promise<boolean> {
  // Jinja spells the test `is None` in lower case. Quoted text is matched only to be left alone.
  const expression = condition.replace(
    /'(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|\b(is\s+(?:not\s+)?(?:None|True|False))\b/g,
    (whole, test?: string) => test?.toLowerCase() ?? whole,
  );
  const variables = dict({ m_ret, __salt__: new SaltFunctions(ctx), __grains__: ctx.grains, __pillar__: ctx.pillar });
  for (const [key, body] of Object.entries(PYTHON_FUNCTIONS))
    variables.set(key, new NativeFunction(key, pure('x', body)));
  // The config's own delimiters and its tolerance of undefined names are for the tree's templates.
  const opts = ctx.opts.with(dict({ jinja_env: new Dict(), allow_undefined: false }));
  const source = `{% if (${expression}) %}met{% endif %}`;
  const { data } = await ctx
    .derive({ opts })
    .render({ source, file: 'condition', saltenv: 'base', pipe: 'jinja', variables });
  return data === 'met';
}

async function repeat(
  { period, timeout }: { readonly period: number; readonly timeout: number },
  { signal }: Context,
  attempt: () => Promise<boolean>,
): Promise<{ met: boolean; attempts: number }> {
  const deadline = performance.now() + timeout * 1000;
  for (let attempts = 1; ; attempts++) {
    if (await attempt()) return { met: true, attempts };
    const left = deadline - performance.now();
    await sleep(Math.max(0, Math.min(period * 1000, left)), undefined, { signal });
    if (period * 1000 >= left) return { met: false, attempts };
  }
}

export const states: StateTable = {
  until: defineState({
    summary: 'Call a function again and again until a condition holds for its result.',
    params: {
      name,
      m_args: positional,
      m_kwargs: keywords,
      condition: p.str('An expression about the result, `m_ret`').optional(),
      ...timing,
    },
    plan: async ({ condition, ...a }, ctx) => {
      if (!(await ctx.catalog.functions.find(a.name))) return impossible(`Cannot find module ${a.name}`);
      if (condition === null) return impossible('An exit condition must be specified');
      return pending(`The execution module ${a.name} will be run`, new Dict(), async () => {
        const call = async (): Promise<Value> => ctx.call(a.name, a.m_args, a.m_kwargs ?? undefined);
        const { met } = await repeat(a, ctx, async () => holds(condition, await call(), ctx));
        return met
          ? succeeded(`Condition ${condition} was met`)
          : failed(`Timed out while waiting for condition ${condition}`);
      });
    },
  }),
  until_no_eval: defineState({
    summary: 'Call a function again and again until it gives the expected result.',
    params: {
      name,
      expected: p.any('What the result is compared with'),
      compare_operator: p
        .str(`One of ${[...OPERATORS.keys()].join(', ')}, or a function that takes the result and \`expected\``)
        .default('eq'),
      ...timing,
      init_wait: p.number('Seconds before the first try').default(0),
      args: positional,
      kwargs: keywords,
    },
    plan: async (a, ctx) => {
      const { functions } = ctx.catalog;
      const operator = OPERATORS.get(a.compare_operator);
      // An earlier state may bring either function, so a dry run does not look for them.
      return pending(`Would have waited for "${a.name}" to produce "${str(a.expected)}".`, new Dict(), async () => {
        if (!(await functions.find(a.name))) return failed(`Module.function "${a.name}" is unavailable.`);
        if (!operator && !(await functions.find(a.compare_operator)))
          return failed(`Invalid operator "${a.compare_operator}" supplied.`);
        await sleep(a.init_wait * 1000, undefined, { signal: ctx.signal });
        try {
          const { met, attempts } = await repeat(a, ctx, async () => {
            const result = await ctx.call(a.name, a.args, a.kwargs ?? undefined);
            return operator?.(result, a.expected) ?? truthy(await ctx.call(a.compare_operator, [result, a.expected]));
          });
          return met
            ? succeeded(`Call provided the expected results in ${attempts} attempts`)
            : failed(`Call did not produce the expected result after ${attempts} attempts`);
        } catch (error) {
          ctx.signal.throwIfAborted();
          return failed(`Exception occurred while executing ${a.name}: ${messageOf(error)}`);
        }
      });
    },
  }),
};
