import { str } from '../../value/repr.js';
import { Dict, Float, numberOf, sequenceOf, truthy, type Value } from '../../value/value.js';

export type Role = 'master' | 'minion';

/** A default, as it is written in a table. */
export type Literal = null | boolean | number | string | readonly Literal[] | { readonly [key: string]: Literal };

export interface OptionType<T = unknown> {
  /** Completes the sentence "The option must be …". */
  readonly wanted: string;
  /** The value to keep, or undefined if it is not acceptable. */
  readonly read: (value: Value) => Value | undefined;
  /** A kept value as the program uses it. */
  readonly typed: (value: Value) => T;
  /** Completes "The option …" for a value that is not acceptable, where there is more to say than `wanted`. */
  readonly explain?: (value: Value) => string | undefined;
}

export interface Option<T = unknown> {
  readonly type: OptionType<T>;
  readonly summary: string;
  /** A default for each role that has the option. */
  readonly defaults: Readonly<Partial<Record<Role, Literal>>>;
  /**
   * Salt's `opts` has no such key unless a file sets it, and `own` means that Salt does not know it at all. The default
   * stays out of `opts`, as it would hide a grain or pillar key of that name from `config.get`.
   */
  readonly unlisted?: 'own' | 'salt';
  /** A running daemon takes a new value at SIGHUP. Whatever reads the option must then follow its `LiveConfig`. */
  readonly reloads?: true;
}

export type OptionTable = Readonly<Record<string, Option>>;

/** Options of Salt's that are not implemented, with Salt's defaults, which templates can still read from `opts`. */
export interface MissingOptions {
  readonly reason: string;
  /** Saltpan always does what they ask for, so setting one needs no warning. */
  readonly implied?: boolean;
  readonly both?: Readonly<Record<string, Literal>>;
  readonly master?: Readonly<Record<string, Literal>>;
  readonly minion?: Readonly<Record<string, Literal>>;
  /** The options that have no default. */
  readonly unlisted?: readonly string[];
}

export function master<T>(type: OptionType<T>, fallback: Literal, summary: string): Option<T> {
  return { type, summary, defaults: { master: fallback } };
}

export function minion<T>(type: OptionType<T>, fallback: Literal, summary: string): Option<T> {
  return { type, summary, defaults: { minion: fallback } };
}

export function both<T>(type: OptionType<T>, fallback: Literal, summary: string): Option<T> {
  return perRole(type, fallback, fallback, summary);
}

export function perRole<T>(type: OptionType<T>, forMaster: Literal, forMinion: Literal, summary: string): Option<T> {
  return { type, summary, defaults: { master: forMaster, minion: forMinion } };
}

/** An option that Salt does not have. */
export function own<T>(option: Option<T>): Option<T> {
  return { ...option, unlisted: 'own' };
}

/** An option that Salt reads without listing it among its defaults. */
export function unlisted<T>(option: Option<T>): Option<T> {
  return { ...option, unlisted: 'salt' };
}

export function reloads<T>(option: Option<T>): Option<T> {
  return { ...option, reloads: true };
}

export function fromLiteral(literal: Literal): Value {
  if (typeof literal === 'number') return Number.isInteger(literal) ? literal : new Float(literal);
  if (typeof literal !== 'object' || literal === null) return literal;
  if (Array.isArray(literal)) return literal.map(fromLiteral);
  return new Dict(Object.entries(literal).map(([key, item]) => [key, fromLiteral(item)]));
}

function kind<T>(wanted: string, accepts: (value: Value) => boolean, typed: (value: Value) => T): OptionType<T> {
  return { wanted, read: (value) => (accepts(value) ? value : undefined), typed };
}

/** Salt takes a quoted number too. */
function numeric(wanted: string, accepts: (n: number) => boolean): OptionType<number> {
  return {
    wanted,
    read: (value) => {
      const quoted = typeof value === 'string' && /^-?\d{1,15}(?:\.\d+)?$/.test(value);
      const n = Number(quoted ? value : numberOf(value));
      if (typeof value === 'boolean' || !Number.isFinite(n) || !accepts(n)) return undefined;
      return Number.isSafeInteger(n) ? n : new Float(n);
    },
    typed: (value) => Number(numberOf(value)),
  };
}

export function integerFrom(least: number): OptionType<number> {
  return numeric(`a whole number, ${least} or more`, (n) => Number.isSafeInteger(n) && n >= least);
}

export function oneOf<const Choice extends string>(...choices: readonly Choice[]): OptionType<Choice> {
  return {
    wanted: choices.length > 1 ? `one of ${choices.join(', ')}` : choices.join(),
    read: (value) =>
      choices.find((choice) => typeof value === 'string' && choice.toLowerCase() === value.toLowerCase()),
    typed: (value) => value as Choice,
  };
}

export function either(first: OptionType, second: OptionType): OptionType<Value> {
  return {
    ...anything,
    wanted: `${first.wanted}, or ${second.wanted}`,
    read: (value) => first.read(value) ?? second.read(value),
  };
}

/** A type that also takes None, which the program sees as the type's empty value. */
export function orNone<T>(type: OptionType<T>): OptionType<T> {
  return { ...type, read: (value) => (value === null ? null : type.read(value)) };
}

/** A type that also takes None. The program sees None, False and empty text as undefined. */
export function optional<T>(type: OptionType<T>): OptionType<T | undefined> {
  return {
    ...orNone(type),
    typed: (value) => (value === null || value === false || value === '' ? undefined : type.typed(value)),
  };
}

/** A type for which None, False and every other empty value mean `empty`. */
export function orEmpty<T>(type: OptionType<T>, empty: Literal): OptionType<T> {
  return { ...type, read: (value) => (truthy(value) ? type.read(value) : fromLiteral(empty)) };
}

/** None is an empty list, and a single value a list of one. */
function itemsOf(value: Value): readonly Value[] {
  return sequenceOf(value) ?? (truthy(value) ? [value] : []);
}

export const anything: OptionType<Value> = kind(
  'anything',
  () => true,
  (value) => value,
);
export const flag: OptionType<boolean> = kind('True or False', (value) => typeof value === 'boolean', truthy);
export const count: OptionType<number> = integerFrom(0);
export const port: OptionType<number> = numeric('a port number', (n) => Number.isInteger(n) && n >= 0 && n <= 65535);
export const number: OptionType<number> = numeric('a number', () => true);
export const amount: OptionType<number> = numeric('a number, 0 or more', (n) => n >= 0);
export const list: OptionType<readonly Value[]> = kind('a list', Array.isArray, itemsOf);
export const mapping: OptionType<Dict> = kind(
  'a mapping',
  (value) => value instanceof Dict,
  (value) => (value instanceof Dict ? value : new Dict()),
);

/** YAML reads `saltenv: 2024` as a number. */
export const text: OptionType<string> = {
  wanted: 'text',
  read: (value) => {
    if (typeof value === 'number' || typeof value === 'bigint') return String(value);
    return typeof value === 'string' && !value.includes('\0') ? value : undefined;
  },
  typed: str,
};

export const textList: OptionType<string[]> = {
  wanted: 'a list of text',
  read: (value) => {
    const items = Array.isArray(value) ? value.map(text.read) : [undefined];
    return items.every((item) => item !== undefined) ? items : undefined;
  },
  typed: (value) => itemsOf(value).map(str),
};

export const texts: OptionType<string[]> = {
  ...textList,
  read: either(text, textList).read,
  wanted: 'text or a list of text',
};
