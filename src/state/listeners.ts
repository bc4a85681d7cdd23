import { failed, type Report } from '../plugin/state.js';
import { str } from '../value/repr.js';
import type { Reference } from './arguments.js';
import { type Chunk, keyOf } from './chunk.js';
import { ChunkIndex } from './chunk-index.js';

export interface Listeners {
  /** Each state that must react, with the changed states that it listens to. */
  readonly triggered: Map<Chunk, Set<string>>;
  /** Failures for references to nothing, by their key in the run's result. */
  readonly faults: Map<string, { readonly name: string; readonly report: Report }>;
  /** The same for references by bare ID, which Salt passes over. */
  readonly warnings: string[];
}

/** Works out, once the run is over, what `listen` and `listen_in` ask for. */
export function findListeners(chunks: readonly Chunk[], hasChanged: (chunk: Chunk) => boolean): Listeners {
  const listeners: Listeners = { triggered: new Map(), faults: new Map(), warnings: [] };
  let index: ChunkIndex | undefined;
  const resolve = (reference: Reference): Chunk[] => {
    index ??= new ChunkIndex(chunks);
    const found = index.find(reference);
    if (found.length === 0) noteMissing(listeners, reference, index.suggest(reference));
    return found;
  };
  const trigger = (listener: Chunk, source: Chunk): void => {
    const sources = listeners.triggered.get(listener) ?? new Set();
    listeners.triggered.set(listener, sources.add(`${source.module}: ${source.id}`));
  };
  for (const chunk of chunks) {
    for (const source of chunk.args.references('listen').flatMap(resolve).filter(hasChanged)) trigger(chunk, source);
    if (!hasChanged(chunk)) continue;
    for (const listener of chunk.args.references('listen_in').flatMap(resolve)) trigger(listener, chunk);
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
