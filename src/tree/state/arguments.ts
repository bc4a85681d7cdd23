import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { REFERENCE_LISTS } from './keywords.js';
import type { Origin } from './origin.js';

/** One item of a requisite list, such as `file: /etc/motd`. */
export interface Reference {
  /** A state module, `sls`, or `id` for a state of any module. */
  readonly type: string;
  readonly target: Value;
  readonly written: Value;
  readonly origin: Origin;
}

/** A state's arguments, each with the place where it was written. */
export class Arguments {
  readonly values = new Dict();
  readonly #origins = new Map<string, Origin>();
  readonly #references = new Map<string, (readonly Reference[])[]>();

  constructor(
    /** Where the declaration as a whole was written. */
    readonly origin: Origin,
  ) {}

  get(name: string): Value | undefined {
    return this.values.get(name);
  }

  originOf(name: string): Origin {
    return this.#origins.get(name) ?? this.origin;
  }

  references(name: string): readonly Reference[] {
    return this.referenceLists(name).flat();
  }

  /** The references, in the lists that they came in. States that were given the same list share it. */
  referenceLists(name: string): readonly (readonly Reference[])[] {
    return this.#references.get(name) ?? [];
  }

  set(name: string, value: Value, origin: Origin): void {
    this.values.set(name, value);
    this.#origins.set(name, origin);
    if (REFERENCE_LISTS.has(name)) this.#references.set(name, [parseReferences(value, origin)]);
  }

  /** Sets each argument in a list of mappings. */
  setAll(items: readonly Value[], origin: Origin): void {
    for (const [at, item] of items.entries()) {
      if (item instanceof Dict) for (const [name, value] of item) this.set(str(name), value, origin.at(at, name));
    }
  }

  delete(name: string): void {
    this.values.delete(name);
    this.#references.delete(name);
  }

  addReferences(name: string, references: readonly Reference[]): void {
    const all = this.#references.get(name) ?? [];
    all.push(references);
    this.#references.set(name, all);
    if (!this.values.has(name)) this.values.set(name, []);
  }

  copyFrom(other: Arguments, name: string): void {
    this.values.set(name, other.get(name) ?? null);
    this.#origins.set(name, other.originOf(name));
    if (other.#references.has(name)) this.#references.set(name, [...other.referenceLists(name)]);
  }

  copy(): Arguments {
    const copy = new Arguments(this.origin);
    for (const name of this.names()) copy.copyFrom(this, name);
    return copy;
  }

  names(): string[] {
    return Array.from(this.values.keys(), str);
  }

  /** The arguments as a low chunk shows them, with the requisites that other states and `extend` have added. */
  toDict(): Dict {
    const data = new Dict(this.values);
    for (const name of this.#references.keys()) {
      if (!Array.isArray(data.get(name))) continue;
      const written = this.references(name).map((reference) => reference.written);
      data.set(name, written);
    }
    return data;
  }
}

function parseReferences(list: Value, origin: Origin): Reference[] {
  if (list instanceof Dict) {
    return Array.from(list, ([type, target]) => parseReference(new Dict([[type, target]]), origin.at(type)));
  }
  return Array.isArray(list) ? list.map((item, at) => parseReference(item, origin.at(at))) : [];
}

export function parseReference(written: Value, origin: Origin): Reference {
  const [type, target] = (written instanceof Dict && [...written][0]) || ['id', written];
  return { type: str(type), target, written, origin };
}
