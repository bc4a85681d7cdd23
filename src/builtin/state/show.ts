import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import type { Args } from '../../plugin/params.js';
import { compile, compileAsDeclared, lowState } from '../../tree/state/compile.js';
import type { Step } from '../../tree/state/graph.js';
import type { High } from '../../tree/state/high.js';
import { loadSelection } from '../../tree/state/load.js';
import { SlsTree } from '../../tree/state/sls-tree.js';
import { selectFromTop } from '../../tree/state/top.js';
import { verifyHigh } from '../../tree/state/verify.js';
import { str } from '../../value/repr.js';
import { Dict, dict, type Value } from '../../value/value.js';
import { loadNamed, NAMED_FILES, names, prepared, RETCODE, renderParams } from './request.js';

const slsParams = { mods: names('The SLS files, as dotted names or globs'), ...renderParams };

export const showFunctions: FunctionTable = {
  show_sls: defineFunction({
    summary: 'Show the named SLS files as rendered, with all that they include.',
    params: slsParams,
    examples: ["salt web1 state.show_sls nginx pillar='{port: 8080}'"],
    run: (a, ctx) => fromSls(a, ctx, (high) => high.data),
  }),
  show_low_sls: defineFunction({
    summary: 'List the states of the named SLS files as declared, in order.',
    params: slsParams,
    run: (a, base) => fromSls(a, base, async (high, ctx) => lowState(await compileAsDeclared(high, ctx))),
  }),
  graph: defineFunction({
    summary: "Give the named SLS files' states and requisites as a graph, in Graphviz's DOT language.",
    params: slsParams,
    examples: ['salt-call --out=newline_values_only state.graph nginx | dot -Tsvg > nginx.svg'],
    run: (a, base) => fromSls(a, base, async (high, ctx) => toDot(await compile(high, ctx))),
  }),
  sls_exists: defineFunction({
    summary: 'Say whether the named SLS files exist and render.',
    params: slsParams,
    run: async (a, ctx) => {
      const found = await fromSls(a, ctx, () => true);
      return found instanceof Outcome && found.retcode === RETCODE.compileError ? false : found;
    },
  }),
  id_exists: defineFunction({
    summary: 'Say whether the named SLS files declare all of these IDs.',
    params: { ids: names('The IDs'), ...slsParams },
    run: (a, ctx) => fromSls(a, ctx, (high) => a.ids.every((id) => high.data.has(id))),
  }),
  show_top: fromTop('Show the SLS files that the top file assigns to this minion, by environment.', async (tree) => {
    return new Dict(Array.from(await selectFromTop(tree), ([saltenv, assigned]) => [saltenv, [...assigned]]));
  }),
  show_highstate: fromTop('Show all that the top file assigns, as rendered.', async (tree) => {
    return (await loadHighstate(tree)).data;
  }),
  show_lowstate: fromTop('List the states of a highstate in the order in which they run.', async (tree) => {
    return lowState(await compileHighstate(tree));
  }),
  show_states: fromTop('List the SLS files that give a highstate its states.', async (tree) => {
    return [...new Set((await compileHighstate(tree)).map(({ chunk }) => chunk.sls))];
  }),
  graph_highstate: fromTop('As `state.graph`, for all that the top file assigns.', async (tree) => {
    return toDot(await compileHighstate(tree));
  }),
  show_state_usage: fromTop('Show which SLS files the top file assigns to this minion, and which not.', usage),
};

async function usage(tree: SlsTree): Promise<Dict> {
  const [selection, shown] = [await selectFromTop(tree), new Dict()];
  for (const saltenv of await tree.envs()) {
    const assigned = await Promise.all((selection.get(saltenv) ?? []).map((name) => tree.expand(saltenv, name)));
    const [all, inUse] = [await tree.names(saltenv), new Set(assigned.flat())];
    const [used, unused] = [all.filter((name) => inUse.has(name)), all.filter((name) => !inUse.has(name))];
    const counts = { count_all: all.length, count_used: used.length, count_unused: unused.length };
    shown.set(saltenv, dict({ used, unused, ...counts }));
  }
  return shown;
}

/** The trial that a `prereq` asks for is drawn as its state. */
function toDot(steps: readonly Step[]): string {
  const quoted = (text: string): string => `"${text.replace(/["\\]/g, '\\$&').replaceAll('\n', '\\n')}"`;
  const states = steps.filter((step) => !step.trialOf);
  const nodes = states.map(({ key, chunk: { module, fun, id, name } }) => {
    const label = `${module}.${fun}\n${id}${name === id ? '' : `\n(${str(name)})`}`;
    return `  ${quoted(key)} [label=${quoted(label)}];`;
  });
  const edges = states.flatMap((step) =>
    [...step.neededSteps()].flatMap(([needed, links]) =>
      links.map(({ kind }) => `  ${quoted(needed.key)} -> ${quoted(step.key)} [label="${kind}"];`),
    ),
  );
  return ['digraph G {', ...nodes, ...edges, '}'].join('\n');
}

function fromSls(
  a: Args<typeof slsParams>,
  base: Context,
  show: (high: High, ctx: Context) => Value | Promise<Value>,
): Promise<Value | Outcome> {
  return prepared({ ...a, ...NAMED_FILES }, base, async ({ ctx }) => {
    const high = await loadNamed(a.mods, ctx);
    verifyHigh(high);
    return show(high, ctx);
  });
}

function fromTop(summary: string, show: (tree: SlsTree) => Promise<Value>): FunctionSpec {
  return defineFunction({
    summary,
    params: { ...{ queue: renderParams.queue }, ...renderParams },
    run: (a, base) => prepared(a, base, ({ ctx }) => show(new SlsTree(ctx))),
  });
}

async function loadHighstate(tree: SlsTree): Promise<High> {
  return loadSelection(tree, await selectFromTop(tree));
}

async function compileHighstate(tree: SlsTree): Promise<Step[]> {
  return compile(await loadHighstate(tree), tree.ctx);
}
