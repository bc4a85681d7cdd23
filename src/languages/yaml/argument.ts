import { ValueSet } from '../../value/set.js';
import { Dict, type Value } from '../../value/value.js';
import { buildDocument } from './build.js';
import { YamlFault } from './fault.js';
import { parseSimpleArgument } from './simple-argument.js';

/**
 * What a command-line argument means: YAML where it is clearly a number, a boolean, a quoted string or bracketed data,
 * and otherwise the text as typed.
 */
export function parseArgument(text: string): Value {
  const simple = parseSimpleArgument(text);
  if (simple !== undefined) return simple;
  const value = readOrKeep(text);
  if (value instanceof Dict) return text.startsWith('{') ? value : text;
  if (Array.isArray(value)) return text.startsWith('[') ? value : text;
  if (value instanceof Uint8Array || value instanceof ValueSet) return text;
  // What follows a hash is part of the argument, not a comment.
  return text.includes('#') && (value === null || typeof value === 'string') ? text : value;
}

function readOrKeep(text: string): Value {
  try {
    return buildDocument(text);
  } catch (error) {
    if (error instanceof YamlFault) return text;
    throw error;
  }
}
