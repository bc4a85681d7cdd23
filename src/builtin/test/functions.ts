import { setTimeout as sleep } from 'node:timers/promises';
import { CommandError, messageOf } from '../../core/errors.js';
import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { SALT_VERSION } from '../../core/version.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { repr, str } from '../../value/repr.js';
import { Dict, deepCopy, dict, Float, integer, Tuple, truthy, typeName, type Value } from '../../value/value.js';
import { providerFunctions } from './provider.js';

/** These run inside the daemon, so the arithmetic is kept to what takes a few milliseconds. */
const LARGEST_FIBONACCI = 10_000;

const anything = { args: p.rest('Any values'), kwargs: p.extra('Any keywords') };

function constant(summary: string, value: Value): FunctionSpec {
  return defineFunction({ summary, params: {}, run: () => value });
}

/** As in Salt, the job's own function also receives the fields of the publication. */
function withPublished(ctx: Context, fun: string, kwargs: Dict): Dict {
  return ctx.job.fun === fun ? kwargs.update(ctx.job.published) : kwargs;
}

function pause(seconds: number, { signal }: Context): Promise<boolean> {
  return sleep(Math.min(Math.max(seconds, 0) * 1000, LONGEST_TIMER_MS), true, { signal });
}

function timed(compute: () => Value): Tuple {
  const start = performance.now();
  return new Tuple([compute(), new Float((performance.now() - start) / 1000)]);
}

function fibonacci(position: number): Value {
  if (position < 0 || position > LARGEST_FIBONACCI) {
    throw new CommandError(`The number must be between 0 and ${LARGEST_FIBONACCI}`);
  }
  let [current, next] = [0n, 1n];
  for (let at = 0; at < position; at++) [current, next] = [next, current + next];
  return integer(current);
}

function collatz(start: number): Value[] {
  if (start < 1) throw new CommandError('The number must be positive');
  const steps: Value[] = [];
  let halved = false;
  for (let n = BigInt(start); n !== 1n; n = n % 2n === 0n ? n / 2n : n * 3n + 1n) {
    steps.push(halved ? new Float(Number(n)) : integer(n));
    halved ||= n % 2n === 0n;
  }
  return steps;
}

const className = (value: Value): string => `<class '${typeName(value)}'>`;

const versionsReport = defineFunction({
  summary: 'Give the versions of the program, its libraries and the system, as text.',
  params: {},
  run: async () => (await import('../../core/versions-report.js')).versionsReport(),
});

const options = defineFunction({
  summary: "Give the minion's options, with its grains.",
  params: {},
  run: (_, ctx) => deepCopy(ctx.opts.data).set('grains', ctx.grains),
});

const randomHash = defineFunction({
  summary: 'Give the digest of a random number.',
  params: {
    size: p.int('The largest number').default(9_999_999_999),
    hash_type: p.str('The algorithm; by default the `hash_type` option').optional(),
  },
  run: async (a, ctx) =>
    (await import('../../tree/render/digests.js')).randomDigest(a.size, a.hash_type ?? ctx.opts.get('hash_type')),
});

