import type { Awaitable } from '../../../core/awaitable.js';
import { ArgumentError } from '../../../core/errors.js';
import { didYouMean } from '../../../core/suggest.js';
import { str } from '../../../value/repr.js';
import type { Dict, Value } from '../../../value/value.js';

/** A filter, test, method or global function. `Host` is what it works within: the render, or a method's owner. */
export type Native<Host, Result = Awaitable<Value>> = (host: Host, args: readonly Value[], kwargs?: Dict) => Result;

/** Marks a function that always has to wait, for callers that would otherwise call it from an iterator. */
export function waiting<Host>(fn: Native<Host>): Native<Host> {
  return Object.assign(fn, { waits: true });
}

export type NativeTable<Host, Result = Awaitable<Value>> = Readonly<Record<string, Native<Host, Result>>>;

/** Looks in a table without reaching what every JavaScript object inherits. */
export function entryOf<T>(table: Readonly<Record<string, T>>, name: string): T | undefined {
  return Object.hasOwn(table, name) ? table[name] : undefined;
}

/**
 * Gives `body` Python's calling rules. The signature names the parameters, with `?` after each optional one:
 * `'text width?'`. One that is left out arrives as undefined, so the body gives it a default.
 */
export function native<Host, Result extends Awaitable<Value>>(
  signature: string,
  body: (host: Host, ...args: Value[]) => Result,
): Native<Host, Result> {
  let parsed: Signature | undefined;
  return (host, args, kwargs) => {
    parsed ??= parseSignature(signature);
    return body(host, ...arrange(parsed, args, kwargs));
  };
}

/** Works as `native` does, for a body that needs only its arguments. */
export function pure<Result extends Awaitable<Value>>(
  signature: string,
  body: (...args: Value[]) => Result,
): Native<unknown, Result> {
  return native(signature, (_host, ...args) => body(...args));
}

interface Signature {
  readonly names: readonly string[];
  readonly required: number;
}

function parseSignature(signature: string): Signature {
  const words = signature.split(' ').filter(Boolean);
  return {
    names: words.map((word) => word.replace('?', '')),
    required: words.filter((word) => !word.endsWith('?')).length,
  };
}

function arrange({ names, required }: Signature, args: readonly Value[], kwargs: Dict | undefined): readonly Value[] {
  if (args.length > names.length) {
    throw new ArgumentError(`takes at most ${names.length} arguments but ${args.length} were given`);
  }
  if (!kwargs && args.length >= required) return args;
  const arranged = [...args];
  for (const [key, value] of kwargs ?? []) {
    const name = str(key);
    const at = names.indexOf(name);
    if (at === -1) throw new ArgumentError(`got an unexpected keyword argument '${name}'.${didYouMean(name, names)}`);
    if (at < args.length) throw new ArgumentError(`got multiple values for argument '${name}'`);
    arranged[at] = value;
  }
  const missing = names.slice(0, required).find((_, at) => arranged[at] === undefined);
  if (missing) throw new ArgumentError(`missing 1 required positional argument: '${missing}'`);
  return arranged;
}
