import { RefusedError } from '../../../core/errors.js';
import type { Call } from '../../../plugin/bind.js';
import { allFunctions, type Namespace } from '../../../plugin/catalog.js';
import type { Context } from '../../../plugin/context.js';
import { type FunctionSpec, Outcome } from '../../../plugin/function.js';
import type { ModuleKind } from './files.js';

const MAX_DEPTH = 100;

/** What a module of this kind calls by name. As in Salt, a runner calls other runners, and a whitelist binds a template. */
export function callableFrom(kind: ModuleKind, { catalog }: Context): Namespace<FunctionSpec> {
  if (kind === 'renderers') return catalog.functions;
  return kind === 'runners' ? catalog.runners : allFunctions(catalog);
}

export async function callFrom(kind: ModuleKind, ctx: Context, name: string, call: Call): Promise<Outcome> {
  const customDepth = (ctx.customDepth ?? 0) + 1;
  if (customDepth > MAX_DEPTH) throw new RefusedError(`Calls of ${name} are nested more than ${MAX_DEPTH} deep.`);
  const result = await (await callableFrom(kind, ctx).get(name)).run(call, ctx.derive({ customDepth }));
  return result instanceof Outcome ? result : new Outcome(result);
}
