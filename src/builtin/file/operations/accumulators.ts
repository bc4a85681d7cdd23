import type { Context } from '../../../plugin/context.js';
import type { DistinctValues } from '../../../value/set.js';
import type { Value } from '../../../value/value.js';

/** Text that `file.accumulated` states have gathered under one name, for one file. */
export interface Accumulator {
  readonly texts: DistinctValues;
  /** The states that it was declared to come before. */
  readonly readers: Set<Value>;
}

function accumulatorsByFile(): Map<string, Map<string, Accumulator>> {
  return new Map();
}

/** This run's accumulators for a file, by name. */
export function accumulatorsFor(ctx: Context, path: string): Map<string, Accumulator> {
  const byFile = ctx.memo.of(accumulatorsByFile);
  const accumulators = byFile.get(path) ?? new Map<string, Accumulator>();
  byFile.set(path, accumulators);
  return accumulators;
}
