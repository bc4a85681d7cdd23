import { didYouMean } from '../../core/suggest.js';
import { isGlob } from '../../value/glob.js';
import { GlobIndex } from '../../value/glob-index.js';
import { str } from '../../value/repr.js';
import type { Reference } from './arguments.js';
import type { Chunk, StateDeclaration } from './chunk.js';

/** Each suggestion reads every name, so a run with thousands of bad references gets them only for the first. */
export const MOST_SUGGESTIONS = 50;

/** Finds the chunks that a requisite refers to, by ID, name, SLS or a glob of one. */
export class ChunkIndex {
  readonly #byType = new Map<string, Map<string, Set<Chunk>>>();
  readonly #found = new Map<string, readonly Chunk[]>();
  readonly #globIndexes = new Map<string, GlobIndex>();
  #suggestions = 0;

  constructor(chunks: readonly Chunk[]) {
    for (const chunk of chunks) {
      for (const type of [chunk.module, 'id']) {
        this.#add(type, chunk.id, chunk);
        this.#add(type, str(chunk.name), chunk);
      }
      if (chunk.sls) for (const sls of [chunk.sls, ...chunk.includedFrom]) this.#add('sls', sls, chunk);
    }
  }

  #add(type: string, key: string, chunk: Chunk): void {
    const byKey = this.#byType.get(type) ?? new Map<string, Set<Chunk>>();
    this.#byType.set(type, byKey.set(key, (byKey.get(key) ?? new Set<Chunk>()).add(chunk)));
  }

  /**
   * References to the same thing get the same array. A name that exists as written is never read as a glob, so that IDs
   * may hold `*` or `[`.
   */
  find({ type, target }: Reference): readonly Chunk[] {
    const key = str(target);
    const cacheKey = `${type} ${typeof target} ${key}`;
    let found = this.#found.get(cacheKey);
    if (!found) {
      const byKey = this.#byType.get(type);
      const names = byKey?.has(key) || !isGlob(key) ? [key] : this.#namesMatching(type, key);
      found = [...new Set(names.flatMap((name) => [...(byKey?.get(name) ?? [])]))];
      this.#found.set(cacheKey, found);
    }
    return found;
  }

  #namesMatching(type: string, glob: string): string[] {
    const names = this.#globIndexes.get(type) ?? new GlobIndex(this.#byType.get(type)?.keys() ?? []);
    this.#globIndexes.set(type, names);
    return names.matching(glob);
  }

  /** A sentence that offers what a reference to nothing probably meant, or ''. */
  suggest({ type, target }: Reference): string {
    if (this.#suggestions++ >= MOST_SUGGESTIONS) return '';
    const key = str(target);
    const [namesake] = this.#byType.get('id')?.get(key) ?? [];
    if (namesake) return ` Did you mean '${namesake.module}: ${key}'?`;
    return didYouMean(key, (this.#byType.get(type) ?? this.#byType.get('id'))?.keys() ?? []);
  }
}

/** States by `module:value`, for each of their text arguments. Salt accepts any of these in place of the name. */
export function indexByArgument<State extends StateDeclaration>(states: readonly State[]): Map<string, State[]> {
  const index = new Map<string, State[]>();
  for (const state of states) {
    for (const value of new Set(state.args.values.values())) {
      if (typeof value !== 'string') continue;
      const sharing = index.get(`${state.module}:${value}`) ?? [];
      sharing.push(state);
      index.set(`${state.module}:${value}`, sharing);
    }
  }
  return index;
}
