import type { Awaitable } from '../core/awaitable.js';
import { repr, str } from '../value/repr.js';
import { Dict, type Value } from '../value/value.js';
import type { Opts } from './opts.js';
import { defaultOf, OPTIONS } from './table.js';

/** Builds what a part needs for a new config, and may throw. It changes nothing until the returned function is called. */
type Prepare = (next: Opts) => Awaitable<() => void>;

/** The config of a running daemon. A reload replaces it for every part at once, or for none. */
export class LiveConfig {
  #opts: Opts;
  readonly #followers: Prepare[] = [];
  readonly #listeners = new Set<(opts: Opts) => Awaitable<void>>();
  /** The daemon sets this, to fire each reload's outcome as an event. */
  announce: (outcome: Dict) => Awaitable<unknown> = () => {};

  constructor(opts: Opts) {
    this.#opts = opts;
  }

  get opts(): Opts {
    return this.#opts;
  }

  /** Each reload asks `prepare`, also if no option has changed, as a file that one names may have. */
  follow(prepare: Prepare): void {
    this.#followers.push(prepare);
  }

  /** Returns a function that gives what `build` made of the current config. If `build` throws, a reload is refused. */
  derived<T>(build: (opts: Opts) => T): () => T {
    let current = build(this.#opts);
    this.follow((next) => {
      const built = next === this.#opts ? current : build(next);
      return () => {
        current = built;
      };
    });
    return () => current;
  }

  /** Calls `react` once every part has a changed config. Returns the function that ends that. */
  onChange(react: (opts: Opts) => Awaitable<void>): () => void {
    this.#listeners.add(react);
    return () => this.#listeners.delete(react);
  }

  /** Throws, with nothing changed, if a part or one of `others` refuses. Otherwise it returns the failures of the `onChange` listeners. */
  async adopt(next: Opts, signal: AbortSignal, others: readonly Prepare[]): Promise<unknown[]> {
    const commits: (() => void)[] = [];
    for (const prepare of [...this.#followers, ...others]) commits.push(await prepare(next));
    signal.throwIfAborted();
    const listeners = next === this.#opts ? [] : [...this.#listeners];
    this.#opts = next;
    for (const commit of commits) commit();
    const reactions = await Promise.allSettled(listeners.map(async (react) => react(next)));
    return reactions.flatMap((reaction) => (reaction.status === 'rejected' ? [reaction.reason] : []));
  }
}

/** The names of the options, and of the user's own keys, that differ. */
export function changedOptions(running: Opts, read: Opts): string[] {
  const given = ({ data, secrets, role }: Opts, key: Value): Value | undefined =>
    secrets.get(key) ?? (data.has(key) || !OPTIONS.has(str(key)) ? data.get(key) : defaultOf(str(key), role));
  const keys = new Dict(running.data).update(read.data).update(read.secrets).keys();
  return [...keys]
    .filter((key) => differ(given(running, key), given(read, key)))
    .map(str)
    .sort();
}

/** Applies the entries that a reload added, changed or removed to a mapping that jobs may have changed too. */
export function withReloadedEntries(current: Dict, before: Dict, after: Dict): Dict {
  const merged = new Dict(current);
  for (const key of before.keys()) if (!after.has(key)) merged.delete(key);
  for (const [key, entry] of after) if (differ(before.get(key), entry)) merged.set(key, entry);
  return merged;
}

/** Python's equality would miss a new order of keys, as of the environments in `file_roots`. */
function differ(a: Value | undefined, b: Value | undefined): boolean {
  return a === undefined || b === undefined ? a !== b : repr(a) !== repr(b);
}
