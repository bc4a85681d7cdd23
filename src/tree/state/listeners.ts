import { failed, type Report } from '../../plugin/state.js';
import { str } from '../../value/repr.js';
import type { Reference } from './arguments.js';
import { type Chunk, keyOf } from './chunk.js';
import { ChunkIndex } from './chunk-index.js';

export interface Listeners {
  /** The states that must react. */
  readonly triggered: Set<Chunk>;
  /** Failures for references to nothing, by their key in the run's result. */
  readonly faults: Map<string, { readonly name: string; readonly report: Report }>;
  /** Warnings for bare IDs that refer to nothing, which Salt ignores. */
  readonly warnings: string[];
}

/** Works out, once the run is over, what `listen` and `listen_in` ask for. */
export function findListeners(chunks: readonly Chunk[], hasChanged: (chunk: Chunk) => boolean): Listeners {
  const listeners: Listeners = { triggered: new Set(), faults: new Map(), warnings: [] };
  let index: ChunkIndex | undefined;
  const resolve = (reference: Reference): readonly Chunk[] => {
    index ??= new ChunkIndex(chunks);
    const found = index.find(reference);
    if (found.length === 0) noteMissing(listeners, reference, index.suggest(reference));
    return found;
  };
  // Many states may name one large SLS, which is read only once.
  const [changed, told] = [new Map<readonly Chunk[], boolean>(), new Set<readonly Chunk[]>()];
  for (const chunk of chunks) {
    for (const found of chunk.args.references('listen').map(resolve)) {
      changed.set(found, changed.get(found) ?? found.some(hasChanged));
      if (changed.get(found)) listeners.triggered.add(chunk);
    }
    if (!hasChanged(chunk)) continue;
    for (const found of chunk.args.references('listen_in').map(resolve)) {
      if (!told.has(found)) for (const listener of found) listeners.triggered.add(listener);
      told.add(found);
    }
  }
  return listeners;
}

function noteMissing({ faults, warnings }: Listeners, { type, target, origin }: Reference, hint: string): void {
  const fault = origin.explain(`Referenced state ${type}: ${str(target)} does not exist${hint && `.${hint}`}`);
  const key = keyOf({
    module: 'Listen_Error',
    id: `listen_${str(target)}`,
    name: `listen_${type}`,
    fun: 'Listen_Error',
  });
  if (type === 'id') warnings.push(fault);
  else faults.set(key, { name: `listen_${type}:${str(target)}`, report: failed(fault) });
}
