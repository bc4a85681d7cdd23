import { traverse } from '../value/lookup.js';
import type { Value } from '../value/value.js';
import { type Param, p } from './params.js';

// The parameters of every function that reads nested data.
export const keyPath: Param<Value> = p.any('A key, or a path such as `a:b:0` into nested data');
export const delimiter: Param<string> = p.str('The separator within a path').default(':');
export const fallback: Param<Value> = p.any('The answer when nothing is there').default('');

/** The value at the path, which may be None, or else the default. */
export function lookUp(data: Value, path: Value, options: { default: Value; delimiter?: string }): Value {
  const found = traverse(data, path, options.delimiter);
  return found === undefined ? options.default : found;
}
