import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, extname, resolve } from 'node:path';
import { compileFunction } from 'node:vm';
import { transform } from 'sucrase';
import { BoundedCache } from '../../../core/bounded-cache.js';
import { messageOf, SaltError } from '../../../core/errors.js';
import { decodeSource } from '../../../core/text.js';
import type { Memo } from '../../../plugin/context.js';
import { JAVASCRIPT_SUFFIXES } from '../contract/files.js';
import * as saltpan from './public.js';

const CACHED_CHARACTERS = 4_000_000;
const PARAMETERS = ['exports', 'require', 'module', '__filename', '__dirname'];

interface Module {
  exports: unknown;
}

function createTranslations(): BoundedCache<string, string> {
  return new BoundedCache(CACHED_CHARACTERS);
}

/**
 * Runs a module and gives its exports. Node's own loader would not do: it cannot forget a file that has changed, and
 * it would not give the module this program's own `saltpan`, whose classes `instanceof` depends on.
 */
export function evaluate(path: string, caches: Memo, modules: Map<string, Module> = new Map()): unknown {
  const known = modules.get(path);
  if (known) return known.exports;
  const source = decodeSource(readFileSync(path), path);
  const module: Module = { exports: extname(path) === '.json' ? JSON.parse(source) : {} };
  modules.set(path, module);
  if (extname(path) === '.json') return module.exports;
  const require = (specifier: string): unknown => {
    if (specifier === 'saltpan') return saltpan;
    if (!specifier.startsWith('.')) return createRequire(path)(specifier);
    const target = resolve(dirname(path), specifier);
    const isComplete = [...JAVASCRIPT_SUFFIXES, '.json'].includes(extname(target));
    return evaluate(isComplete ? target : `${target}.js`, caches, modules);
  };
  const body = compileFunction(toCommonJs(source, path, caches), PARAMETERS, { filename: path });
  body.call(module.exports, module.exports, require, module, path, dirname(path));
  return module.exports;
}

/** Compiles a module so that its lines keep their numbers. */
function toCommonJs(source: string, path: string, caches: Memo): string {
  const translations = caches.of(createTranslations);
  try {
    const code =
      translations.get(source) ?? transform(source, { transforms: ['imports'], disableESTransforms: true }).code;
    translations.set(source, code, source.length);
    return code;
  } catch (error) {
    throw new SaltError(`SyntaxError in ${path}: ${messageOf(error)}`);
  }
}
