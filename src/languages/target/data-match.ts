import { traverse } from '../../value/lookup.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, type Value } from '../../value/value.js';

/** Tests text against a pattern. Both are in lower case, except that a regular expression keeps its escapes. */
export type TextTest = (text: string, pattern: string) => boolean;

/**
 * Whether `key:subkey:pattern` matches grains or pillar. The pattern may itself hold the delimiter, so every place to
 * split is tried, longest key first. A list matches by any item, and a mapping by any key.
 */
export function matchesData(data: Dict, expression: string, delimiter: string, test: TextTest): boolean {
  const matchesValue = (value: Value, pattern: string): boolean => test(str(value).toLowerCase(), pattern);

  function matchesPath(within: Dict, path: string, separator: string): boolean {
    const parts = path.split(separator);
    for (let keyLength = parts.length - 1; keyLength > 0; keyLength--) {
      const key = parts.slice(0, keyLength);
      const anyKey = keyLength === 1 && key[0] === '*';
      const found = anyKey ? within : traverse(within, key);
      if (found !== undefined && matchesFound(found, anyKey ? path : parts.slice(keyLength).join(separator)))
        return true;
    }
    return false;
  }

  function matchesFound(found: Value, pattern: string): boolean {
    if (found instanceof Dict) return found.size > 0 && matchesMapping(found, pattern);
    return (sequenceOf(found) ?? [found]).some(
      (item) => (item instanceof Dict && matchesMapping(item, pattern)) || matchesValue(item, pattern),
    );
  }

  /** Below the first key, Salt always splits at colons. */
  function matchesMapping(mapping: Dict, given: string): boolean {
    const anyKey = given.startsWith('*:');
    const pattern = anyKey ? given.slice(2) : given;
    if (pattern === '*' || mapping.has(pattern)) return true;
    if ([...mapping.keys()].some((key) => matchesValue(key, pattern)) || matchesPath(mapping, pattern, ':'))
      return true;
    return anyKey && [...mapping.values()].some((value) => matchesEntry(value, pattern));
  }

  function matchesEntry(value: Value, pattern: string): boolean {
    if (value instanceof Dict) return matchesMapping(value, pattern);
    return (Array.isArray(value) ? value : [value]).some((item) => matchesValue(item, pattern));
  }

  return matchesPath(data, expression, delimiter);
}
