import { Dict, Float, numberOf, type Value } from '../../value/value.js';

export type Role = 'master' | 'minion';

/** A default, as it is written in a table. */
export type Literal = null | boolean | number | string | readonly Literal[] | { readonly [key: string]: Literal };

export interface OptionType {
  /** Completes the sentence "The option must be …". */
  readonly wanted: string;
  /** The value to keep, or undefined if it is not acceptable. */
  readonly read: (value: Value) => Value | undefined;
  /** Completes "The option …" for a value that is not acceptable, where there is more to say than `wanted`. */
  readonly explain?: (value: Value) => string | undefined;
}

export interface Option {
  readonly type: OptionType;
  readonly summary: string;
  /** A default for each role that has the option. */
  readonly defaults: Readonly<Partial<Record<Role, Literal>>>;
  /**
   * Set where Salt's `opts` has no such key unless a file sets it: `own` if Salt does not know it at all.
   * Its default stays out of `opts`, as it would hide a grain or pillar key of that name from `config.get`.
   */
  readonly unlisted?: 'own' | 'salt';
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
  /** Those that have no default. */
  readonly unlisted?: readonly string[];
}

export function master(type: OptionType, fallback: Literal, summary: string): Option {
  return { type, summary, defaults: { master: fallback } };
}

export function minion(type: OptionType, fallback: Literal, summary: string): Option {
  return { type, summary, defaults: { minion: fallback } };
}

export function both(type: OptionType, fallback: Literal, summary: string): Option {
  return perRole(type, fallback, fallback, summary);
}

export function perRole(type: OptionType, forMaster: Literal, forMinion: Literal, summary: string): Option {
  return { type, summary, defaults: { master: forMaster, minion: forMinion } };
}

/** An option that Salt does not have. */
export function own(option: Option): Option {
  return { ...option, unlisted: 'own' };
}

/** An option that Salt reads without listing it among its defaults. */
export function unlisted(option: Option): Option {
  return { ...option, unlisted: 'salt' };
}

export function fromLiteral(literal: Literal): Value {
  if (typeof literal === 'number') return Number.isInteger(literal) ? literal : new Float(literal);
  if (typeof literal !== 'object' || literal === null) return literal;
  if (Array.isArray(literal)) return literal.map(fromLiteral);
  return new Dict(Object.entries(literal).map(([key, item]) => [key, fromLiteral(item)]));
}

function kind(wanted: string, accepts: (value: Value) => boolean): OptionType {
  return { wanted, read: (value) => (accepts(value) ? value : undefined) };
}

/** Salt takes a quoted number too. */
function numeric(wanted: string, accepts: (n: number) => boolean): OptionType {
  return {
    wanted,
    read: (value) => {
      const quoted = typeof value === 'string' && /^-?\d{1,15}(?:\.\d+)?$/.test(value);
      const n = Number(quoted ? value : numberOf(value));
      if (typeof value === 'boolean' || !Number.isFinite(n) || !accepts(n)) return undefined;
      return Number.isSafeInteger(n) ? n : new Float(n);
    },
  };
}

export function integerFrom(least: number): OptionType {
  return numeric(`a whole number, ${least} or more`, (n) => Number.isSafeInteger(n) && n >= least);
}

export function oneOf(...choices: readonly string[]): OptionType {
  return {
    wanted: choices.length > 1 ? `one of ${choices.join(', ')}` : choices.join(),
    read: (value) =>
      choices.find((choice) => typeof value === 'string' && choice.toLowerCase() === value.toLowerCase()),
  };
}

export function either(first: OptionType, second: OptionType): OptionType {
  return { wanted: `${first.wanted}, or ${second.wanted}`, read: (value) => first.read(value) ?? second.read(value) };
}

export function optional(type: OptionType): OptionType {
  return { wanted: type.wanted, read: (value) => (value === null ? null : type.read(value)) };
}

export const anything: OptionType = kind('anything', () => true);
export const flag: OptionType = kind('True or False', (value) => typeof value === 'boolean');
export const count: OptionType = integerFrom(0);
export const port: OptionType = numeric('a port number', (n) => Number.isInteger(n) && n >= 0 && n <= 65535);
export const number: OptionType = numeric('a number', () => true);
export const amount: OptionType = numeric('a number, 0 or more', (n) => n >= 0);
export const list: OptionType = kind('a list', Array.isArray);
export const mapping: OptionType = kind('a mapping', (value) => value instanceof Dict);

/** YAML reads `saltenv: 2024` as a number. */
export const text: OptionType = {
  wanted: 'text',
  read: (value) => {
    if (typeof value === 'number' || typeof value === 'bigint') return String(value);
    return typeof value === 'string' && !value.includes('\0') ? value : undefined;
  },
};

export const textList: OptionType = {
  wanted: 'a list of text',
  read: (value) => {
    const items = Array.isArray(value) ? value.map(text.read) : [undefined];
    return items.every((item) => item !== undefined) ? items : undefined;
  },
};

export const texts: OptionType = { ...either(text, textList), wanted: 'text or a list of text' };
