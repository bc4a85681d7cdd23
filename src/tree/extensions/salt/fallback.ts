import { type Awaitable, andThen } from '../../../core/awaitable.js';
import { UnavailableError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { moduleOf, type Namespace } from '../../../plugin/catalog.js';
import type { Context } from '../../../plugin/context.js';
import type { Loaded } from '../contract/language.js';
import type { InstalledSalt } from './installed.js';
import type { LoadPython } from './modules.js';

export type CallableKind = 'modules' | 'states' | 'runners';

/** Salt's versions of these work on the insides of Salt's own daemons, and would find nothing there in silence. */
const NEVER_FROM_SALT: Readonly<Record<CallableKind, readonly string[]>> = {
  modules: 'beacons event mine pillar publish saltutil schedule state sys'.split(' '),
  states: [],
  runners: (
    'auth batch cache cluster event fileserver git_pillar jobs manage match mine pillar pkg pki reactor resource ' +
    'salt saltutil state survey'
  ).split(' '),
};

export function maySaltServe(kind: CallableKind, module: string): boolean {
  return !NEVER_FROM_SALT[kind].includes(module);
}

/** One job's knowledge of Salt's modules of one kind. Salt is looked for only when a name is first missed. */
export class SaltModules<Spec> {
  readonly loaded = new Map<string, Loaded<Spec> | undefined>();
  readonly #providers = new Map<string, Loaded<Spec> | undefined>();
  #installed: Promise<InstalledSalt | undefined> | undefined;

  constructor(
    readonly kind: CallableKind,
    private readonly loadPython: LoadPython<Spec>,
    private readonly context: () => Context,
  ) {}

  installed(): Promise<InstalledSalt | undefined> {
    this.#installed ??= import('./installed.js').then(({ installedSalt }) => installedSalt(this.context()));
    return this.#installed;
  }

  async load(name: string): Promise<Loaded<Spec> | undefined> {
    if (this.loaded.has(name) || !maySaltServe(this.kind, name)) return this.loaded.get(name);
    this.loaded.set(name, await this.#load(name, false));
    return this.loaded.get(name);
  }

  /** False for a name that Salt surely lacks. This starts no Python. */
  async mayHave(name: string): Promise<boolean> {
    return maySaltServe(this.kind, moduleOf(name)) && Boolean((await this.installed())?.mayHave(this.kind, name));
  }

  /** The file of this name, for the `providers` option or a state's `provider`. */
  async provider(name: string): Promise<Loaded<Spec> | undefined> {
    if (!this.#providers.has(name)) this.#providers.set(name, await this.#load(name, true));
    return this.#providers.get(name);
  }

  async #load(name: string, asProvider: boolean): Promise<Loaded<Spec> | undefined> {
    const salt = await this.installed();
    if (!salt) return undefined;
    const { loadFromSalt, moduleOfSalt } = await import('./modules.js');
    const module = moduleOfSalt(salt, this.kind, name);
    if (!module || (asProvider && !module.target.inSalt?.includes(name))) return undefined;
    return loadFromSalt({ ...module, target: { ...module.target, asProvider } }, this.loadPython, this.context());
  }

  /** How to get a name that some release of Salt has, or '' for any other. */
  async advice(name: string): Promise<string> {
    const [module = '', member = ''] = name.split('.');
    const { default: known } = await import('./salt-names.json', { with: { type: 'json' } });
    const members = new Map(Object.entries(known[this.kind === 'modules' ? 'functions' : this.kind])).get(module);
    if (!members?.split(' ').includes(member) || !maySaltServe(this.kind, module)) return '';
    return ` ${(await import('./installed.js')).adviceFor(await this.installed(), this.context())}`;
  }

  /** A package that the run has installed may be an extension, or what a module of Salt's was waiting for. */
  clear(): void {
    this.#installed = undefined;
    this.loaded.clear();
    this.#providers.clear();
  }
}

/** Fills in from an installed Salt the names that a namespace lacks. */
export class WithSalt<Spec> implements Namespace<Spec> {
  /** Salt does not fill in the modules that `isSettled` is true of: those that are disabled or have a named provider. */
  constructor(
    readonly withoutSalt: Namespace<Spec>,
    private readonly salt: SaltModules<Spec>,
    private readonly isSettled: (module: string) => boolean = () => false,
  ) {}

  find(name: string): Awaitable<Spec | undefined> {
    return andThen(this.withoutSalt.find(name), (spec) => spec ?? this.#findInSalt(name));
  }

  get(name: string): Awaitable<Spec> {
    return andThen(this.find(name), (spec) => spec ?? this.#refuse(name));
  }

  modules(): string[] {
    const served = [...this.salt.loaded].flatMap(([module, loaded]) => (loaded?.members?.size ? [module] : []));
    return served.length > 0
      ? [...new Set([...this.withoutSalt.modules(), ...served])].sort()
      : this.withoutSalt.modules();
  }

  async confirm(): Promise<void> {
    await this.withoutSalt.confirm?.();
    for (const module of (await this.salt.installed())?.modules(this.salt.kind) ?? []) await this.#inSalt(module);
  }

  async members(module: string): Promise<Map<string, Spec>> {
    const all = new Map([...(await this.#inSalt(module)), ...(await this.withoutSalt.members(module))]);
    return new Map([...all].sort(([a], [b]) => (a < b ? -1 : 1)));
  }

  /** The name of Salt's file that serves a module, or ''. */
  async serving(module: string): Promise<string> {
    const loaded = await this.#load(module);
    return (loaded && 'provider' in loaded && loaded.provider) || '';
  }

  async #load(module: string): Promise<Loaded<Spec> | undefined> {
    return this.isSettled(module) ? undefined : this.salt.load(module);
  }

  async #findInSalt(name: string): Promise<Spec | undefined> {
    return (await this.salt.mayHave(name)) ? (await this.#inSalt(moduleOf(name))).get(name) : undefined;
  }

  async #inSalt(module: string): Promise<Map<string, Spec>> {
    const members = (await this.#load(module))?.members ?? [];
    return new Map(Array.from(members, ([member, spec]) => [`${module}.${member}`, spec]));
  }

  async #refuse(name: string): Promise<Spec> {
    try {
      return await this.withoutSalt.get(name);
    } catch (error) {
      if (!(error instanceof UnavailableError) || this.isSettled(moduleOf(name))) throw error;
      const bare = `'${name}' is not available.`;
      const isSalts = !this.withoutSalt.modules().includes(moduleOf(name)) || (await this.salt.mayHave(name));
      const loaded = isSalts ? await this.#load(moduleOf(name)) : undefined;
      if (loaded && 'unavailable' in loaded) throw new UnavailableError(`${withoutHint(error)} ${loaded.unavailable}`);
      // A reason of our own, such as that the machine has no provider, is the one that matters.
      if (withoutHint(error) !== bare) throw error;
      const more =
        (await this.salt.advice(name)) || (loaded && didYouMean(name, (await this.members(moduleOf(name))).keys()));
      throw more ? new UnavailableError(bare + more) : error;
    }
  }
}

function withoutHint({ message }: Error): string {
  return message.replace(/ Did you mean .*\?$/, '');
}
