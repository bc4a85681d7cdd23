import type { Awaitable } from '../../core/awaitable.js';
import { readPlainScalar } from '../../value/plain-scalar.js';
import type { Value } from '../../value/value.js';

/** Reads an argument as `parseArgument` does, but loads the YAML parser only if the argument needs it. */
export function readArgument(text: string): Awaitable<Value> {
  const value = parseSimpleArgument(text);
  return value === undefined ? import('./argument.js').then(({ parseArgument }) => parseArgument(text)) : value;
}

/** The meaning of a word, number, path or command line, or undefined where it takes a parser to tell. */
export function parseSimpleArgument(text: string): Value | undefined {
  const bare = text.trim();
  if (text === 'None') return null;
  if (/^(?:|---|\.\.\.|\||!)$/.test(bare) || /[\t\n\r]/.test(text)) return text;
  // A job ID such as 20240229_1 is not a number.
  if (bare.includes('_') && /^[\d_]+$/.test(bare)) return text;
  if (bare !== text || !/^[\w/][^#]*$/.test(text)) return undefined;
  const value = readPlainScalar(text);
  return value === undefined ? text : value;
}
