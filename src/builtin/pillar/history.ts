import type { PillarFile, PillarObserver, PillarSource } from '../../plugin/pillar-observer.js';
import { Dict, type Value } from '../../value/value.js';

/** One source's word on one key. A mapping that has entries is no setting itself, but each of its entries is. */
export interface Setting {
  readonly keys: readonly Value[];
  readonly value: Value;
  readonly source: PillarSource;
  readonly file?: PillarFile;
  /** How many of the first keys are not in the file, as they come from the `key` of an include. */
  readonly nesting: number;
  /** The layer that replaced or removed this setting, and the keys that it had then. */
  readonly lostTo?: { readonly layer: readonly Setting[]; readonly keys: readonly Value[] };
}

/** Follows every setting through the merges of one compilation. It judges by what each merge left, whatever the strategy. */
export class PillarHistory implements PillarObserver {
  readonly #settings = new WeakMap<Dict, readonly Setting[]>();
  #source: PillarSource = { name: 'pillar_roots' };

  /** The settings that went into a mapping, in the order of their merging. */
  of(data: Dict): readonly Setting[] {
    return this.#settings.get(data) ?? this.#read(data);
  }

  enter(source: PillarSource): void {
    this.#source = source;
  }

  rendered(layer: Dict, file: PillarFile): void {
    this.#settings.set(layer, this.#read(layer, file));
  }

  nested(outer: Dict, keys: readonly string[], inner: Dict): void {
    const moved = (each: Setting): Setting => ({
      ...each,
      keys: [...keys, ...each.keys],
      nesting: each.nesting + keys.length,
    });
    this.#settings.set(outer, this.of(inner).map(moved));
  }

  merged(target: Dict, layer: Dict, joinsLists: boolean): void {
    const later = this.of(layer);
    const lasts = ({ keys, value }: Setting): boolean => {
      const [after, given] = [valueAt(target, keys), valueAt(layer, keys)];
      if (after === undefined || given === undefined) return after !== undefined;
      if (value instanceof Dict) return given instanceof Dict;
      // A list that yamlex aggregates is longer than the later layer's own.
      return (
        Array.isArray(after) &&
        Array.isArray(given) &&
        Array.isArray(value) &&
        (joinsLists || after.length > given.length)
      );
    };
    const earlier = (this.#settings.get(target) ?? []).map((each) =>
      each.lostTo || !layer.has(each.keys[0] ?? null) || lasts(each)
        ? each
        : { ...each, lostTo: { layer: later, keys: each.keys } },
    );
    this.#settings.set(target, earlier.concat(later));
  }

  #read(layer: Dict, file?: PillarFile): Setting[] {
    return Array.from(leavesOf(layer), (leaf) => ({ ...leaf, source: this.#source, file, nesting: 0 }));
  }
}

export function* leavesOf(data: Dict, above: readonly Value[] = []): Generator<Pick<Setting, 'keys' | 'value'>> {
  for (const [key, value] of data) {
    if (value instanceof Dict && value.size > 0) yield* leavesOf(value, [...above, key]);
    else yield { keys: [...above, key], value };
  }
}

/** Unlike `traverse`, this takes the keys as they are, and does not look into lists. */
export function valueAt(data: Dict, keys: readonly Value[]): Value | undefined {
  return keys.reduce<Value | undefined>((found, key) => (found instanceof Dict ? found.get(key) : undefined), data);
}
