import { UnavailableError } from '../core/errors.js';
import { allFunctions } from '../plugin/catalog.js';
import type { Context } from '../plugin/context.js';
import { perform } from '../plugin/perform.js';
import { chooseProvider, NO_PROVIDER, type Registry } from '../plugin/providers.js';
import type { StateSite } from '../plugin/state.js';
import { str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';

/** The driver of the built-in provider that serves here. */
export async function loadDriver<Driver>(registry: Registry<Driver>, { grains, catalog }: Context): Promise<Driver> {
  const provider = chooseProvider(registry, grains, catalog.providers.named);
  if (!provider) throw new UnavailableError(`'${registry.module}' is not available. ${NO_PROVIDER}`);
  return provider.load();
}

/** A tree's own functions of one module, as a built-in state calls them. As in Salt, it may have only some. */
export class OwnModule {
  private constructor(
    readonly ctx: Context,
    private readonly module: string,
    private readonly functions: ReadonlyMap<string, unknown>,
    private readonly site: StateSite | undefined,
  ) {}

  static async of({ module }: Registry, ctx: Context, site?: StateSite): Promise<OwnModule> {
    return new OwnModule(ctx, module, await ctx.catalog.providers.ownFunctions(module), site);
  }

  get isEmpty(): boolean {
    return this.functions.size === 0;
  }

  has(member: string): boolean {
    return this.functions.has(`${this.module}.${member}`);
  }

  /** The state's arguments as they were written, without these. Salt's states pass on all that they do not name. */
  written(...without: readonly string[]): Dict {
    return new Dict([...(this.site?.written ?? [])].filter(([key]) => !without.includes(str(key))));
  }

  /** Calls a function with those of the keywords that it takes. */
  async ask(member: string, args: readonly Value[] = [], kwargs: Dict = new Dict()): Promise<Value> {
    const name = `${this.module}.${member}`;
    return this.ctx.call(name, args, await this.#takenBy(name, kwargs));
  }

  /** Makes a change. A written argument that the function lacks gets a warning, unless the state has `handled` it. */
  async change(member: string, args: readonly Value[], kwargs: Dict, handled: readonly string[] = []): Promise<Value> {
    const name = `${this.module}.${member}`;
    const taken = await this.#takenBy(name, kwargs);
    for (const key of this.written('name', 'provider', ...handled).keys()) {
      if (kwargs.has(key) && !taken.has(key)) this.site?.warn(`The argument '${str(key)}' has no effect on ${name}.`);
    }
    return perform(this.ctx, name, args, taken);
  }

  async #takenBy(name: string, kwargs: Dict): Promise<Dict> {
    const { params } = await allFunctions(this.ctx.catalog).get(name);
    if (Object.values(params).some(({ kind }) => kind === 'extra')) return kwargs;
    return new Dict([...kwargs].filter(([key]) => Object.hasOwn(params, str(key))));
  }
}
