import type { Awaitable } from '../core/awaitable.js';
import type { Dict, Value } from '../value/value.js';
import type { FunctionSpec } from './function.js';
import type { StateSpec } from './state.js';

/** One implementation of a module. Its code is loaded on first use, and never if it is unavailable. */
export interface Provider<Spec> {
  readonly load: () => Promise<Readonly<Record<string, Spec>>>;
  /** Why this provider does not suit the machine, or undefined if it does. */
  readonly unavailable?: (grains: Dict) => string | undefined;
  /** Its functions are small and never hold the CPU, so a minion runs them without a job process. */
  readonly light?: boolean | ((name: string, wireArg: readonly Value[]) => boolean);
}

/** Each module's providers, by module name. The first that is available serves. */
export type ProviderTable<Spec> = Readonly<Record<string, readonly Provider<Spec>[]>>;

/** Finds things by their dotted name, such as `file.managed`. */
export interface Namespace<Spec> {
  find(name: string): Awaitable<Spec | undefined>;
  /** Throws an UnavailableError that gives the reason or the nearest name. */
  get(name: string): Awaitable<Spec>;
  /** The modules that are available here, sorted. */
  modules(): string[];
  /** Loads a tree's own modules. Until then `modules` also lists those that will turn out not to be available. */
  confirm?(): Promise<void>;
  /** Whether one of a tree's own modules provides it. */
  isOwn?(name: string): Promise<boolean>;
  /** A module's members by dotted name, sorted; empty if there is no such module. */
  members(module: string): Promise<Map<string, Spec>>;
  /** Without the job's `arg` list, a function that is light only for some arguments is not. */
  isLight(name: string, wireArg?: readonly Value[]): boolean;
}

export interface Catalog {
  readonly functions: Namespace<FunctionSpec>;
  readonly states: Namespace<StateSpec>;
  readonly runners: Namespace<FunctionSpec>;
  readonly wheel: Namespace<FunctionSpec>;
}

export function moduleOf(name: string): string {
  const dot = name.indexOf('.');
  return dot === -1 ? name : name.slice(0, dot);
}
