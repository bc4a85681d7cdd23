import { ArgumentError } from '../core/errors.js';
import { str } from '../value/repr.js';
import { Dict, deepCopy, numberOf, sequenceOf, truthy, typeName, type Value } from '../value/value.js';

/**
 * - `named`: by position or by keyword. Those declared after a `rest` or `extra` one are by keyword only.
 * - `rest` and `extra`: Python's `*args` and `**kwargs`.
 * - `unsupported`: Salt has it and we do not. Anything but its default stops the call.
 * - `ignored`: Salt has it, and leaving it out changes no result. Anything but its default gets a warning.
 */
export type ParamKind = 'named' | 'rest' | 'extra' | 'unsupported' | 'ignored';

/** One parameter of a function or state: its documentation, and how a Value becomes the handler's argument. */
export class Param<T> {
  constructor(
    readonly doc: string,
    readonly type: string,
    /** Throws an ArgumentError whose message completes the sentence "The argument 'x' …". */
    readonly coerce: (value: Value) => T,
    readonly kind: ParamKind = 'named',
    /** The default, as Salt documents it. Undefined makes the parameter required. */
    readonly fallback: Value | undefined = undefined,
  ) {}

  default(fallback: Value): Param<T> {
    return new Param(this.doc, this.type, this.coerce, this.kind, fallback);
  }

  /** The parameter also accepts None, which reaches the handler as null and is the default unless another is given. */
  optional(fallback: Value = null): Param<T | null> {
    return new Param(this.doc, this.type, (value) => (value === null ? null : this.coerce(value)), this.kind, fallback);
  }

  /** What the handler gets when the caller gives nothing. */
  absent(): T {
    return this.coerce(deepCopy(this.fallback ?? null));
  }
}

export type Params = Readonly<Record<string, Param<unknown>>>;
export type Args<P extends Params> = { readonly [K in keyof P]: P[K] extends Param<infer T> ? T : never };

export function mustBe(wanted: string, value: Value): ArgumentError {
  return new ArgumentError(`must be ${wanted}, not ${value === null ? 'None' : `this ${typeName(value)}`}`);
}

function toText(value: Value): string {
  if (value === null || value instanceof Dict || sequenceOf(value)) throw mustBe('text', value);
  return str(value);
}

function toNumber(value: Value): number {
  const n = Number(typeof value === 'string' && value.trim() !== '' ? value : numberOf(value));
  if (Number.isNaN(n)) throw mustBe('a number', value);
  return n;
}

function toInteger(value: Value): number {
  const n = toNumber(value);
  if (!Number.isSafeInteger(n)) throw mustBe('a whole number', value);
  return n;
}

function toDict(value: Value): Dict {
  if (value instanceof Dict) return value;
  throw mustBe('a mapping', value);
}

function toList(value: Value): readonly Value[] {
  return sequenceOf(value) ?? (value === null ? [] : [value]);
}

function unchanged(value: Value): Value {
  return value;
}

/** Parameter builders. They are as lenient as Salt, because command-line arguments pass through YAML. */
export const p = Object.freeze({
  any: (doc: string): Param<Value> => new Param(doc, 'any', unchanged),
  /** Any scalar, as Python would print it. */
  str: (doc: string): Param<string> => new Param(doc, 'text', toText),
  int: (doc: string): Param<number> => new Param(doc, 'integer', toInteger),
  number: (doc: string): Param<number> => new Param(doc, 'number', toNumber),
  /** Python's truth of any value. */
  bool: (doc: string): Param<boolean> => new Param(doc, 'boolean', truthy),
  /** The caller's own Dict, not a copy. */
  dict: (doc: string): Param<Dict> => new Param(doc, 'mapping', toDict),
  /** A list; one value is a list of one, and None is an empty list. */
  list: (doc: string): Param<readonly Value[]> => new Param(doc, 'list', toList),
  strings: (doc: string): Param<string[]> => new Param(doc, 'list', (value) => toList(value).map(toText)),
  oneOf: <const T extends string>(doc: string, choices: readonly T[]): Param<T> =>
    new Param(doc, choices.join(' | '), (value) => {
      const choice = choices.find((name) => name === value);
      if (choice === undefined) throw new ArgumentError(`must be one of ${choices.join(', ')}`);
      return choice;
    }),
  rest: (doc: string): Param<readonly Value[]> => new Param(doc, 'list', toList, 'rest', []),
  extra: (doc: string): Param<Dict> => new Param(doc, 'mapping', toDict, 'extra', new Dict()),
  unsupported: (why: string, fallback: Value = null): Param<Value> =>
    new Param(why, 'any', unchanged, 'unsupported', fallback),
  ignored: (why: string, fallback: Value = null): Param<Value> => new Param(why, 'any', unchanged, 'ignored', fallback),
});
