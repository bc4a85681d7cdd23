import { setTimeout as sleep } from 'node:timers/promises';
import { fleetOf } from '../../client/fleet-calls.js';
import { defineFunction, type FunctionSpec, type FunctionTable } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, Tuple } from '../../value/value.js';

const STREAM_STEPS = 100;
const PLACEHOLDERS: Readonly<Record<string, string>> = {
  us: 'foo bar baz qux quux quuz corge grault garply waldo fred plugh xyzzy thud',
  uk: 'wibble wobble wubble flob',
};

const showArguments: FunctionSpec = defineFunction({
  summary: 'Show the arguments as they arrived.',
  params: { args: p.rest('Anything.'), kwargs: p.extra('Anything.') },
  run: ({ args, kwargs }) => dict({ args: new Tuple(args), kwargs: new Dict(kwargs) }),
});

export const runners: FunctionTable = {
  arg: showArguments,
  raw_arg: showArguments,
  get_opts: defineFunction({
    summary: "Give the master's options.",
    params: {},
    run: (_, ctx) => deepCopy(ctx.opts.data),
  }),
  metasyntactic: defineFunction({
    summary: 'List the placeholder names that programmers use.',
    params: { locality: p.str('us or uk.').default('us') },
    run: ({ locality }) =>
      Object.hasOwn(PLACEHOLDERS, locality) ? (PLACEHOLDERS[locality]?.split(' ') ?? null) : null,
  }),
  sleep: defineFunction({
    summary: 'Print the number of seconds, wait, then answer True.',
    params: { s_time: p.any('Seconds.').default(10) },
    run: async (a, ctx) => {
      await ctx.job.print?.(str(a.s_time));
      return ctx.call('test.sleep', [a.s_time]);
    },
  }),
  stdout_print: defineFunction({
    summary: 'Print `foo` and answer `bar`.',
    params: {},
    run: async (_, ctx) => {
      await ctx.job.print?.('foo');
      return 'bar';
    },
  }),
  stream: defineFunction({
    summary: 'Fire progress events for ten seconds, then answer True.',
    params: {},
    run: async (_, ctx) => {
      for (let percent = 1; percent < STREAM_STEPS; percent++) {
        const message = `Runner is ${percent}% done`;
        await fleetOf(ctx).fire(`salt/run/${ctx.job.jid}/progress`, dict({ message }));
        await ctx.job.print?.(message);
        await sleep(100, undefined, { signal: ctx.signal });
      }
      return true;
    },
  }),
};
