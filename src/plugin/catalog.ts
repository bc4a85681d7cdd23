import type { Awaitable } from '../core/awaitable.js';
import type { Dict } from '../value/value.js';
import type { FunctionSpec } from './function.js';
import type { Providers, Registry } from './providers.js';
import type { StateSpec } from './state.js';

interface Specs {
  readonly functions: FunctionSpec;
  readonly states: StateSpec;
  readonly runners: FunctionSpec;
  readonly wheel: FunctionSpec;
}

export type Kind = keyof Specs;

/** Each kind is imported on first use, from a file that exports a table under the kind's name. */
type Imports = { readonly [K in Kind]?: () => Promise<Readonly<Record<K, Readonly<Record<string, Specs[K]>>>>> };

/** A subject is all that goes by one module name, such as the functions and the states of `cron`. */
interface Subject extends Imports {
  /** Says why the subject does not suit the machine. Its code is then never loaded. */
  readonly unavailable?: (grains: Dict) => string | undefined;
  /** Its providers, of which one must serve for it to be available. */
  readonly registry?: Registry;
  /** The name of Salt's file for it, where that differs and it has no registry. */
  readonly saltName?: string;
}

/** Subjects by module name. */
export type Subjects = Readonly<Record<string, Subject>>;

/** One kind of a subject. */
export interface LazyModule<Spec> extends Omit<Subject, Kind> {
  readonly load: () => Promise<Readonly<Record<string, Spec>>>;
}

export type LazyModules<Spec> = ReadonlyMap<string, LazyModule<Spec>>;

export function modulesOf<K extends Kind>(subjects: Subjects, kind: K): LazyModules<Specs[K]> {
  const modules = new Map<string, LazyModule<Specs[K]>>();
  for (const [name, subject] of Object.entries(subjects)) {
    const load: Imports[K] = subject[kind];
    if (load) modules.set(name, { ...subject, load: async () => (await load())[kind] });
  }
  return modules;
}

/** Salt's names for the built-in providers of an execution module, whether or not they suit a machine. */
export function providerNames(functions: LazyModules<unknown>, module: string): string[] {
  const subject = functions.get(module);
  return subject?.registry?.providers.map(({ name }) => name) ?? (subject ? [subject.saltName ?? module] : []);
}

/** Finds things by their dotted name, such as `file.managed`. */
export interface Namespace<Spec> {
  find(name: string): Awaitable<Spec | undefined>;
  /** Throws an UnavailableError that gives the reason or the nearest name. */
  get(name: string): Awaitable<Spec>;
  /** Lists the modules that are available here, sorted. */
  modules(): string[];
  /** Loads a tree's modules and Salt's. Until then `modules` lacks Salt's, and may list some that are not available. */
  confirm?(): Promise<void>;
  /** Returns a module's members by dotted name, sorted. A module that does not exist has none. */
  members(module: string): Promise<Map<string, Spec>>;
  /** The same without the names that an installed Salt fills in. */
  readonly withoutSalt?: Namespace<Spec>;
}

export interface Catalog {
  readonly functions: Namespace<FunctionSpec>;
  /** The functions before `whitelist_modules` narrowed them, if it did. */
  readonly beforeWhitelist?: Namespace<FunctionSpec>;
  readonly states: Namespace<StateSpec>;
  readonly runners: Namespace<FunctionSpec>;
  readonly wheel: Namespace<FunctionSpec>;
  readonly providers: Providers;
}

/** What functions and states may call of their own accord. As in Salt, `whitelist_modules` does not bind them. */
export function allFunctions(catalog: Catalog): Namespace<FunctionSpec> {
  return catalog.beforeWhitelist ?? catalog.functions;
}

export function moduleOf(name: string): string {
  const dot = name.indexOf('.');
  return dot === -1 ? name : name.slice(0, dot);
}
