import { readFile } from 'node:fs/promises';
import { ArgumentError, SaltError, undefinedIfMissing } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome, runningIn } from '../../plugin/function.js';
import { type Args, p } from '../../plugin/params.js';
import { findSetting, settingSources } from '../../plugin/settings.js';
import { defaultSaltenv } from '../../tree/render/templates.js';
import { Arguments } from '../../tree/state/arguments.js';
import { findState } from '../../tree/state/call.js';
import type { Chunk } from '../../tree/state/chunk.js';
import { compile } from '../../tree/state/compile.js';
import { disabledPatterns, whyFileDisabled } from '../../tree/state/disabled.js';
import { Step } from '../../tree/state/graph.js';
import { CompileError, declared, High, splitFunction } from '../../tree/state/high.js';
import { loadFile, loadSelection, type Selection } from '../../tree/state/load.js';
import { Origin } from '../../tree/state/origin.js';
import { runSteps } from '../../tree/state/run.js';
import { reload, type Setup } from '../../tree/state/setup.js';
import { SlsTree } from '../../tree/state/sls-tree.js';
import { selectFromTop } from '../../tree/state/top.js';
import { str } from '../../value/repr.js';
import { Dict, dict, truthy, type Value } from '../../value/value.js';
import { minionKinds, sync } from '../saltutil/sync-modules.js';
import {
  loadNamed,
  NAMED_FILES,
  names,
  RETCODE,
  type RunArgs,
  runParams,
  splitInput,
  withStateLock,
} from './request.js';

type Answer = Promise<Value | Outcome>;

const { test, queue, kwargs, saltenv, pillar, pillarenv } = runParams;
const mods = names('The SLS files, as dotted names or globs');
const exclude = p.any('SLS files to leave out, or a list of `sls:` and `id:` entries').default(null);
const highstateParams = {
  ...runParams,
  exclude,
  whitelist: names("Run only these of the top file's SLS files").default(null),
};
// Only `mods` is taken by position, so that `state.apply web db` is refused instead of setting `test`.
const applyParams = { mods: mods.default(null), ...{ kwargs }, ...highstateParams };

export const applyFunctions: FunctionTable = runningIn('state run', {
  apply: defineFunction({
    summary: 'Apply the named SLS files or, given none, all that the top file assigns.',
    params: applyParams,
    examples: ["salt '*' state.apply", "salt 'web*' state.apply nginx,app pillar='{release: 42}'"],
    run: apply,
  }),
  test: defineFunction({
    summary: 'Show what `state.apply` would change, without changing anything.',
    params: applyParams,
    run: (a, ctx) => apply({ ...a, test: true }, ctx),
  }),
  highstate: defineFunction({
    summary: 'Apply all that the top file assigns to this minion.',
    params: highstateParams,
    run: (a, ctx) => highstate(a, ctx),
  }),
  top: defineFunction({
    summary: 'Apply all that another top file assigns to this minion.',
    params: { topfn: p.str("The top file's path within the environment"), ...highstateParams },
    run: (a, ctx) => highstate(a, ctx, a.topfn),
  }),
  sls: defineFunction({
    summary: 'Apply the named SLS files.',
    params: { mods, ...{ test, exclude, queue }, ...runParams },
    run: sls,
  }),
  sls_id: defineFunction({
    summary: 'Apply one ID from the named SLS files, with the states that it needs.',
    params: { id_: p.str('The ID'), mods, ...runParams },
    examples: ["salt '*' state.sls_id nginx-config nginx"],
    run: (a, ctx) => slsId(a.id_, a, ctx),
  }),
  orchestrate: defineFunction({
    summary: 'Apply the named SLS files, and give the result as an orchestration does. It is for masterless minions.',
    params: { mods, ...{ saltenv, test, exclude, pillar, pillarenv }, ...runParams },
    // An orchestration never waits for another run.
    runsIn: 'job process',
    async run(a, ctx) {
      const result = await sls({ ...a, concurrent: true }, ctx);
      const { value, retcode } = result instanceof Outcome ? result : new Outcome(result);
      const [data, status] = [new Dict([[ctx.opts.get('id'), value]]), Number(retcode !== 0)];
      return new Outcome(dict({ data, outputter: 'highstate', retcode: status }), status, 'highstate');
    },
  }),
  high: defineFunction({
    summary: 'Apply states given as high data, which is what `state.show_sls` prints.',
    params: { data: p.dict('The states by ID'), ...runParams },
    run: (a, ctx) => withStateLock(a, ctx, (setup) => applyHigh(new High(a.data), a, setup)),
  }),
  template: defineFunction({
    summary: "Apply an SLS file from the minion's own disk.",
    params: { tem: p.str("The file's path"), ...{ queue }, ...runParams },
    run: (a, ctx) => {
      const path = a.tem.endsWith('.sls') ? a.tem : `${a.tem}.sls`;
      return withStateLock(a, ctx, async (setup) => applyText(path, await readLocalSls(path), a, setup));
    },
  }),
  template_str: defineFunction({
    summary: 'Apply the text of an SLS file.',
    params: { tem: p.str('The text'), ...{ queue }, ...runParams },
    run: (a, ctx) => withStateLock(a, ctx, (setup) => applyText('<template-str>', a.tem, a, setup)),
  }),
  single: defineFunction({
    summary: 'Apply one state function.',
    params: {
      fun: p.str('The state function'),
      name: p.any('Its `name`'),
      ...runParams,
      // These names belong to the state.
      ...{ env: p.any('Passed to the state').default(null), force: p.any('Passed to the state').default(null) },
      kwargs: p.extra("The state's arguments"),
    },
    examples: ["salt '*' state.single file.directory /srv/app mode=750"],
    run: ({ env, force, ...a }, ctx) => {
      const [state, fun] = splitFunction(a.fun);
      if (fun === undefined) return new Outcome('Invalid function passed', RETCODE.compileError);
      const own = dict({ env: env ?? undefined, force: force ?? undefined, saltenv: a.saltenv ?? undefined });
      const low = dict({ state, fun, name: a.name }).update(a.kwargs).update(own);
      return applyLow(low, { ...a, env: null, force: false, kwargs: new Dict() }, ctx);
    },
  }),
  low: defineFunction({
    summary: 'Apply one low chunk, and give its result alone.',
    params: { data: p.dict('The chunk, with `state`, `fun` and `name`'), ...{ queue }, ...runParams },
    run: async (a, ctx) => {
      const outcome = await applyLow(a.data, a, ctx);
      if (!(outcome instanceof Outcome && outcome.value instanceof Dict)) return outcome;
      return new Outcome([...outcome.value.values()][0] ?? null, outcome.retcode);
    },
  }),
});

