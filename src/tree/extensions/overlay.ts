import { type Awaitable, andThen } from '../../core/awaitable.js';
import { UnavailableError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { type Catalog, moduleOf, type Namespace } from '../../plugin/catalog.js';
import type { Context } from '../../plugin/context.js';
import type { StateSpec } from '../../plugin/state.js';
import { functionsBypassedBy, warningOfBypass } from './bypassed.js';
import { type Kind, type ModuleFile, moduleFiles, possibleNames } from './contract/files.js';
import type { Loaded, Loader } from './contract/language.js';
import { loadFunctions, loadStates } from './loaded.js';
import { Interpreters } from './python/interpreters.js';

/** The context with a tree's own modules in front of its catalog. They are looked for and loaded on first use. */
export function withCustomModules(base: Context): Context {
  const shelves = {
    functions: new Shelf('modules', loadFunctions),
    states: new Shelf('states', loadStates),
    runners: new Shelf('runners', loadFunctions),
  };
  const noticingBypass = (name: string, spec: StateSpec): StateSpec => {
    const own = shelves.functions.index(current);
    const candidates = own.size > 0 ? functionsBypassedBy(moduleOf(name)).filter((fun) => own.has(moduleOf(fun))) : [];
    return candidates.length > 0 ? warningOfBypass(name, spec, candidates) : spec;
  };
  const catalogFor = (loading: readonly ModuleFile[]): Catalog => {
    const view: View = {
      loading,
      context: () => current,
      // A module that calls a function while it loads must not be asked for that function itself.
      contextToLoad: (file) => current.derive({ catalog: catalogFor([...loading, file]) }),
    };
    return {
      ...base.catalog,
      functions: new Overlay(base.catalog.functions, shelves.functions, view),
      states: new Overlay(base.catalog.states, shelves.states, view, noticingBypass),
      runners: new Overlay(base.catalog.runners, shelves.runners, view),
    };
  };
  const reloadModules = (ctx: Context): void => {
    // The caller's own signal may end sooner than the job.
    current = ctx.derive({ signal: base.signal });
    for (const shelf of Object.values(shelves)) shelf.clear();
    ctx.memo.of(Interpreters.create).forgetModules();
  };
  let current = base.derive({ catalog: catalogFor([]), reloadModules });
  return current;
}

/** Whether a tree's own module might provide any of these functions. Runs none of them. */
export function mayBeCustom(names: readonly string[], { opts, log }: Pick<Context, 'opts' | 'log'>): boolean {
  const modules = names.map(moduleOf);
  return moduleFiles(opts, 'modules', log).some((file) => possibleNames(file).some((name) => modules.includes(name)));
}

/** One job's knowledge of the modules of one kind. */
class Shelf<Spec> {
  readonly loaded = new Map<ModuleFile, Loaded<Spec>>();
  #index: Map<string, ModuleFile[]> | undefined;

  constructor(
    private readonly kind: Kind,
    readonly load: Loader<Spec>,
  ) {}

  /** The files that might provide each module name. */
  index({ opts, log }: Context): ReadonlyMap<string, readonly ModuleFile[]> {
    if (this.#index) return this.#index;
    const index = new Map<string, ModuleFile[]>();
    for (const file of moduleFiles(opts, this.kind, log)) {
      for (const name of possibleNames(file)) index.set(name, [...(index.get(name) ?? []), file]);
    }
    this.#index = index;
    return index;
  }

  clear(): void {
    this.#index = undefined;
    this.loaded.clear();
  }
}

interface View {
  /** The modules whose loading led to this look-up. */
  readonly loading: readonly ModuleFile[];
  context(): Context;
  contextToLoad(file: ModuleFile): Context;
}

/** A custom function replaces the built-in one of its name, and leaves the rest of that module. */
class Overlay<Spec> implements Namespace<Spec> {
  constructor(
    private readonly builtin: Namespace<Spec>,
    private readonly shelf: Shelf<Spec>,
    private readonly view: View,
    private readonly adaptBuiltin: (name: string, spec: Spec) => Spec = (_, spec) => spec,
  ) {}

  find(name: string): Awaitable<Spec | undefined> {
    const module = moduleOf(name);
    const builtin = (): Awaitable<Spec | undefined> =>
      andThen(this.builtin.find(name), (spec) => spec && this.adaptBuiltin(name, spec));
    return andThen(this.#load(module), (all) => membersIn(all, module).get(name) ?? builtin());
  }

  async isOwn(name: string): Promise<boolean> {
    return membersIn(await this.#load(moduleOf(name)), moduleOf(name)).has(name);
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    const custom = [...this.#index()].filter(([module, files]) =>
      files.some((file) => {
        const loaded = this.shelf.loaded.get(file);
        return loaded === undefined || membersIn([loaded], module).size > 0;
      }),
    );
    return [...new Set([...this.builtin.modules(), ...custom.map(([module]) => module)])].sort();
  }

  async confirm(): Promise<void> {
    for (const module of this.#index().keys()) await this.#load(module);
  }

  async members(module: string): Promise<Map<string, Spec>> {
    const all = new Map([...(await this.builtin.members(module)), ...membersIn(await this.#load(module), module)]);
    return new Map([...all].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  #index(): ReadonlyMap<string, readonly ModuleFile[]> {
    return this.shelf.index(this.view.context());
  }

  #load(module: string): Awaitable<Loaded<Spec>[]> {
    const { shelf, view } = this;
    const files = (this.#index().get(module) ?? []).filter((file) => !view.loading.includes(file));
    const missing = files.find((file) => !shelf.loaded.has(file));
    if (!missing) return files.flatMap((file) => shelf.loaded.get(file) ?? []);
    return this.#loadEach(files);
  }

  async #loadEach(files: readonly ModuleFile[]): Promise<Loaded<Spec>[]> {
    const all: Loaded<Spec>[] = [];
    for (const file of files) {
      const loaded = this.shelf.loaded.get(file) ?? (await this.shelf.load(file, this.view.contextToLoad(file)));
      this.shelf.loaded.set(file, loaded);
      all.push(loaded);
    }
    return all;
  }

  async #refuse(name: string): Promise<Spec> {
    const module = moduleOf(name);
    const all = await this.#load(module);
    if (all.length === 0) return this.builtin.get(name);
    const reasons = all.flatMap((loaded) => {
      if ('unavailable' in loaded) return [` ${loaded.unavailable}`];
      return answersTo(loaded, module) ? [] : [` That module calls itself '${loaded.name}'.`];
    });
    const hint = didYouMean(name, (await this.members(module)).keys());
    throw new UnavailableError(`'${name}' is not available.${reasons.join('')}${hint}`);
  }
}

function answersTo({ name, aliases }: Exclude<Loaded<unknown>, { unavailable: string }>, module: string): boolean {
  return name === module || (aliases?.includes(module) ?? false);
}

/** By dotted name. Where two files provide a function, the earlier one's serves. */
function membersIn<Spec>(all: readonly Loaded<Spec>[], module: string): Map<string, Spec> {
  const members = new Map<string, Spec>();
  for (const loaded of all.toReversed()) {
    if ('unavailable' in loaded || !answersTo(loaded, module)) continue;
    for (const [member, spec] of loaded.members) members.set(`${module}.${member}`, spec);
  }
  return members;
}
