import type { JobReturn } from '../../plugin/fleet.js';
import { Dict, numberOf, type Value } from '../../value/value.js';

/** A job of several functions reports its status for each. */
function perFunction(field: Value | undefined): (Value | undefined)[] {
  if (field instanceof Dict) return [...field.values()];
  return Array.isArray(field) ? field : [field];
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
  };
}