export const functions: FunctionTable = runningIn('daemon', {
  ping: { ...constant('Answer True, to show that the minion is up.', true), examples: ["salt '*' test.ping"] },
  true: constant('Answer True.', true),
  false: constant('Answer False.', false),
  version: constant('Give the Salt release that this minion behaves as.', SALT_VERSION),
  versions_report: versionsReport,
  versions: versionsReport,
  versions_information: defineFunction({
    summary: 'Give the versions of the program, its libraries and the system, as data.',
    params: {},
    run: async () => {
      const { versionSections } = await import('../../core/versions-report.js');
      return new Dict(Object.entries(versionSections()).map(([title, rows]) => [title, dict(rows)]));
    },
  }),
  random_hash: randomHash,
  rand_str: randomHash,
  echo: defineFunction({
    summary: 'Give the argument back.',
    params: { text: p.any('Any value') },
    run: (a) => a.text,
  }),
  outputter: defineFunction({
    summary: 'Give the argument back, to try an outputter on it.',
    params: { data: p.any('Any value') },
    run: (a) => a.data,
  }),
  sleep: defineFunction({
    summary: 'Wait, then answer True.',
    params: { length: p.number('Seconds') },
    run: (a, ctx) => pause(a.length, ctx),
  }),
  rand_sleep: defineFunction({
    summary: 'Wait for a random time, then answer True.',
    params: { max: p.number('The most seconds').default(60) },
    run: (a, ctx) => pause(Math.random() * a.max, ctx),
  }),
  retcode: defineFunction({
    summary: 'Answer True with the given exit status.',
    params: { code: p.int('The status').default(42) },
    run: (a) => new Outcome(true, a.code),
  }),
  arg: defineFunction({
    summary: 'Show the arguments as they arrived.',
    params: anything,
    examples: ["salt '*' test.arg 1 two three='{a: 3}'"],
    run: (a, ctx) => dict({ args: new Tuple(a.args), kwargs: withPublished(ctx, 'test.arg', a.kwargs) }),
  }),
  arg_clean: defineFunction({
    summary: 'Show the arguments, without the fields of the publication.',
    params: anything,
    run: (a) => dict({ args: new Tuple(a.args), kwargs: a.kwargs }),
  }),
  arg_repr: defineFunction({
    summary: "Show the arguments in Python's notation.",
    params: anything,
    run: (a, ctx) =>
      dict({ args: repr(new Tuple(a.args)), kwargs: repr(withPublished(ctx, 'test.arg_repr', a.kwargs)) }),
  }),
  arg_type: defineFunction({
    summary: 'Show the type of each argument.',
    params: anything,
    run: (a, ctx) => {
      const kwargs = Array.from(
        withPublished(ctx, 'test.arg_type', a.kwargs),
        ([key, value]) => [key, className(value)] as const,
      );
      return dict({ args: a.args.map(className), kwargs: new Dict(kwargs) });
    },
  }),
  kwarg: defineFunction({
    summary: 'Show the keyword arguments as they arrived.',
    params: { kwargs: anything.kwargs },
    run: (a, ctx) => withPublished(ctx, 'test.kwarg', a.kwargs),
  }),
  fib: defineFunction({
    summary: 'Give a Fibonacci number and the seconds that it took.',
    params: { num: p.int(`Its position, up to ${LARGEST_FIBONACCI}`) },
    run: (a) => timed(() => fibonacci(a.num)),
  }),
  collatz: defineFunction({
    summary: 'Give a Collatz sequence and the seconds that it took.',
    params: { start: p.int('Its first number') },
    run: (a) => timed(() => collatz(a.start)),
  }),
  exception: defineFunction({
    summary: 'Fail as a faulty function would.',
    params: { message: p.str('What the failure says').default('Test Exception') },
    run: (a) => {
      throw new Error(a.message);
    },
  }),
  assertion: defineFunction({
    summary: 'Fail unless the argument is true.',
    params: { assertion: p.any('Any value') },
    run: (a) => {
      if (!truthy(a.assertion)) throw new CommandError(`AssertionError: ${repr(a.assertion)} is not true`);
      return null;
    },
  }),
  raise_exception: defineFunction({
    summary: 'Fail with a message. Templates use it to stop a render.',
    params: { name: p.str('The kind of failure, such as `ValueError`'), ...anything },
    run: (a) => {
      throw new CommandError(`${a.name}: ${a.args.map(str).join(', ')}`);
    },
  }),
  get_opts: options,
  opts_pkg: options,
  conf_test: defineFunction({
    summary: 'Give the option `test.foo`.',
    params: {},
    run: (_, ctx) => ctx.call('config.option', ['test.foo']),
  }),
  ...providerFunctions,
  cross_test: defineFunction({
    summary: 'Call another function.',
    params: { func: p.str('Its name'), args: p.list('Its arguments').default(null) },
    runsIn: 'job process',
    run: (a, ctx) => ctx.invoke(a.func, a.args),
  }),
  try: defineFunction({
    summary: 'Call another function, and give None if it fails.',
    params: {
      module: p.str('Its name'),
      return_try_exception: p.bool("Give the failure's message instead of None").default(false),
      kwargs: p.extra('Its arguments'),
    },
    runsIn: 'job process',
    run: async (a, ctx) => {
      try {
        return await ctx.call(a.module, [], a.kwargs);
      } catch (error) {
        ctx.signal.throwIfAborted();
        return a.return_try_exception ? messageOf(error) : null;
      }
    },
  }),
});
