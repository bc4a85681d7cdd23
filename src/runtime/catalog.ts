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
  providerNames,
} from '../plugin/catalog.js';
import { chooseProvider, type NamedProviders, NO_PROVIDER } from '../plugin/providers.js';
import type { Dict } from '../value/value.js';

/** The reason that a subject has nothing on this machine, or the members that it lacks here. */
type Availability = { readonly reason?: string | undefined; readonly lacks?: readonly string[] | undefined };

/** A master makes a catalog for each pillar that it renders, so they all share these tables. */
const MODULES = Object.freeze({
  functions: modulesOf(SUBJECTS, 'functions'),
  states: modulesOf(SUBJECTS, 'states'),
  runners: modulesOf(SUBJECTS, 'runners'),
  wheel: modulesOf(SUBJECTS, 'wheel'),
});

/** `disabled` names execution modules by their files in Salt, as `disable_modules` does. */
export function createCatalog(grains: Dict, disabled: readonly string[] = []): Catalog {
  const { functions, states, runners, wheel } = MODULES;
  const catalogFor = (named: NamedProviders, inTree: (module: string) => boolean): Catalog => {
    const availabilityOf = ({ registry, unavailable }: LazyModule<unknown>): Availability => {
      if (!registry) return { reason: unavailable?.(grains) };
      const provider = chooseProvider(registry, grains, named);
      return provider ? { lacks: provider.lacks } : { reason: NO_PROVIDER };
    };
    const saltNameOf = (module: string): string => {
      const { registry, saltName = module } = functions.get(module) ?? {};
      return (registry && chooseProvider(registry, grains, named)?.name) ?? saltName;
    };
    const ifDisabled = (module: string): Availability | undefined =>
      disabled.length > 0 && disabled.includes(saltNameOf(module))
        ? { reason: `'${saltNameOf(module)}' is in 'disable_modules'.` }
        : undefined;
    const availabilityOfFunctions = (subject: LazyModule<unknown>, module: string): Availability =>
      ifDisabled(module) ?? availabilityOf(subject);
    // States work through any provider, the tree's own too. Ours would not notice that their functions are disabled.
    const availabilityOfStates = (subject: LazyModule<unknown>, module: string): Availability => {
      const served = subject.registry?.module;
      if (served !== undefined && (named.has(served) || inTree(served))) return ifDisabled(served) ?? {};
      return ifDisabled(served ?? module) ?? { reason: availabilityOf(subject).reason };
    };
    const serving = (module: string): string => {
      const subject = functions.get(module);
      return !subject || availabilityOfFunctions(subject, module).reason !== undefined ? '' : saltNameOf(module);
    };
    return {
      functions: new LazyNamespace(functions, availabilityOfFunctions),
      states: new LazyNamespace(states, availabilityOfStates),
      runners: new LazyNamespace(runners, availabilityOf),
      wheel: new LazyNamespace(wheel, availabilityOf),
      providers: {
        named,
        serving,
        builtin: (module) => providerNames(functions, module),
        behind: (module) => states.get(module)?.registry?.module,
        ownFunctions: () => new Map(),
        choose: (more, own = inTree) => catalogFor(new Map([...named, ...more]), own),
      },
    };
  };
  return catalogFor(new Map(), () => false);
}

type Members<Spec> = ReadonlyMap<string, Spec>;

class LazyNamespace<Spec> implements Namespace<Spec> {
  readonly #loaded = new Map<string, Members<Spec>>();

  constructor(
    private readonly all: LazyModules<Spec>,
    private readonly availabilityOf: (subject: LazyModule<Spec>, module: string) => Availability,
  ) {}

  find(name: string): Awaitable<Spec | undefined> {
    return andThen(this.#load(moduleOf(name)), (members) => members?.get(name));
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    return [...this.all]
      .flatMap(([module, subject]) => (this.availabilityOf(subject, module).reason ? [] : [module]))
      .sort();
  }

  async members(module: string): Promise<Map<string, Spec>> {
    return new Map(await this.#load(module));
  }

  #load(module: string): Awaitable<Members<Spec> | undefined> {
    const known = this.#loaded.get(module);
    if (known) return known;
    const subject = this.all.get(module);
    const { reason, lacks } = subject ? this.availabilityOf(subject, module) : {};
    if (reason) return undefined;
    return subject?.load().then((table) => {
      const offered = Object.entries(table).filter(([member]) => !lacks?.includes(member));
      const sorted = offered.sort(([a], [b]) => (a < b ? -1 : 1));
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
    const subject = this.all.get(module);
    const reason = subject && this.availabilityOf(subject, module).reason;
    if (reason) return ` ${reason}`;
    const intended = subject ? module : nearestName(module, this.modules());
    return intended === undefined ? '' : didYouMean(name, (await this.members(intended)).keys());
  }
}
