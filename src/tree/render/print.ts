import { textOf } from '../../languages/jinja/runtime/objects.js';
import { YAML_ESCAPES } from '../../languages/yaml/scalar-style.js';
import { codePointEscape, repr, str } from '../../value/repr.js';
import { checkExpansion } from '../../value/text-limit.js';
import { Dict, Tuple, type Value } from '../../value/value.js';

/** A YAML string in double quotes, on one line. `special` finds the characters to escape. */
export function doubleQuoted(text: string, special: RegExp = /["\\]|[^ -~]/gu): string {
  const escaped = (char: string): string => {
    const code = codePointEscape(char.codePointAt(0) ?? 0);
    return `\\${YAML_ESCAPES[char] ?? code.charAt(1) + code.slice(2).toUpperCase()}`;
  };
  return `"${text.replace(special, escaped)}"`;
}

const UNPRINTABLE = /["\\\u2028\u2029\ufeff]|[^ -~\xa0-\ud7ff\ue000-\ufffd]/gu;

/**
 * What `{{ value }}` writes. It is Python's `str()`, except that a dict's text with a line break or tab is quoted
 * so that YAML reads it back unchanged.
 */
export function print(value: Value): string {
  checkExpansion(value);
  return value instanceof Dict ? printDict(value, str) : show(value, str);
}

function show(value: Value, showScalar: (value: Value) => string = repr): string {
  if (value instanceof Dict) return printDict(value, repr);
  if (Array.isArray(value)) return `[${commaList(value, (item) => show(item))}]`;
  if (value instanceof Tuple)
    return `(${commaList(value.items, (item) => show(item))}${value.items.length === 1 ? ',' : ''})`;
  return showScalar(value);
}

function printDict(mapping: Dict, showScalar: (value: Value) => string): string {
  const showValue = (value: Value): string => {
    const text = textOf(value);
    if (text !== undefined) return /[\n\r\t]/.test(text) ? doubleQuoted(text, UNPRINTABLE) : repr(value);
    return value instanceof Dict ? printDict(value, showScalar) : show(value, showScalar);
  };
  return `{${commaList(mapping, ([key, value]) => `${repr(key)}: ${showValue(value)}`)}}`;
}

function commaList<T>(items: Iterable<T>, showItem: (item: T) => string): string {
  return Array.from(items, showItem).join(', ');
}
