import type { Opts } from '../config/opts.js';
import type { Awaitable } from '../core/awaitable.js';
import { UnavailableError } from '../core/errors.js';
import { type Catalog, moduleOf, type Namespace } from './catalog.js';

/** The catalog under `whitelist_modules` and `whitelist_state_modules`, wherever its names come from. */
export function underWhitelists(catalog: Catalog, opts: Opts): Catalog {
  const narrowed = <Spec>(
    all: Namespace<Spec>,
    option: 'whitelist_modules' | 'whitelist_state_modules',
  ): Namespace<Spec> => (opts.get(option).length > 0 ? new Whitelisted(all, option, opts.get(option)) : all);
  const functions = narrowed(catalog.functions, 'whitelist_modules');
  const states = narrowed(catalog.states, 'whitelist_state_modules');
  if (functions === catalog.functions && states === catalog.states) return catalog;
  const choose: Catalog['providers']['choose'] = (...choice) =>
    underWhitelists(catalog.providers.choose(...choice), opts);
  return {
    ...catalog,
    functions,
    beforeWhitelist: catalog.functions,
    states,
    providers: { ...catalog.providers, choose },
  };
}

class Whitelisted<Spec> implements Namespace<Spec> {
  constructor(
    private readonly all: Namespace<Spec>,
    private readonly option: string,
    private readonly allowed: readonly string[],
  ) {}

  get withoutSalt(): Namespace<Spec> {
    return new Whitelisted(this.all.withoutSalt ?? this.all, this.option, this.allowed);
  }

  find(name: string): Awaitable<Spec | undefined> {
    return this.allowed.includes(moduleOf(name)) ? this.all.find(name) : undefined;
  }

  get(name: string): Awaitable<Spec> {
    if (this.allowed.includes(moduleOf(name))) return this.all.get(name);
    return Promise.reject(new UnavailableError(`'${name}' is not available. Its module is not in '${this.option}'.`));
  }

  modules(): string[] {
    return this.all.modules().filter((module) => this.allowed.includes(module));
  }

  async confirm(): Promise<void> {
    for (const module of this.allowed) await this.all.members(module);
  }

  async members(module: string): Promise<Map<string, Spec>> {
    return this.allowed.includes(module) ? this.all.members(module) : new Map();
  }
}
