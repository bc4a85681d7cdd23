import { str } from '../../value/repr.js';
import { type Dict, dict, type Value } from '../../value/value.js';
import type { Arguments } from './arguments.js';

/** One state module under one ID, before `names` is expanded. */
export interface StateDeclaration {
  readonly id: string;
  readonly module: string;
  fun: string;
  /** The SLS file that declared it, or null for states that were passed in directly. */
  readonly sls: string | null;
  readonly saltenv: string | undefined;
  /** The SLS files whose includes led to this one. */
  readonly includedFrom: readonly string[];
  readonly args: Arguments;
}

/** One call of one state function. */
export interface Chunk extends Readonly<StateDeclaration> {
  readonly name: Value;
  /** The chunk's position in `names`, counting from 1, or 0. */
  readonly nameOrder: number;
}

/** The key of the chunk's entry in a run's result. */
export function keyOf({ module, id, name, fun }: Pick<Chunk, 'module' | 'id' | 'name' | 'fun'>): string {
  return `${module}_|-${id}_|-${str(name)}_|-${fun}`;
}

/** The chunk in Salt's form, as `state.show_lowstate` prints it. */
export function lowData(chunk: Chunk): Dict {
  const low = dict({
    state: chunk.module,
    name: chunk.name,
    __sls__: chunk.sls ?? undefined,
    __env__: chunk.saltenv,
    __sls_included_from__: chunk.includedFrom.length > 0 ? [...chunk.includedFrom] : undefined,
    __id__: chunk.id,
  });
  return low.update(chunk.args.toDict()).set('state', chunk.module).set('name', chunk.name).set('fun', chunk.fun);
}
