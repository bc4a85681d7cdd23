import { fleetOf } from '../../client/fleet-calls.js';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { eventJson } from '../../protocol/events/json.js';
import { compile } from '../../tree/state/compile.js';
import { High, splitFunction } from '../../tree/state/high.js';
import { runSteps } from '../../tree/state/run.js';
import { matchesExpression } from '../../value/expression-match.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { whileListening } from './event-buffer.js';
import { pauseFunctions } from './pause.js';
import { loadNamed, NAMED_FILES, names, prepared, renderParams, splitInput } from './request.js';

const { test, pillar, pillarenv, pillar_enc } = renderParams;
const mods = names('The SLS files, as dotted names or globs');
const saltenv = p.str('The environment to take them from').optional('base');
const queue = p.ignored('Orchestrations do not wait for each other.', false);

const orchestrateParams = {
  mods,
  saltenv,
  test,
  exclude: p.any('SLS files to leave out, or a list of `sls:` and `id:` entries').default(null),
  pillar,
  pillarenv,
  pillar_enc,
  orchestration_jid: p.ignored('The master chooses job IDs.'),
};

type Choices = Pick<Args<typeof orchestrateParams>, 'saltenv' | 'test' | 'pillar' | 'pillarenv'>;

/** Runs states in this process. It takes no lock, so orchestrations can run side by side and inside each other. */
async function runHere(a: Choices, base: Context, load: (ctx: Context) => Promise<High>): Promise<Outcome> {
  const fixed = { queue: null, concurrent: true, force: false, env: null, pillar_enc: null, localconfig: null };
  const request = { ...a, ...fixed, ...NAMED_FILES, kwargs: new Dict() };
  const outcome = await prepared(request, base, async (setup) => {
    const steps = await compile(await load(setup.ctx), setup.ctx);
    const chunks = setup.mode === 'apply' ? steps.map(({ chunk }) => chunk) : [];
    const { entries, succeeded } = await whileListening(setup.ctx, chunks, () => runSteps(steps, setup));
    return new Outcome(entries, Number(!succeeded || entries.size === 0));
  });
  return underOwnId(outcome, base);
}

function underOwnId(result: Value | Outcome, ctx: Context): Outcome {
  const { value, retcode, outputter = 'highstate' } = result instanceof Outcome ? result : new Outcome(result);
  return new Outcome(new Dict([[ctx.opts.get('id'), value]]), Number(retcode !== 0), outputter);
}

const orchestrate = defineFunction({
  summary: 'Run SLS files on the master, whose `salt.*` states direct the minions.',
  params: orchestrateParams,
  examples: ["salt-run state.orchestrate deploy pillar='{release: 42}'", 'salt-run state.orch deploy test=True'],
  run: async (a, base) => {
    const { value, retcode } = await runHere(a, base, async (ctx) => {
      const high = await loadNamed(a.mods, ctx);
      high.append('__exclude__', splitInput(a.exclude));
      return high;
    });
    return new Outcome(dict({ data: value, outputter: 'highstate', retcode }), retcode, 'highstate');
  },
});

const showSls = defineFunction({
  summary: 'Show an orchestration as rendered, without running it.',
  params: { mods, saltenv, test, queue, pillar, pillarenv, pillar_enc },
  run: async (a, ctx) => {
    const { value, retcode } = underOwnId(await ctx.invoke('state.show_sls', [], dict(a)), ctx);
    return new Outcome(value, retcode);
  },
});

/** These runners are the minion's functions of the same names, which work on any state run of this machine. */
function pausing(): FunctionTable {
  const aliases: Record<string, string[]> = { pause: ['set_pause'], resume: ['rm_pause'], soft_kill: [] };
  return Object.fromEntries(
    Object.entries(pauseFunctions).flatMap(([name, spec]) =>
      (aliases[name]?.concat(name) ?? []).map((alias) => [
        alias,
        { ...spec, examples: [`salt-run state.${alias} 20260316190000123456`] },
      ]),
    ),
  );
}

export const runners: FunctionTable = {
  ...pausing(),
  orchestrate,
  orch: orchestrate,
  sls: orchestrate,
  orchestrate_show_sls: showSls,
  orch_show_sls: showSls,
  orchestrate_high: defineFunction({
    summary: 'Run an orchestration that is given as high data.',
    params: { data: p.dict('The states by ID'), test, queue, pillar, saltenv, pillarenv },
    run: (a, ctx) => runHere(a, ctx, async () => new High(a.data)),
  }),
  orchestrate_single: defineFunction({
    summary: 'Run one state on the master.',
    params: {
      fun: p.str('The state function'),
      name: p.any('Its `name`'),
      test,
      queue,
      pillar,
      kwargs: p.extra("The state's arguments"),
    },
    examples: ["salt-run state.orchestrate_single salt.function test.ping tgt='web*'"],
    run: (a, ctx) => {
      const args = Array.from(new Dict(a.kwargs).set('name', a.name), (argument) => new Dict([argument]));
      const [module, fun] = splitFunction(a.fun);
      if (fun === undefined) throw new ArgumentError(`'${a.fun}' is not a state function, such as salt.state.`);
      const high = new High(new Dict([[str(a.name), new Dict([[module, [...args, fun]]])]]));
      return runHere({ ...a, saltenv: null, pillarenv: null }, ctx, async () => high);
    },
  }),
  event: defineFunction({
    summary: "Print the events of the master's bus as they come: a tag, a tab and JSON.",
    params: {
      tagmatch: p.str('A glob or regular expression for the tags').default('*'),
      count: p.int('End after this many; -1 is never').default(-1),
      quiet: p.bool('Print nothing, and only wait').default(false),
      sock_dir: p.unsupported('Use -c to choose a master.'),
      pretty: p.bool('Indent the data').default(false),
      node: p.oneOf('Whose bus', ['master']).default('master'),
    },
    examples: ['salt-run state.event pretty=True', "salt-run state.event 'salt/minion/*/start' count=1 quiet=True"],
    run: async (a, ctx) => {
      const { print } = ctx.job;
      if (!print && a.count < 0)
        throw new ArgumentError('Nobody would see these events. Give a count, or use salt-run.');
      let left = a.count;
      for await (const { tag, data } of await fleetOf(ctx).follow('*', ctx.signal)) {
        if (!matchesExpression(tag, a.tagmatch)) continue;
        const json = (): string => eventJson(data, { ...(a.pretty && { indent: 4, sortKeys: true }), bytesAs: str });
        if (!a.quiet && (await print?.(`${tag}\t${json()}`)) === false) break;
        if (left >= 0 && --left <= 0) break;
      }
      return new Outcome(null, 0, 'quiet');
    },
  }),
};
