import { SaltError, UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { namedProviders } from '../../plugin/providers.js';
import { Dict, truthy } from '../../value/value.js';
import type { Chunk } from './chunk.js';

/** The context of a state, with the providers that its `provider` names. A state may declare that name for itself. */
export async function withProviders({ module, fun, args }: Chunk, ctx: Context): Promise<Context> {
  const written = args.get('provider') ?? null;
  if (!truthy(written)) return ctx;
  const spec = await ctx.catalog.states.find(`${module}.${fun}`);
  if (spec && Object.hasOwn(spec.params, 'provider')) return ctx;
  const fault = (message: string): SaltError => new SaltError(args.originOf('provider').explain(message));
  const mappings = typeof written === 'string' ? [new Dict([[module, written]])] : written;
  if (!Array.isArray(mappings) || !mappings.every(isNaming)) {
    throw fault("The argument 'provider' must be a name, or a list of items such as `pkg: aptpkg`.");
  }
  const named = namedProviders(...mappings);
  const catalog = ctx.catalog.providers.choose(named);
  try {
    for (const served of named.keys()) await catalog.providers.serving(served);
  } catch (error) {
    throw error instanceof UnavailableError ? fault(error.message) : error;
  }
  return ctx.derive({ catalog });
}

function isNaming(item: unknown): item is Dict {
  return item instanceof Dict && namedProviders(item).size === item.size;
}
