import { textOf } from '../../languages/jinja/runtime/objects.js';
import { escapeCharacter } from '../../languages/yaml/scalar-style.js';
import { repr, str } from '../../value/repr.js';
import { checkExpansion } from '../../value/text-limit.js';
import { Dict, Tuple, type Value } from '../../value/value.js';

const UNPRINTABLE = /["\\\u2028\u2029\ufeff]|[^ -~\xa0-\ud7ff\ue000-\ufffd]/gu;

/**
 * What `{{ value }}` writes. It is Python's `str()`, except that a dict's text with a line break or tab is quoted
 * so that YAML reads it back unchanged.
 */
export function print(value: Value): string {
  checkExpansion(value);
  return show(value, str);
}

function show(value: Value, showScalar: (value: Value) => string = repr): string {
  if (value instanceof Dict) return printDict(value, showScalar);
  if (Array.isArray(value)) return `[${commaList(value, (item) => show(item))}]`;
  if (value instanceof Tuple)
    return `(${commaList(value.items, (item) => show(item))}${value.items.length === 1 ? ',' : ''})`;
  return showScalar(value);
}

function printDict(mapping: Dict, showScalar: (value: Value) => string): string {
  const showValue = (value: Value): string => {
    const text = textOf(value);
    if (text !== undefined)
      return /[\n\r\t]/.test(text) ? `"${text.replace(UNPRINTABLE, escapeCharacter)}"` : repr(value);
    return show(value, showScalar);
  };
  return `{${commaList(mapping, ([key, value]) => `${repr(key)}: ${showValue(value)}`)}}`;
}

function commaList<T>(items: Iterable<T>, showItem: (item: T) => string): string {
  return Array.from(items, showItem).join(', ');
}
