import { str } from '../../value/repr.js';
import { Dict, numberOf, sequenceOf, truthy, type Value } from '../../value/value.js';

const HIDDEN = '**********';

/** One entry of a state run, read leniently: it comes from a minion of any version. */
export interface StateResult {
  readonly id: string;
  readonly name: string;
  readonly module: string;
  readonly fun: string;
  readonly result: boolean | null;
  readonly comment: string;
  readonly changes: Value;
  readonly warnings: readonly string[];
  readonly order: number;
  readonly started: string | undefined;
  readonly duration: string;
  readonly parallel: boolean;
}

export function readStateResult(key: Value, entry: Dict): StateResult {
  const [module = '', id = '', name = '', ...rest] = str(key).split('_|-');
  const result = entry.get('result');
  const started = entry.get('start_time');
  return {
    id,
    // `no_log` hides the entry's name, which may be a command with a secret in it, but leaves it in the key.
    name: entry.get('name') === HIDDEN ? HIDDEN : name,
    module,
    fun: rest.at(-1) ?? '',
    result: result === null ? null : truthy(result),
    comment: str(entry.get('comment') ?? ''),
    changes: entry.get('changes') ?? null,
    warnings: (sequenceOf(entry.get('warnings')) ?? []).map(str),
    order: Number(numberOf(entry.get('__run_num__')) ?? 0),
    started: started === undefined ? undefined : str(started),
    duration: str(entry.get('duration') ?? ''),
    parallel: entry.has('__parallel__'),
  };
}

/** Returns a run's states in the order that they ran, or undefined if the data is something else. */
export function readStateRun(data: Dict): StateResult[] | undefined {
  const states: StateResult[] = [];
  for (const [key, entry] of data) {
    if (!(entry instanceof Dict && entry.has('result') && str(key).includes('_|-'))) return undefined;
    states.push(readStateResult(key, entry));
  }
  return states.sort((a, b) => a.order - b.order);
}
