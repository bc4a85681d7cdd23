import { messageOf, SaltError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import type { FunctionSpec } from '../../plugin/function.js';
import type { StateSpec } from '../../plugin/state.js';
import type { ModuleFile } from './contract/files.js';
import type { Language, Loaded } from './contract/language.js';

async function languageOf({ language }: ModuleFile): Promise<Language> {
  if (language === 'python') return (await import('./salt/tree-python.js')).PYTHON;
  return (await import('./javascript/modules.js')).JAVASCRIPT;
}

/** Execution functions, runners or grain functions. A broken module is logged and provides nothing. */
export function loadFunctions(file: ModuleFile, ctx: Context): Promise<Loaded<FunctionSpec>> {
  return reportingFailure(file, ctx, async () => (await languageOf(file)).functions(file, ctx));
}

export function loadStates(file: ModuleFile, ctx: Context): Promise<Loaded<StateSpec>> {
  return reportingFailure(file, ctx, async () => (await languageOf(file)).states(file, ctx));
}

async function reportingFailure<Spec>(
  { label }: ModuleFile,
  { signal, log }: Context,
  load: () => Promise<Loaded<Spec>>,
): Promise<Loaded<Spec>> {
  try {
    return await load();
  } catch (error) {
    signal.throwIfAborted();
    const cause = error instanceof SaltError ? messageOf(error) : String(error);
    const unavailable = `${label} failed to load: ${cause}`;
    log.error(unavailable);
    return { unavailable };
  }
}
