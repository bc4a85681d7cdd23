import { UnavailableError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { FunctionSpec } from '../../plugin/function.js';
import { filesNamed, type PluginKind } from './contract/files.js';
import { loadFunctions } from './loaded.js';
import { pythonFunctions } from './python/modules.js';
import type { PythonTarget } from './python/request.js';
import { adviceFor, installedSalt, type SaltHost } from './salt/installed.js';
import { loadFromSalt, moduleOfSalt } from './salt/modules.js';

/** An external pillar, a returner or the like that is not built in. */
export interface PluginModule {
  /** Where it comes from, for messages: `_pillar/cmdb.py` or `Salt 3006.29`. */
  readonly source: string;
  /** The functions go by their plain names, such as `ext_pillar`. */
  readonly functions: ReadonlyMap<string, FunctionSpec>;
  /** A tree's JavaScript has none. */
  readonly target?: PythonTarget | undefined;
}

/**
 * Undefined if the tree has none of that name. One that does not load is an UnavailableError, and so is one that
 * declines, unless the name is built in.
 */
export async function treePlugin(
  kind: PluginKind,
  name: string,
  ctx: Context,
  isBuiltIn = false,
): Promise<PluginModule | undefined> {
  const reasons: string[] = [];
  for (const file of filesNamed(kind, name, ctx)) {
    const loaded = await loadFunctions(file, ctx);
    if ('unavailable' in loaded) {
      if (!(isBuiltIn && loaded.members)) reasons.push(loaded.unavailable);
    } else if (loaded.name === name || loaded.aliases?.includes(name)) {
      const [first] = loaded.members.values();
      const target = first && 'target' in first ? (first.target as PythonTarget) : undefined;
      return { source: file.label, functions: loaded.members, target };
    }
  }
  if (reasons.length > 0) throw new UnavailableError(reasons.join(' '));
  return undefined;
}

/** As `treePlugin`, for the installed Salt and its extensions. */
export async function saltPlugin(kind: PluginKind, name: string, ctx: Context): Promise<PluginModule | undefined> {
  const salt = await installedSalt(ctx);
  const module = salt && moduleOfSalt(salt, kind, name);
  if (!module) return undefined;
  const loaded = await loadFromSalt(module, pythonFunctions, ctx);
  if ('unavailable' in loaded) throw new UnavailableError(loaded.unavailable);
  return { source: module.label, functions: loaded.members, target: module.target };
}

/** This runs no plugin, and so suits a daemon or a check. */
export function treeHasPlugin(kind: PluginKind, name: string, host: SaltHost): boolean {
  return filesNamed(kind, name, host).length > 0;
}

/** This runs no plugin, and starts Python only when its packages have changed. */
export async function saltHasPlugin(kind: PluginKind, name: string, host: SaltHost): Promise<boolean> {
  return Boolean((await installedSalt(host))?.filesOf(kind, name).length);
}

/** How to get a plugin that nobody has. */
export async function howToGet(kind: PluginKind, name: string, host: SaltHost): Promise<string> {
  return `${adviceFor(await installedSalt(host), host)} One of your own goes in _${kind}/${name}.py.`;
}
