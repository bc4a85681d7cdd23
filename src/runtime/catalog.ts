import { builtinFunctions } from '../builtin/catalog.js';
import { builtinRunners } from '../builtin/runners/providers.js';
import { builtinStates } from '../builtin/states/providers.js';
import { builtinWheel } from '../builtin/wheel/providers.js';
import { type Awaitable, andThen } from '../core/awaitable.js';
import { UnavailableError } from '../core/errors.js';
import { didYouMean, nearestName } from '../core/suggest.js';
import { type Catalog, moduleOf, type Namespace, type Provider, type ProviderTable } from '../plugin/catalog.js';
import type { Dict, Value } from '../value/value.js';

export function createCatalog(grains: Dict): Catalog {
  return {
    functions: new LazyNamespace(builtinFunctions, grains),
    states: new LazyNamespace(builtinStates, grains),
    runners: new LazyNamespace(builtinRunners, grains),
    wheel: new LazyNamespace(builtinWheel, grains),
  };
}

type Members<Spec> = ReadonlyMap<string, Spec>;

class LazyNamespace<Spec> implements Namespace<Spec> {
  readonly #providers: ReadonlyMap<string, readonly Provider<Spec>[]>;
  readonly #loaded = new Map<string, Members<Spec>>();

  constructor(
    providers: ProviderTable<Spec>,
    private readonly grains: Dict,
  ) {
    this.#providers = new Map(Object.entries(providers));
  }

  find(name: string): Awaitable<Spec | undefined> {
    return andThen(this.#load(moduleOf(name)), (members) => members?.get(name));
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    return [...this.#providers.keys()].filter((module) => this.#provider(module)).sort();
  }

  async members(module: string): Promise<Map<string, Spec>> {
    return new Map(await this.#load(module));
  }

  isLight(name: string, wireArg?: readonly Value[]): boolean {
    // A name that nothing provides only needs its error message.
    const light = this.#provider(moduleOf(name))?.light ?? !this.#providers.has(moduleOf(name));
    return typeof light === 'boolean' ? light : wireArg !== undefined && light(name, wireArg);
  }

  #provider(module: string): Provider<Spec> | undefined {
    return this.#providers.get(module)?.find((provider) => provider.unavailable?.(this.grains) === undefined);
  }

  #load(module: string): Awaitable<Members<Spec> | undefined> {
    const known = this.#loaded.get(module);
    if (known) return known;
    return this.#provider(module)
      ?.load()
      .then((table) => {
        const sorted = Object.entries(table).sort(([a], [b]) => (a < b ? -1 : 1));
        const members = new Map(sorted.map(([member, spec]) => [`${module}.${member}`, spec]));
        this.#loaded.set(module, members);
        return members;
      });
  }

  async #refuse(name: string): Promise<never> {
    throw new UnavailableError(`'${name}' is not available.${await this.#explain(name)}`);
  }

  async #explain(name: string): Promise<string> {
    const module = moduleOf(name);
    const providers = this.#providers.get(module);
    if (providers && !this.#provider(module)) {
      return ` ${[...new Set(providers.map((provider) => provider.unavailable?.(this.grains)))].join(' ')}`;
    }
    const intended = providers ? module : nearestName(module, this.modules());
    return intended === undefined ? '' : didYouMean(name, (await this.members(intended)).keys());
  }
}
