import { didYouMean } from '../../core/suggest.js';
import { fnmatch, isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import type { Reference } from './arguments.js';
import type { Chunk, StateDeclaration } from './chunk.js';

/** Each suggestion reads every name, so a run with thousands of bad references gets them only for the first. */
export const MOST_SUGGESTIONS = 50;

/** Finds the chunks that a requisite refers to, by ID, name, SLS or a glob of one. */
export class ChunkIndex {
  readonly #byType = new Map<string, Map<string, Set<Chunk>>>();
  readonly #globMatches = new Map<string, Chunk[]>();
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

  /** A name that exists as written is never read as a glob, so that IDs may hold `*` or `[`. */
  find({ type, target }: Reference): Chunk[] {
    const key = str(target);
    const exact = this.#byType.get(type)?.get(key);
    if (exact || !isGlob(key)) return [...(exact ?? [])];
    let matches = this.#globMatches.get(`${type}:${key}`);
    if (!matches) {
      const groups = [...(this.#byType.get(type) ?? [])].filter(([name]) => fnmatch(name, key));
      matches = [...new Set(groups.flatMap(([, chunks]) => [...chunks]))];
      this.#globMatches.set(`${type}:${key}`, matches);
    }
    return matches;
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
