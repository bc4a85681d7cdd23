import { readPlainScalar } from './plain-scalar.js';
import { Dict, sequenceOf, Tuple, type Value } from './value.js';

/**
 * Follows a path such as `ip4_interfaces:eth0:0` into nested data, or gives undefined. The path may also be a list of
 * keys. In a list, a key is sought first in the mappings that the list holds and then, if it is a number, as an index.
 */
export function traverse(data: Value, path: Value, delimiter = ':'): Value | undefined {
  const keys = typeof path === 'string' ? path.split(delimiter) : (sequenceOf(path) ?? [path]);
  let found: Value | undefined = data;
  for (const key of keys) {
    if (key instanceof Dict || Array.isArray(key)) return undefined;
    if (found instanceof Dict) found = entryOf(found, key);
    else if (Array.isArray(found)) found = itemOf(found, key);
    else if (found instanceof Tuple && typeof key === 'number') found = found.items.at(key);
    else return undefined;
  }
  return found;
}

function entryOf(mapping: Dict, key: Value): Value | undefined {
  const found = mapping.get(key);
  if (found !== undefined || typeof key !== 'string') return found;
  // A path is text, while the key may be the number 80 or the boolean that YAML makes of `on`.
  const typed = typedKey(key.trim());
  return typed === undefined ? undefined : mapping.get(typed);
}

function typedKey(text: string): Value | undefined {
  if (text === 'None') return null;
  if (/^[\d_]*$/.test(text) && !/^\d+$/.test(text)) return undefined;
  return /^(["'])([^"'\\]*)\1$/.exec(text)?.[2] ?? readPlainScalar(text);
}

function itemOf(items: readonly Value[], key: Value): Value | undefined {
  const wanted = typeof key === 'string' && /^\s*[-+]?\d+\s*$/.test(key) ? Number(key) : key;
  for (const item of items) {
    if (item instanceof Dict && item.has(wanted)) return item.get(wanted);
  }
  return typeof wanted === 'number' ? items.at(wanted) : undefined;
}
