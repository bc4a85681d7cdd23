import { basename, dirname } from 'node:path';
import { isExplained, messageOf } from '../../../core/errors.js';
import type { Context } from '../../../plugin/context.js';
import type { ModuleKind } from '../contract/files.js';
import type { Loaded } from '../contract/language.js';
import { PythonException } from '../python/interpreter.js';
import type { PythonModule } from '../python/modules.js';
import type { InstalledSalt } from './installed.js';

export type LoadPython<Spec> = (module: PythonModule, ctx: Context) => Promise<Loaded<Spec>>;

/** Undefined if no file of Salt's might provide the module. */
export function moduleOfSalt(salt: InstalledSalt, kind: ModuleKind, name: string): PythonModule | undefined {
  const stemOf = (path: string): string => basename(basename(path) === '__init__.py' ? dirname(path) : path, '.py');
  const inSalt = salt.filesOf(kind, name).map(stemOf);
  return inSalt.length > 0
    ? { target: { kind, stem: name, inSalt, python: salt.python }, label: salt.label }
    : undefined;
}

/** A module that cannot be loaded provides nothing, and says why. */
export async function loadFromSalt<Spec>(
  module: PythonModule,
  load: LoadPython<Spec>,
  ctx: Context,
): Promise<Loaded<Spec>> {
  const { label, target } = module;
  try {
    const loaded = await load(module, ctx);
    if ('unavailable' in loaded) return { unavailable: `In ${label}, ${loaded.unavailable}` };
    ctx.log.debug(`What Saltpan lacks of '${target.stem}' (${target.kind}) is served by ${label}, in ${target.python}`);
    return loaded;
  } catch (error) {
    ctx.signal.throwIfAborted();
    if (!isExplained(error) && !(error instanceof PythonException)) throw error;
    const unavailable = `${label} failed to load '${target.stem}': ${messageOf(error)}`;
    ctx.log.error(unavailable);
    return { unavailable };
  }
}
