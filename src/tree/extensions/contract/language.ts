import type { Context } from '../../../plugin/context.js';
import type { FunctionSpec } from '../../../plugin/function.js';
import type { StateSpec } from '../../../plugin/state.js';
import type { ModuleFile } from './files.js';

/** What a module turned out to provide, or the sentence that says why it provides nothing. */
export type Loaded<Spec> =
  | {
      readonly name: string;
      readonly aliases?: readonly string[] | undefined;
      readonly members: ReadonlyMap<string, Spec>;
      /** The file of Salt's that serves, where several might. */
      readonly provider?: string | undefined;
    }
  /** A module that only declined keeps its members, since naming it as a provider overrules that. */
  | { readonly unavailable: string; readonly members?: ReadonlyMap<string, Spec> };

export type Loader<Spec> = (file: ModuleFile, ctx: Context) => Promise<Loaded<Spec>>;

/** How one language loads each sort of module. Its loaders throw if the module is broken. */
export interface Language {
  readonly functions: Loader<FunctionSpec>;
  readonly states: Loader<StateSpec>;
}
