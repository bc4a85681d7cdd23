import { type Awaitable, andThen } from '../../core/awaitable.js';
import { UnavailableError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';
import { type Catalog, moduleOf, type Namespace } from '../../plugin/catalog.js';
import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { type NamedProviders, namedProviders, type Providers, unknownProvider } from '../../plugin/providers.js';
import type { StateSite, StateSpec } from '../../plugin/state.js';
import { underWhitelists } from '../../plugin/whitelists.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { functionsBypassedBy, warningOfBypass } from './bypassed.js';
import { type ModuleFile, type ModuleKind, moduleFiles, possibleNames } from './contract/files.js';
import type { Loaded, Loader } from './contract/language.js';
import { loadFunctions, loadStates } from './loaded.js';
import { Interpreters } from './python/interpreters.js';
import { SaltModules, WithSalt } from './salt/fallback.js';

/**
 * The context with a tree's own modules in front of its catalog, and an installed Salt's behind it. Both are looked for
 * and loaded on first use.
 */
export function withCustomModules(base: Context): Context {
  const configured = namedProviders(base.opts.get('providers'));
  const trees = {
    functions: new TreeModules('modules', loadFunctions),
    states: new TreeModules('states', loadStates),
    runners: new TreeModules('runners', loadFunctions),
  };
  const python = (): Promise<typeof import('./python/modules.js')> => import('./python/modules.js');
  const context = (): Context => current;
  const inSalt = {
    functions: new SaltModules('modules', async (...load) => (await python()).pythonFunctions(...load), context),
    states: new SaltModules('states', async (...load) => (await python()).pythonStates(...load), context),
    runners: new SaltModules('runners', async (...load) => (await python()).pythonFunctions(...load), context),
  };
  const catalogFor = (named: NamedProviders, loading: readonly ModuleFile[]): Catalog => {
    const inTree = (module: string): boolean => named.has(module) || trees.functions.index(current).has(module);
    const builtin = base.catalog.providers.choose(named, inTree);
    const view = {
      loading,
      context,
      // A module that calls a function while it loads must not be asked for that function itself.
      contextToLoad: (file: ModuleFile): Context =>
        current.derive({ catalog: underWhitelists(catalogFor(configured, [...loading, file]), base.opts) }),
    };
    const adaptState = (name: string, spec: StateSpec): StateSpec => {
      const served = builtin.providers.behind(moduleOf(name));
      if (served !== undefined) return inTree(served) ? passingArguments(spec, served) : spec;
      if (named.size + trees.functions.index(current).size === 0) return spec;
      const candidates = functionsBypassedBy(moduleOf(name)).filter((fun) => inTree(moduleOf(fun)));
      return candidates.length > 0 ? warningOfBypass(name, spec, candidates) : spec;
    };
    const functions = new Overlay(builtin.functions, trees.functions, {
      ...view,
      providers: builtin.providers,
      salt: inSalt.functions,
    });
    const filledIn = new WithSalt(functions, inSalt.functions, (module) => named.has(module));
    const isDisabled = (module: string): boolean =>
      builtin.providers
        .builtin(builtin.providers.behind(module) ?? module)
        .some((file) => base.opts.get('disable_modules').includes(file)) && !builtin.states.modules().includes(module);
    return {
      functions: filledIn,
      states: new WithSalt(new Overlay(builtin.states, trees.states, view, adaptState), inSalt.states, isDisabled),
      runners: new WithSalt(new Overlay(builtin.runners, trees.runners, view), inSalt.runners),
      wheel: builtin.wheel,
      providers: {
        ...builtin.providers,
        serving: async (module) => (await functions.serving(module)) || filledIn.serving(module),
        ownFunctions: (module) => functions.own(module),
        choose: (more) => catalogFor(new Map([...named, ...more]), loading),
      },
    };
  };
  const reloadModules = (ctx: Context): void => {
    // The caller's own signal may end sooner than the job.
    current = ctx.derive({ signal: base.signal });
    for (const known of [...Object.values(trees), ...Object.values(inSalt)]) known.clear();
    ctx.memo.of(Interpreters.create).forgetModules();
  };
  let current: Context = base.derive({
    catalog: underWhitelists(catalogFor(configured, []), base.opts),
    reloadModules,
  });
  return current;
}

/** Whether a tree's own module might provide any of these functions. None of them is run. */
export function mayBeCustom(names: readonly string[], { opts, log }: Pick<Context, 'opts' | 'log'>): boolean {
  const modules = names.map(moduleOf);
  if (modules.some((module) => opts.get('providers').has(module))) return true;
  return moduleFiles(opts, 'modules', log).some((file) => possibleNames(file).some((name) => modules.includes(name)));
}

/** A built-in state that hands a tree's own provider all of its arguments, even those that it does not know itself. */
function passingArguments(spec: StateSpec, served: string): StateSpec {
  const { params, toleratesUnknown, plan, planWatch } = spec;
  const prepare = async (written: Dict, ctx: Context, site: StateSite): Promise<[Dict, Context, StateSite]> => {
    if ((await ctx.catalog.providers.ownFunctions(served)).size === 0) return [written, ctx, site];
    const known = [...written].filter(([key]) => !toleratesUnknown || Object.hasOwn(params, str(key)));
    return [new Dict(known), ctx, { ...site, written: dict({ provider: site.chunk.get('provider') }).update(written) }];
  };
  return {
    ...spec,
    params: toleratesUnknown ? { ...params, kwargs: p.extra("Arguments for the tree's own provider") } : params,
    plan: async (kwargs, ctx, site) => plan(...(await prepare(kwargs, ctx, site))),
    planWatch: planWatch && (async (kwargs, ctx, site, by) => planWatch(...(await prepare(kwargs, ctx, site)), by)),
  };
}

/** One job's knowledge of the modules of one kind. */
class TreeModules<Spec> {
  readonly loaded = new Map<ModuleFile, Loaded<Spec>>();
  #index: Map<string, ModuleFile[]> | undefined;

  constructor(
    private readonly kind: ModuleKind,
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

interface View<Spec> {
  /** The modules whose loading led to this look-up. */
  readonly loading: readonly ModuleFile[];
  /** The built-in providers, and those that are named. Only execution functions have any. */
  readonly providers?: Providers;
  /** A named provider may be a file of Salt's. */
  readonly salt?: SaltModules<Spec>;
  context(): Context;
  contextToLoad(file: ModuleFile): Context;
}

/** What the tree has for one module name. */
interface OwnMembers<Spec> {
  /** The members are keyed by their dotted names. */
  readonly members: Map<string, Spec>;
  /** The name of the first file that serves. */
  readonly provider: string | undefined;
  /** Why the files that might have served do not. */
  readonly reasons: readonly string[];
  /** The error for a named provider that does not exist or does not load. Nothing then serves the module. */
  readonly fault?: string;
}

/** A custom function replaces the built-in one of its name, and leaves the rest of that module. */
class Overlay<Spec> implements Namespace<Spec> {
  constructor(
    private readonly builtin: Namespace<Spec>,
    private readonly tree: TreeModules<Spec>,
    private readonly view: View<Spec>,
    private readonly adaptBuiltin: (name: string, spec: Spec) => Spec = (_, spec) => spec,
  ) {}

  find(name: string): Awaitable<Spec | undefined> {
    return andThen(this.#resolve(moduleOf(name)), ({ members, fault }) => {
      if (fault || members.has(name)) return members.get(name);
      return andThen(this.builtin.find(name), (spec) => spec && this.adaptBuiltin(name, spec));
    });
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    const custom = [...this.#index()].filter(([module, files]) =>
      files.some((file) => {
        const loaded = this.tree.loaded.get(file);
        return loaded === undefined || ownMembers([[file, loaded]], module).members.size > 0;
      }),
    );
    const named = this.view.providers?.named.keys() ?? [];
    return [...new Set([...this.builtin.modules(), ...custom.map(([module]) => module), ...named])].sort();
  }

  async confirm(): Promise<void> {
    for (const module of this.#index().keys()) await this.#resolve(module);
  }

  async members(module: string): Promise<Map<string, Spec>> {
    const { members, fault } = await this.#resolve(module);
    const all = new Map(fault ? [] : [...(await this.builtin.members(module)), ...members]);
    return new Map([...all].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  own(module: string): Awaitable<Map<string, Spec>> {
    return andThen(this.#resolve(module), (own) => unlessFaulty(own).members);
  }

  async serving(module: string): Promise<string> {
    return unlessFaulty(await this.#resolve(module)).provider ?? this.view.providers?.serving(module) ?? '';
  }

  #index(): ReadonlyMap<string, readonly ModuleFile[]> {
    return this.tree.index(this.view.context());
  }

  #resolve(module: string): Awaitable<OwnMembers<Spec>> {
    const found = andThen(this.#load(this.#index().get(module) ?? []), (all) => ownMembers(all, module));
    const name = this.view.providers?.named.get(module);
    return name === undefined ? found : andThen(found, (own) => this.#withProvider(own, module, name));
  }

  /** As in Salt, a named provider goes before all others, whatever its `__virtual__` says, and they serve what it lacks. */
  async #withProvider(own: OwnMembers<Spec>, module: string, name: string): Promise<OwnMembers<Spec>> {
    const { providers } = this.view;
    const refusal = (fault: string): OwnMembers<Spec> => ({ ...own, members: new Map(), fault });
    const files = (this.#index().get(name) ?? []).filter(({ stem }) => stem === name);
    for (const [, loaded] of (await this.#load(files)).toReversed()) {
      if ('unavailable' in loaded && !loaded.members) return refusal(loaded.unavailable);
      for (const [member, spec] of loaded.members ?? []) own.members.set(`${module}.${member}`, spec);
    }
    if (files.length > 0) return { ...own, provider: name };
    const builtin = providers?.builtin(module) ?? [];
    if (!builtin.includes(name)) {
      const inSalt = await this.view.salt?.provider(name);
      if (inSalt && 'unavailable' in inSalt) return refusal(inSalt.unavailable);
      for (const [member, spec] of inSalt?.members ?? []) own.members.set(`${module}.${member}`, spec);
      if (inSalt) return { ...own, provider: name };
      const stems = [...this.#index().values()].flat().map(({ stem }) => stem);
      return refusal(unknownProvider(module, name, [...builtin, ...stems]));
    }
    for (const replaced of (await this.builtin.members(module)).keys()) own.members.delete(replaced);
    return { ...own, provider: name };
  }

  #load(candidates: readonly ModuleFile[]): Awaitable<[ModuleFile, Loaded<Spec>][]> {
    const files = candidates.filter((file) => !this.view.loading.includes(file));
    const known = files.flatMap((file): [ModuleFile, Loaded<Spec>][] => {
      const loaded = this.tree.loaded.get(file);
      return loaded ? [[file, loaded]] : [];
    });
    return known.length === files.length ? known : this.#loadEach(files);
  }

  async #loadEach(files: readonly ModuleFile[]): Promise<[ModuleFile, Loaded<Spec>][]> {
    const all: [ModuleFile, Loaded<Spec>][] = [];
    for (const file of files) {
      const loaded = this.tree.loaded.get(file) ?? (await this.tree.load(file, this.view.contextToLoad(file)));
      this.tree.loaded.set(file, loaded);
      all.push([file, loaded]);
    }
    return all;
  }

  async #refuse(name: string): Promise<Spec> {
    const module = moduleOf(name);
    const { provider, reasons, fault } = await this.#resolve(module);
    if (fault) throw new UnavailableError(`'${name}' is not available. ${fault}`);
    if (provider === undefined && reasons.length === 0) return this.builtin.get(name);
    const hint = didYouMean(name, (await this.members(module)).keys());
    throw new UnavailableError([`'${name}' is not available.`, ...reasons].join(' ') + hint);
  }
}

function unlessFaulty<Spec>(own: OwnMembers<Spec>): OwnMembers<Spec> {
  if (own.fault) throw new UnavailableError(own.fault);
  return own;
}

/** Where two files provide a function, the earlier one's serves. */
function ownMembers<Spec>(all: readonly [ModuleFile, Loaded<Spec>][], module: string): OwnMembers<Spec> {
  const [members, reasons] = [new Map<string, Spec>(), [] as string[]];
  let provider: string | undefined;
  for (const [{ stem }, loaded] of all.toReversed()) {
    if ('unavailable' in loaded) reasons.unshift(loaded.unavailable);
    else if (loaded.name === module || loaded.aliases?.includes(module)) {
      provider = stem;
      for (const [member, spec] of loaded.members) members.set(`${module}.${member}`, spec);
    } else reasons.unshift(`That module calls itself '${loaded.name}'.`);
  }
  return { members, provider, reasons };
}
