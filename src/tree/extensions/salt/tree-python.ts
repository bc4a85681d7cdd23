import { readFile } from 'node:fs/promises';
import type { Context } from '../../../plugin/context.js';
import type { ModuleFile } from '../contract/files.js';
import type { Language, Loaded } from '../contract/language.js';
import { pythonFunctions, pythonStates } from '../python/modules.js';
import { hasPackagedSalt, installedSalt } from './installed.js';
import type { LoadPython } from './modules.js';

const IMPORTS_SALT = /^[ \t]*(?:(?:import|from) +salt\.(?!exceptions\b)|from +salt +import)/m;

export const PYTHON: Language = {
  functions: (file, ctx) => load(file, pythonFunctions, ctx),
  states: (file, ctx) => load(file, pythonStates, ctx),
};

/**
 * A tree's module runs in `python_executable`. It was written for the Python of Salt's packages, though, so it runs
 * in that one if it imports Salt, or needs a library that only that one has.
 */
async function load<Spec>(file: ModuleFile, loadPython: LoadPython<Spec>, ctx: Context): Promise<Loaded<Spec>> {
  const { kind, path, stem, label } = file;
  const loadIn = (python?: string): Promise<Loaded<Spec>> =>
    loadPython({ target: { kind, path, stem, python }, label }, ctx);
  const python = hasPackagedSalt(ctx) ? (await installedSalt(ctx))?.python : undefined;
  if (python === undefined || python === ctx.opts.get('python_executable')) return loadIn();
  if (IMPORTS_SALT.test(await readFile(path, 'latin1'))) return loadIn(python);
  const loaded = await loadIn().catch(() => undefined);
  return loaded && !('unavailable' in loaded) ? loaded : loadIn(python);
}
