import { CommandError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';
import { invalidConfig } from './config.js';

const FIELD = /\{[^{}]*\}/g;
const MOST_EXPANSIONS = 1000;

/**
 * Fills in fields such as `{minion}` and `{pillar[roles]}`. A list or mapping gives one result for each item or key, and
 * a missing key gives none. What is filled in is not searched for more fields.
 */
export function expandPattern(pattern: string, variables: Dict): string[] {
  let choices = [new Map<string, string>()];
  for (const field of new Set(pattern.match(FIELD))) {
    const values = valuesOf(field, variables);
    if (choices.length * values.length > MOST_EXPANSIONS) {
      throw new CommandError(`The pattern '${pattern}' has more than ${MOST_EXPANSIONS} results`);
    }
    choices = choices.flatMap((chosen) => values.map((value) => new Map(chosen).set(field, str(value))));
  }
  return choices.map((chosen) => pattern.replace(FIELD, (field) => chosen.get(field) ?? field));
}

function valuesOf(field: string, variables: Dict): readonly Value[] {
  const [, name, indexes = ''] = /^\{(\w+)((?:\[[^\]]+\])*)\}$/.exec(field) ?? [];
  let value = name === undefined ? undefined : variables.get(name);
  if (value === undefined) throw invalidConfig(`the field ${field} is not one of ${[...variables.keys()].join(', ')}`);
  for (const [, index = ''] of indexes.matchAll(/\[([^\]]+)\]/g)) {
    const key = /^\d+$/.test(index) ? Number(index) : index;
    value = value instanceof Dict ? value.get(key) : sequenceOf(value)?.[Number(key)];
  }
  if (value === undefined) return [];
  return value instanceof Dict ? [...value.keys()] : (sequenceOf(value) ?? [value]);
}
