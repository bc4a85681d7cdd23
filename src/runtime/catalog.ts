import { type Awaitable, andThen } from '../core/awaitable.js';
import { UnavailableError } from '../core/errors.js';
import { didYouMean, nearestName } from '../core/suggest.js';
import { SUBJECTS } from '../migrate/subjects.js';
import {
  type Catalog,
  type LazyModule,
  type LazyModules,
  moduleOf,
  modulesOf,
  type Namespace,
} from '../plugin/catalog.js';
import type { Dict } from '../value/value.js';

export function createCatalog(grains: Dict): Catalog {
  return {
    functions: new LazyNamespace(modulesOf(SUBJECTS, 'functions'), grains),
    states: new LazyNamespace(modulesOf(SUBJECTS, 'states'), grains),
    runners: new LazyNamespace(modulesOf(SUBJECTS, 'runners'), grains),
    wheel: new LazyNamespace(modulesOf(SUBJECTS, 'wheel'), grains),
  };
}

type Members<Spec> = ReadonlyMap<string, Spec>;

class LazyNamespace<Spec> implements Namespace<Spec> {
  readonly #loaded = new Map<string, Members<Spec>>();

  constructor(
    private readonly all: LazyModules<Spec>,
    private readonly grains: Dict,
  ) {}

  find(name: string): Awaitable<Spec | undefined> {
    return andThen(this.#load(moduleOf(name)), (members) => members?.get(name));
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    return [...this.all.keys()].filter((module) => this.#available(module)).sort();
  }

  async members(module: string): Promise<Map<string, Spec>> {
    return new Map(await this.#load(module));
  }

  #available(module: string): LazyModule<Spec> | undefined {
    return this.all.get(module)?.find((provider) => provider.unavailable?.(this.grains) === undefined);
  }

  #load(module: string): Awaitable<Members<Spec> | undefined> {
    const known = this.#loaded.get(module);
    if (known) return known;
    return this.#available(module)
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
    const providers = this.all.get(module);
    if (providers && !this.#available(module)) {
      return ` ${[...new Set(providers.map((provider) => provider.unavailable?.(this.grains)))].join(' ')}`;
    }
    const intended = providers ? module : nearestName(module, this.modules());
    return intended === undefined ? '' : didYouMean(name, (await this.members(intended)).keys());
  }
}