function apply(a: Args<typeof applyParams>, ctx: Context): Answer {
  return a.mods.length > 0 ? sls(a, ctx) : highstate(a, ctx);
}

async function sls(a: RunArgs & { mods: string[]; exclude: Value }, base: Context): Answer {
  const disabled = a.mods.flatMap((name) => whyFileDisabled(name, base));
  if (disabled.length > 0) return new Outcome(disabled, RETCODE.compileError, 'highstate');
  return withStateLock({ ...a, ...NAMED_FILES }, base, async (first) => {
    const kinds = a.sync_mods.some((kind) => kind === 'all' || kind === 'True') ? undefined : a.sync_mods;
    const setup = kinds?.length === 0 ? first : await withSyncedModules(first, [defaultSaltenv(first.ctx)], kinds);
    const high = await loadNamed(a.mods, setup.ctx);
    high.append('__exclude__', splitInput(a.exclude));
    return applyHigh(high, a, setup);
  });
}

function slsId(id: string, a: RunArgs & { mods: string[] }, base: Context): Answer {
  return withStateLock({ ...a, ...NAMED_FILES }, base, async (setup) => {
    const high = await loadNamed(a.mods, setup.ctx);
    const steps = await compile(high, setup.ctx);
    const wanted = steps.filter(({ chunk }) => chunk.id === id);
    if (wanted.length > 0) return report(withTheirNeeds(wanted, steps), a, setup);
    const hint = didYouMean(id, Array.from(high.data.keys(), str));
    const place = `SLS '${a.mods.join(',')}' within saltenv '${defaultSaltenv(setup.ctx)}'`;
    throw new ArgumentError(`No matches for ID '${id}' found in ${place}${hint && `.${hint}`}`);
  });
}

async function highstate(a: Args<typeof highstateParams>, base: Context, topFile?: string): Answer {
  if (topFile === undefined && disabledPatterns(base).includes('highstate')) {
    const name = 'Salt highstate run is disabled. To re-enable, run state.enable highstate';
    return new Outcome(dict({ name, result: 'False', comment: 'Disabled' }), RETCODE.compileError);
  }
  return withStateLock(a, base, async (first) => {
    const topTree = new SlsTree(first.ctx.derive({ opts: first.ctx.opts.with(dict({ state_top: topFile })) }));
    const selection = await selectFromTop(topTree);
    if (selection.size === 0) {
      return noStates('No Top file or master_tops data matches found. Please see master log for details.');
    }
    const autoloads = first.ctx.opts.get('autoload_dynamic_modules');
    const setup = autoloads ? await withSyncedModules(first, [...selection.keys()]) : first;
    const tree = setup === first ? topTree : new SlsTree(setup.ctx);
    const high = await loadSelection(tree, a.whitelist.length > 0 ? keepOnly(a.whitelist, selection) : selection);
    if (declared(high.data).length === 0) return noStates('No states found for this minion');
    high.append('__exclude__', splitInput(a.exclude));
    return applyHigh(high, a, setup);
  });
}

