import { BoundedCache } from '../../core/bounded-cache.js';
import { SourceError } from '../../core/source-error.js';
import type { Output } from '../../languages/jinja/runtime/output.js';
import { EventCache } from '../../languages/yaml/events.js';
import { loadYaml } from '../../languages/yaml/load.js';
import type { Context } from '../../plugin/context.js';
import { deepCopy, type Value } from '../../value/value.js';

/** The capacity is counted in characters of YAML. */
const CACHE_CAPACITY = 1024 * 1024;
const SMALLEST_WEIGHT = 256;

function createDocumentCache(): BoundedCache<string, Value> {
  return new BoundedCache(CACHE_CAPACITY);
}

function createEventCache(): EventCache {
  return new EventCache();
}

export function yamlCacheOf(ctx: Context): EventCache {
  return ctx.caches.of(createEventCache);
}

/** Reads YAML that a job may well read again: each state file of a formula imports the same large maps. */
export function loadRepeatedYaml(text: string, file: string, ctx: Context): Value {
  const cache = ctx.memo.of(createDocumentCache);
  let document = cache.get(text);
  if (document === undefined) {
    document = loadYaml(text, file, { cache: yamlCacheOf(ctx) });
    cache.set(text, document, Math.max(text.length, SMALLEST_WEIGHT));
  }
  return deepCopy(document);
}

/** Runs a parser over generated text. A fault is moved to the template's line, and shows what that rendered to. */
export function parseGenerated(output: Output | undefined, parse: () => Value): Value {
  try {
    return parse();
  } catch (error) {
    if (!(error instanceof SourceError) || !output) throw error;
    const { reason, place: rendered } = error;
    const offset = offsetOf(output.text, rendered.line, rendered.column);
    const origin = output.originOf(offset);
    if (!origin) throw error;
    const { place, chain } = origin;
    const multiline = output.multilineValueAt(offset);
    const hint = multiline
      ? `\n  The value printed by ${multiline.file}, line ${multiline.line}, has several lines. Pass it through '| json' or '| indent'.`
      : '';
    throw new SourceError(reason + hint, place, {
      chain,
      rendered: place.text === rendered.text ? undefined : rendered,
    });
  }
}

function offsetOf(text: string, line: number, column: number): number {
  let start = 0;
  for (let passed = 1; passed < line; passed++) start = text.indexOf('\n', start) + 1;
  return start + column - 1;
}
