import type { Context } from '../../plugin/context.js';
import type { Dict } from '../../value/value.js';
import { type Chunk, keyOf, lowData } from './chunk.js';
import { applyExtensions, declarationsOf, expandNames, withoutExcluded } from './declarations.js';
import { buildGraph, type Step } from './graph.js';
import type { High } from './high.js';
import { orderSteps } from './order.js';
import { applyReversedRequisites } from './reverse.js';
import { verifyHigh } from './verify.js';

/** Turns high data into steps, in the order in which they run. Throws a CompileError. */
export async function compile(high: High, ctx: Context): Promise<Step[]> {
  verifyHigh(high);
  const declarations = declarationsOf(high);
  applyExtensions(high, declarations);
  const chunks = [...declarations.values()].flat().flatMap(expandNames);
  const kept = withoutExcluded(high, chunks);
  applyReversedRequisites(chunks, kept, ctx);
  return link(kept, ctx);
}

/** Compiles without `extend`, `exclude`, `use` and reversed requisites, which is what `state.show_low_sls` shows. */
export function compileAsDeclared(high: High, ctx: Context): Promise<Step[]> {
  verifyHigh(high);
  return link([...declarationsOf(high).values()].flat().flatMap(expandNames), ctx);
}

async function link(chunks: readonly Chunk[], ctx: Context): Promise<Step[]> {
  const distinct = [...new Map(chunks.map((chunk) => [keyOf(chunk), chunk])).values()];
  for (const chunk of distinct) {
    const watches = chunk.args.values.has('watch') || chunk.args.values.has('watch_any');
    // A state that is missing now may be there once the run has installed what it needs.
    const spec = watches ? await ctx.catalog.states.find(`${chunk.module}.${chunk.fun}`) : undefined;
    if (spec && !spec.planWatch) demoteWatches(chunk);
  }
  return orderSteps(buildGraph(distinct, ctx));
}

/** A state that cannot react to a change has its `watch` turned into a `require`. */
function demoteWatches({ args }: Chunk): void {
  for (const suffix of ['', '_any']) {
    for (const list of args.referenceLists(`watch${suffix}`)) args.addReferences(`require${suffix}`, list);
    args.delete(`watch${suffix}`);
  }
}

/** The steps as Salt lists them, where the target of a `prereq` appears once for its dry run and once for itself. */
export function lowState(steps: readonly Step[]): Dict[] {
  return steps.map((listed) => {
    const step = listed.trialOf ?? listed;
    const low = lowData(step.chunk);
    if ([...step.needs.keys()].some(({ steps }) => steps[0]?.trialOf)) low.set('__prerequiring__', true);
    return step.trial ? low.set('__prereq__', true) : low;
  });
}
