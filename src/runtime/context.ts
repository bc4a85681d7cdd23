import { andThen } from '../core/awaitable.js';
import { allFunctions } from '../plugin/catalog.js';
import type { Context, ContextData } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { Dict } from '../value/value.js';

/** This is the one place where functions, states and the renderer, which all call each other, are joined. */
export function createContext(data: ContextData): Context {
  const ctx: Context = {
    ...data,
    invoke: (name, args = [], kwargs = new Dict()) =>
      andThen(allFunctions(data.catalog).get(name), (spec) =>
        andThen(spec.run({ args, kwargs }, ctx), (result) =>
          result instanceof Outcome ? result : new Outcome(result),
        ),
      ),
    call: (name, args, kwargs) => andThen(ctx.invoke(name, args, kwargs), (outcome) => outcome.value),
    render: async (request) => (await import('../tree/render/renderers/pipeline.js')).renderPipeline(request, ctx),
    async *orderMaster(order): AsyncGenerator<Dict> {
      yield* (await import('../client/python-orders.js')).carryOut(order, ctx);
    },
    derive: (changes) => createContext({ ...data, ...changes }),
  };
  return ctx;
}
