import { isExplained } from '../../core/errors.js';
import type { JobReturn } from '../../plugin/fleet.js';
import { RENDER_TIMES, type RenderTime } from '../../plugin/render-times.js';
import { INTERRUPTED_FIELD, NOT_RUN, RENDERS_FIELD } from '../../protocol/extensions.js';
import { Dict, numberOf, type Value } from '../../value/value.js';

/** A job of several functions reports its status for each. */
function perFunction(field: Value | undefined): (Value | undefined)[] {
  if (field instanceof Dict) return [...field.values()];
  return Array.isArray(field) ? field : [field];
}

/** Says whether a return is our minion's word that the job was not run, or was cut short, in place of its result. */
export function verdictOf(load: Dict): 'refused' | 'interrupted' | undefined {
  if (load.get(INTERRUPTED_FIELD) === true) return 'interrupted';
  const text = load.get('return');
  return load.get('success') === false && typeof text === 'string' && text.startsWith(NOT_RUN) ? 'refused' : undefined;
}

/** Reads Salt's return load, whatever a minion has put in it. */
export function readReturn(id: string, load: Dict): JobReturn {
  const retcodes = perFunction(load.get('retcode')).map((code) => (code == null ? 0 : Number(numberOf(code) ?? 1)));
  const failure = retcodes.find((code) => code !== 0) ?? 0;
  const outputter = load.get('out');
  return {
    id,
    value: load.get('return') ?? null,
    retcode: Number.isSafeInteger(failure) ? failure : 1,
    success: !perFunction(load.get('success')).includes(false),
    outputter: typeof outputter === 'string' ? outputter : undefined,
    ...(load.has(RENDERS_FIELD) && { renders: rendersIn(load) }),
  };
}

/** Malformed times must not cost the result. */
function rendersIn(load: Dict): readonly RenderTime[] {
  try {
    return RENDER_TIMES.read(load.get(RENDERS_FIELD), 'The render times');
  } catch (error) {
    if (isExplained(error)) return [];
    throw error;
  }
}
