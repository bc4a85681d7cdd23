import type { Context } from '../../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../../plugin/function.js';
import type { Args } from '../../../plugin/params.js';
import { compile, compileAsDeclared, lowState } from '../../../state/compile.js';
import type { Step } from '../../../state/graph.js';
import type { High } from '../../../state/high.js';
import { loadSelection } from '../../../state/load.js';
import { SlsTree } from '../../../state/sls-tree.js';
import { selectFromTop } from '../../../state/top.js';
import { verifyHigh } from '../../../state/verify.js';
import { Dict, type Value } from '../../../value/value.js';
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
};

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
