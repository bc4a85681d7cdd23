import { SaltError } from '../../../core/errors.js';
import type { Report } from '../../../plugin/state.js';
import { str } from '../../../value/repr.js';
import { Dict, sequenceOf, truthy, typeName, type Value } from '../../../value/value.js';

const REQUIRED = ['result', 'changes', 'comment'];

/** Checks what a tree's own state returned. Keys beyond the usual ones are kept. */
export function readReport(returned: Value, state: string): Report {
  const refuse = (fault: string): SaltError => new SaltError(`Malformed state return from ${state}. ${fault}`);
  if (!(returned instanceof Dict)) throw refuse(`It must be a mapping, not a ${typeName(returned)}.`);
  const missing = REQUIRED.filter((key) => !returned.has(key));
  if (missing.length > 0) throw refuse(`The following keys were not present: ${missing.join(', ')}.`);
  const [result = null, changes, comment = ''] = REQUIRED.map((key) => returned.get(key));
  if (!(changes instanceof Dict)) throw refuse("'changes' must be a mapping.");
  return {
    result: result === null ? null : truthy(result),
    changes,
    comment: sequenceOf(comment)?.map(str).join('\n') ?? str(comment),
    extra: new Dict([...returned].filter(([key]) => !REQUIRED.includes(str(key)))),
  };
}
