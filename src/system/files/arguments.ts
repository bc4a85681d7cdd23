import { readFileSync } from 'node:fs';
import { homedir } from 'node:os';
import { ArgumentError } from '../../core/errors.js';
import { Param, p } from '../../plugin/params.js';
import { repr, str } from '../../value/repr.js';
import { truthy, type Value } from '../../value/value.js';
import { withoutTrailingSlashes } from './paths.js';

/** A user or group, by name or number. */
export type Account = string | number;

/** Expands a leading `~`, or the `~name` of a user in /etc/passwd. */
export function expandHome(path: string): string {
  const [tilde, name] = /^~([^/]*)/.exec(path) ?? [];
  if (tilde === undefined) return path;
  const row = (): string[] | undefined =>
    readFileSync('/etc/passwd', 'utf8')
      .split('\n')
      .map((line) => line.split(':'))
      .find(([user]) => user === name);
  const home = name === '' ? homedir() : row()?.[5];
  return home === undefined ? path : withoutTrailingSlashes(home) + path.slice(tilde.length) || '/';
}

/** The digits are always octal, because YAML has already made `0644` the number 644. */
export function parseMode(value: Value): number {
  const digits = /^['"]?(?:0o)?0*([0-7]{1,4})['"]?$/.exec(str(value))?.[1];
  if (digits === undefined) throw new ArgumentError(`must be an octal mode such as 644, not ${repr(value)}`);
  return Number.parseInt(digits, 8);
}

export function showMode(mode: number): string {
  return mode.toString(8).padStart(4, '0');
}

function toTime(value: Value): number {
  if (typeof value === 'string' && Number.isNaN(Number(value))) {
    throw new ArgumentError(`is ${repr(value)}, but atime and mtime must be integers`);
  }
  return p.number('').coerce(value);
}

function toPath(value: Value): string {
  const path = p.str('').coerce(value);
  if (path.includes('\0')) throw new ArgumentError('must not contain a NUL character');
  return expandHome(path);
}

function toAbsolutePath(value: Value): string {
  const path = toPath(value);
  if (!path.startsWith('/')) throw new ArgumentError(`must be an absolute path, not ${repr(path)}`);
  return path;
}

function toAccount(value: Value): Account | null {
  if (typeof value === 'number') return value;
  return truthy(value) ? p.str('').coerce(value) : null;
}

function toModeOrKeep(value: Value): number | 'keep' | null {
  return str(value).toLowerCase() === 'keep' ? 'keep' : toMode(value);
}

function toMode(value: Value): number | null {
  return value === '' || value === false ? null : parseMode(value);
}

/** Functions and states that handle files share these kinds of parameter. */
export const fileParam = Object.freeze({
  path: (doc: string): Param<string> => new Param(doc, 'path', toPath),
  absolutePath: (doc: string): Param<string> => new Param(doc, 'path', toAbsolutePath),
  time: (doc: string): Param<number | null> =>
    new Param(`${doc}, in seconds since 1970; by default, now`, 'number', toTime).optional(),
  account: (doc: string): Param<Account | null> => new Param(doc, 'name or number', toAccount).optional(),
  mode: (doc: string, fallback: Value = null): Param<number | null> =>
    new Param(doc, 'octal mode', toMode).optional(fallback),
  modeOrKeep: (doc: string): Param<number | 'keep' | null> =>
    new Param(doc, 'octal mode | keep', toModeOrKeep).optional(),
  /** None, False and '' all mean that there is no text. */
  text: (doc: string, fallback: Value = null): Param<string | null> =>
    new Param(doc, 'text', (value) => (truthy(value) ? p.str('').coerce(value) : null)).optional(fallback),
});
