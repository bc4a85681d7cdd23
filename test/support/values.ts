import { dumpJson, parseJson } from '../../src/value/json.js';
import type { Dict, Value } from '../../src/value/value.js';

/** A Value from JSON-like data. A number with a fraction becomes a float. */
export function toValue(data: unknown): Value {
  return parseJson(JSON.stringify(data));
}

export function toDict(data: object): Dict {
  return toValue(data) as Dict;
}

/** Plain data, for `toEqual`, which cannot see inside a Dict. It loses `1.0` and the types of keys: use `repr` for those. */
export function toPlain(value: Value) {
  return JSON.parse(dumpJson(value));
}
