import type { Awaitable } from '../core/awaitable.js';
import type { Dict } from '../value/value.js';
import type { Catalog } from './catalog.js';
import type { FunctionSpec } from './function.js';

/** One way to serve a module such as `pkg`. Its driver is what the module's functions and states work through. */
export interface Provider<Driver> {
  /** Salt's name for it, such as `aptpkg`. */
  readonly name: string;
  readonly suits: (grains: Dict) => boolean;
  readonly load: () => Promise<Driver>;
  /** The module's functions that it does not serve. */
  readonly lacks?: readonly string[];
}

export interface Registry<Driver = unknown> {
  /** The execution module that its providers serve, which is how the `providers` option names it. */
  readonly module: string;
  readonly providers: readonly Provider<Driver>[];
}

/** Provider names by module, from the `providers` option and a state's `provider`. */
export type NamedProviders = ReadonlyMap<string, string>;

/** Who serves each execution module in one catalog. */
export interface Providers {
  readonly named: NamedProviders;
  /** Salt's names for the built-in providers of a module, whether or not they suit this machine. */
  builtin(module: string): readonly string[];
  /** The execution module whose providers serve a state module, as `pkg` does `pkgrepo`. Most state modules have none. */
  behind(stateModule: string): string | undefined;
  /** The name of the module's provider, or '' if it has none. A named provider that does not exist is an error. */
  serving(module: string): Awaitable<string>;
  /** The module's functions that come from the tree, by dotted name. The error is that of `serving`. */
  ownFunctions(module: string): Awaitable<ReadonlyMap<string, FunctionSpec>>;
  /** The same catalog with more providers named. `inTree` says whether a tree's own file may serve a module. */
  choose(named: NamedProviders, inTree?: (module: string) => boolean): Catalog;
}

export const NO_PROVIDER = 'There is no provider for this operating system.';

/** The provider that is named serves even where it does not suit. Otherwise the first that suits does. */
export function chooseProvider<Driver>(
  { module, providers }: Registry<Driver>,
  grains: Dict,
  named: NamedProviders,
): Provider<Driver> | undefined {
  return providers.find(({ name }) => name === named.get(module)) ?? providers.find(({ suits }) => suits(grains));
}

/** Reads mappings of module to provider. Other values are passed over, as salt-cloud's `providers` holds mappings. */
export function namedProviders(...mappings: readonly Dict[]): NamedProviders {
  const isNaming = (pair: unknown[]): pair is [string, string] => pair.every((part) => typeof part === 'string');
  return new Map(mappings.flatMap((mapping) => Array.from(mapping, (pair) => [...pair]).filter(isNaming)));
}

export function unknownProvider(module: string, name: string, known: readonly string[]): string {
  const choices = known.length > 0 ? `The known ones are ${[...new Set(known)].sort().join(', ')}.` : 'None is known.';
  return `There is no provider '${name}' for '${module}'. ${choices}`;
}
