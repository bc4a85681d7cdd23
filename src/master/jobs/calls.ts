import { ArgumentError } from '../../core/errors.js';
import { str } from '../../value/repr.js';
import { type Dict, sequenceOf, type Value } from '../../value/value.js';

/** One function of a job, with its arguments in wire form. */
export interface PublishedCall {
  readonly fun: string;
  readonly arg: readonly Value[];
}

/** Returns the calls in a publish load. */
export function callsOf(load: Dict): PublishedCall[] {
  const [fun, arg] = [load.get('fun') ?? null, sequenceOf(load.get('arg')) ?? []];
  const names = sequenceOf(fun);
  if (!names) return [{ fun: str(fun), arg }];
  if (names.length === 0 || names.length !== arg.length || !arg.every(sequenceOf)) {
    throw new ArgumentError('A job of several functions needs one list of arguments for each.');
  }
  return names.map((name, index) => ({ fun: str(name), arg: sequenceOf(arg[index]) ?? [] }));
}

export function listOf(value: Value): readonly Value[] {
  return sequenceOf(value) ?? (value === null ? [] : [value]);
}
