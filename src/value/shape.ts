import { ArgumentError } from '../core/errors.js';
import { Dict, Float, numberOf, sequenceOf, type Value } from './value.js';

/** How one type of the program's own is carried as a Value, declared once for the writer and the reader. */
export interface Shape<T> {
  /** Throws an ArgumentError that starts with `where` if the value is missing or of another kind. */
  readonly read: (value: Value | undefined, where: string) => T;
  /** Undefined leaves the field out of its record. */
  readonly write: (given: T) => Value | undefined;
  /** The field's key in its record, where that differs from its name. Null puts its own fields there instead. */
  readonly key?: string | null;
}

export interface RecordShape<T> extends Shape<T> {
  readonly write: (given: T) => Dict;
}

type Readable = Pick<Shape<unknown>, 'read' | 'key'>;
export type TypeOf<S extends Readable> = ReturnType<S['read']>;

type Fields = Readonly<Record<string, Readable>>;
type OptionalNames<F extends Fields> = { [K in keyof F]: undefined extends TypeOf<F[K]> ? K : never }[keyof F];
type RecordOf<F extends Fields> = { readonly [K in Exclude<keyof F, OptionalNames<F>>]: TypeOf<F[K]> } & {
  readonly [K in OptionalNames<F>]?: TypeOf<F[K]>;
};

/** A shape whose `parse` returns undefined for a value that is not `wanted`. */
function shape<T>(
  wanted: string,
  parse: (value: Value, where: string) => T | undefined,
  write: (given: T) => Value,
): Shape<T> {
  const read = (value: Value | undefined, where: string): T => {
    const parsed = parse(value ?? null, where);
    if (parsed !== undefined) return parsed;
    throw new ArgumentError(`${where} ${value === undefined ? 'is missing' : `is not ${wanted}`}.`);
  };
  return { read, write };
}

/** A shape for the Values that pass a test, which are carried as they are. */
export function checked<T extends Value>(wanted: string, test: (value: Value) => value is T): Shape<T> {
  return shape(
    wanted,
    (value) => (test(value) ? value : undefined),
    (given) => given,
  );
}

export const anyValue: Shape<Value> = { read: (value) => value ?? null, write: (given) => given };
export const text: Shape<string> = checked('text', (value) => typeof value === 'string');
export const flag: Shape<boolean> = checked('true or false', (value) => typeof value === 'boolean');
export const mapping: Shape<Dict> = checked('a mapping', (value) => value instanceof Dict);
export const number: Shape<number> = shape('a number', numberIn, (n) => (Number.isSafeInteger(n) ? n : new Float(n)));

export function oneOf<const T extends string>(...choices: readonly T[]): Shape<T> {
  return checked(`one of ${choices.join(', ')}`, (value): value is T => choices.some((choice) => choice === value));
}

/** None reads as absent too. */
export function optional<T>({ read, write }: Shape<T>): Shape<T | undefined> {
  return {
    read: (value, where) => (value === undefined || value === null ? undefined : read(value, where)),
    write: (given) => (given === undefined ? undefined : write(given)),
  };
}

export function withDefault<T>({ read, write }: Shape<T>, fallback: Value): Shape<T> {
  return { read: (value, where) => read(value ?? fallback, where), write };
}

export function list<T>({ read, write }: Shape<T>): Shape<readonly T[]> {
  return shape<readonly T[]>(
    'a list',
    (value, where) => sequenceOf(value)?.map((item) => read(item, `${where} has an item that`)),
    (items) => items.map((item) => write(item) ?? null),
  );
}

/** A name and its value, as a list of two. */
export function pair<T>({ read, write }: Shape<T>): Shape<readonly [string, T]> {
  return shape<readonly [string, T]>(
    'a name and a value',
    (given, where) => {
      const [name, value] = sequenceOf(given) ?? [];
      return typeof name === 'string' ? [name, read(value, where)] : undefined;
    },
    ([name, value]) => [name, write(value) ?? null],
  );
}

/** A mapping from any names to values of one shape. */
export function byName<T>({ read, write }: Shape<T>): Shape<ReadonlyMap<string, T>> {
  return {
    read: (given, where) =>
      new Map(Array.from(mapping.read(given, where), ([name, value]) => [text.read(name, where), read(value, where)])),
    write: (given) => new Dict(Array.from(given, ([name, value]) => [name, write(value) ?? null])),
  };
}

export function storedAs<T>(key: string, field: Shape<T>): Shape<T> {
  return { ...field, key };
}

/** A field whose own fields sit directly in the record around it. */
export function inline<T>(field: Shape<T>): Shape<T> {
  return { ...field, key: null };
}

/** A mapping with declared fields. Others are ignored, so that a later release can add some. */
export function record<F extends Fields>(fields: F): RecordShape<RecordOf<F>> {
  const entries = Object.entries(fields) as [string, Shape<unknown>][];
  return {
    read: (value, where) => {
      const given = mapping.read(value, where);
      const result: Record<string, unknown> = {};
      for (const [name, { read, key = name }] of entries) {
        result[name] = key === null ? read(given, where) : read(given.get(key), `The field '${key}'`);
      }
      return result as RecordOf<F>;
    },
    write: (given: Readonly<Record<string, unknown>>) => {
      const result = new Dict();
      for (const [name, { write, key = name }] of entries) {
        const value = write(given[name]);
        if (key !== null && value !== undefined) result.set(key, value);
        else if (value instanceof Dict) result.update(value);
      }
      return result;
    },
  };
}

function numberIn(value: Value | undefined): number | undefined {
  const n = numberOf(value);
  return n === undefined ? undefined : Number(n);
}

/** Returns undefined for a field that is missing or is not text. */
export function textField(fields: Dict, name: string): string | undefined {
  const value = fields.get(name);
  return typeof value === 'string' ? value : undefined;
}

export function numberField(fields: Dict, name: string): number | undefined {
  return numberIn(fields.get(name));
}
