import { isPathComponent } from '../../core/confine.js';
import { INTERRUPTED_FIELD, OWN_JOB_FIELD } from '../../protocol/extensions.js';
import type { FunctionCall, FunctionResult } from '../../runtime/run-function.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';

export interface Job {
  readonly jid: string;
  /** A job has one call, unless the load's `fun` is a list. */
  readonly calls: readonly FunctionCall[];
  /** This is the load that the master published. */
  readonly load: Dict;
}

/** Returns undefined unless the load is a well-formed job whose ID can name a file. */
export function readJob(load: Dict): Job | undefined {
  const [jid, fun, arg] = [load.get('jid'), load.get('fun'), sequenceOf(load.get('arg'))];
  const id = typeof jid === 'string' || typeof jid === 'number' || typeof jid === 'bigint' ? String(jid) : '';
  if (!isPathComponent(id) || id.startsWith('.') || !arg) return undefined;
  if (typeof fun === 'string') return { jid: id, calls: [{ fun, arg }], load };
  const calls = sequenceOf(fun)?.map((name, at) => ({ fun: str(name), arg: sequenceOf(arg[at]) ?? [] }));
  return calls && { jid: id, calls, load };
}

/** Returns the fields of a `_return`. */
export function resultOf(load: Dict, { value, retcode, success, outputter }: FunctionResult): Dict {
  return returnFor(load, dict({ success, return: value, retcode, out: outputter }));
}

/** In the return of several functions each field maps their names, or under `multifunc_ordered` lists them in order. */
export function combinedResultOf({ load, calls }: Job, results: readonly FunctionResult[], ordered: boolean): Dict {
  const gather = (field: 'value' | 'retcode' | 'success'): Value => {
    const values = results.map((result) => result[field]);
    return ordered ? values : new Dict(calls.map(({ fun }, at) => [fun, values[at] ?? null]));
  };
  return returnFor(load, dict({ success: gather('success'), return: gather('value'), retcode: gather('retcode') }));
}

/** Returns a failure in place of a result that the job did not, or could not, give. */
export function failureOf(load: Dict, message: string): Dict {
  return resultOf(load, { value: message, retcode: 1, success: false, outputter: 'nested' });
}

export function interruptionOf(load: Dict, cause: string): Dict {
  const message = `The job was interrupted: ${cause}. It may have done part of its work, and it will not be run again.`;
  return failureOf(load, message).set(INTERRUPTED_FIELD, true);
}

function returnFor(load: Dict, outcome: Dict): Dict {
  outcome.set('fun_args', load.get('arg') ?? []);
  for (const field of ['jid', 'fun', 'user', 'master_id', 'metadata', 'schedule', OWN_JOB_FIELD]) {
    const value = load.get(field);
    if (value !== undefined) outcome.set(field, value);
  }
  return load.has(OWN_JOB_FIELD) ? outcome.set('jid', 'req') : outcome;
}