/** Syncs the tree's own modules, and gives the run the grains and pillar that follow from them. */
export async function withSyncedModules(
  setup: Setup,
  saltenvs: readonly string[],
  kinds: readonly string[] = minionKinds(setup.ctx),
): Promise<Setup> {
  const { ctx } = setup;
  const { touched } = await sync(ctx, { kinds, saltenvs, whitelist: null, blacklist: null });
  if (!touched.has('grains')) return setup;
  await ctx.node.askDaemon('refreshGrains');
  await ctx.node.askDaemon('refreshPillar');
  return { ...setup, ctx: await reload(ctx, { grains: true, pillar: true }, setup) };
}

function keepOnly(wanted: readonly string[], selection: Selection): Selection {
  return new Map(Array.from(selection, ([saltenv, all]) => [saltenv, all.filter((name) => wanted.includes(name))]));
}

function noStates(comment: string): Outcome {
  const entry = dict({ result: false, comment, name: 'No States', changes: new Dict(), __run_num__: 0 });
  return new Outcome(dict({ 'no_|-states_|-states_|-None': entry }), RETCODE.stateFailure, 'highstate');
}

async function readLocalSls(path: string): Promise<Uint8Array> {
  const source = await readFile(path).catch(undefinedIfMissing);
  if (!source) throw new CompileError([`Specified SLS ${path} on local filesystem cannot be found.`]);
  return source;
}

async function applyText(label: string, source: string | Uint8Array, a: RunArgs, setup: Setup): Answer {
  const saltenv = defaultSaltenv(setup.ctx);
  return applyHigh(await loadFile(new SlsTree(setup.ctx), { saltenv, path: '', sls: label, label, source }), a, setup);
}

async function applyHigh(high: High, a: RunArgs, setup: Setup): Answer {
  return report(await compile(high, setup.ctx), a, setup);
}

function applyLow(low: Dict, a: RunArgs, base: Context): Answer {
  return withStateLock(a, base, async (setup) => {
    const missing = ['state', 'fun', 'name'].filter((key) => !low.has(key));
    if (missing.length > 0) throw new CompileError(missing.map((key) => `Missing "${key}" data`));
    const chunk = chunkOf(low);
    await findState(chunk, setup.ctx).catch((error: unknown) => {
      throw error instanceof SaltError ? new CompileError([error.message]) : error;
    });
    return report([new Step(chunk)], a, setup);
  });
}

function chunkOf(low: Dict): Chunk {
  const text = (key: string): string | undefined => (low.has(key) ? str(low.get(key) ?? null) : undefined);
  const args = new Arguments(Origin.of());
  args.setAll([new Dict(declared(low))], args.origin);
  return {
    module: text('state') ?? '',
    fun: text('fun') ?? '',
    id: text('__id__') ?? text('name') ?? '',
    name: low.get('name') ?? null,
    sls: text('__sls__') ?? null,
    saltenv: text('__env__'),
    includedFrom: [],
    nameOrder: 0,
    args,
  };
}

function withTheirNeeds(wanted: readonly Step[], steps: readonly Step[]): Step[] {
  const kept = new Set(wanted);
  const groups = new Set(wanted.flatMap(({ needs }) => [...needs.keys()]));
  for (const group of groups) {
    for (const step of group.steps) {
      kept.add(step);
      for (const needed of step.needs.keys()) groups.add(needed);
    }
  }
  return steps.filter((step) => kept.has(step));
}

async function report(steps: readonly Step[], a: RunArgs, setup: Setup): Promise<Outcome> {
  const { entries, succeeded } = await runSteps(steps, setup);
  const terse = a.terse || findSetting(settingSources(setup.ctx), 'state_data') === 'terse';
  const shown = terse ? new Dict([...entries].filter(([, entry]) => isNotable(entry))) : entries;
  // Salt counts a run with no states as a failure.
  return new Outcome(shown, succeeded && entries.size > 0 ? 0 : RETCODE.stateFailure, 'highstate');
}

function isNotable(entry: Value): boolean {
  return entry instanceof Dict && (entry.get('result') !== true || truthy(entry.get('changes')));
}
