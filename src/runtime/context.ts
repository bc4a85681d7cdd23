import { andThen } from '../core/awaitable.js';
import { since } from '../core/logger.js';
import { allFunctions } from '../plugin/catalog.js';
import type { Context, ContextData } from '../plugin/context.js';
import { Outcome } from '../plugin/function.js';
import { Dict } from '../value/value.js';

/** A template may make thousands of calls, so quicker ones are logged only at the trace level. */
const SLOW_CALL_MS = 100;

/** This is the one place where functions, states and the renderer, which all call each other, are joined. */
export function createContext(data: ContextData): Context {
  const methods: Omit<Context, keyof ContextData> = {
    invoke: (name, args = [], kwargs = new Dict()) =>
      andThen(allFunctions(data.catalog).get(name), (spec) => {
        const started = data.log.at('profile') && performance.now();
        return andThen(spec.run({ args, kwargs }, ctx), (result) => {
          if (started !== undefined) logCall(data, name, started);
          return result instanceof Outcome ? result : new Outcome(result);
        });
      }),
    call: (name, args, kwargs) => andThen(ctx.invoke(name, args, kwargs), (outcome) => outcome.value),
    render: async (request) => (await import('../tree/render/renderers/pipeline.js')).renderPipeline(request, ctx),
    async *orderMaster(order): AsyncGenerator<Dict> {
      yield* (await import('../client/python-orders.js')).carryOut(order, ctx);
    },
    derive: (changes) => createContext(Object.assign({}, data, changes)),
  };
  // In Node 20, spreading would give each context a hidden class of its own, and slow all code that reads one.
  const ctx: Context = Object.assign({}, data, methods);
  return ctx;
}

function logCall({ log }: ContextData, name: string, started: number): void {
  log.at(performance.now() - started < SLOW_CALL_MS ? 'trace' : 'profile')?.(`Called ${name} in ${since(started)}`);
}
