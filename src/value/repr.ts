import { asBuffer } from '../core/text.js';
import { Dict, Float, Opaque, Tuple, type Value } from './value.js';

/** Python's `str()`. */
export function str(value: Value): string {
  if (typeof value === 'string') return value;
  return value instanceof Opaque ? value.str() : repr(value);
}

/** Python's `repr()`. */
export function repr(value: Value): string {
  return reprWithin(value, []);
}

function reprWithin(value: Value, parents: Value[]): string {
  if (typeof value === 'string') return quote(value, /[\\'"\p{C}\p{Z}]/gu);
  if (value === null) return 'None';
  if (typeof value === 'boolean') return value ? 'True' : 'False';
  if (typeof value !== 'object') return String(value);
  if (value instanceof Float) return floatRepr(value.n);
  if (value instanceof Uint8Array) return `b${quote(asBuffer(value).toString('latin1'), /[\\'"]|[^ -~]/g)}`;
  if (value instanceof Opaque) return value.repr();
  if (parents.includes(value)) return value instanceof Dict ? '{...}' : '[...]';
  parents.push(value);
  const text = reprCollection(value, (item) => reprWithin(item, parents));
  parents.pop();
  return text;
}

function reprCollection(value: Value[] | Tuple | Dict, show: (item: Value) => string): string {
  if (value instanceof Dict) return `{${Array.from(value, ([key, item]) => `${show(key)}: ${show(item)}`).join(', ')}}`;
  if (value instanceof Tuple) return `(${value.items.map(show).join(', ')}${value.items.length === 1 ? ',' : ''})`;
  return `[${value.map(show).join(', ')}]`;
}

const SHORT_ESCAPES: ReadonlyMap<string, string> = new Map([
  [' ', ' '],
  ['\\', '\\\\'],
  ['\n', '\\n'],
  ['\r', '\\r'],
  ['\t', '\\t'],
]);

function quote(text: string, special: RegExp): string {
  const mark = text.includes("'") && !text.includes('"') ? '"' : "'";
  const body = text.replace(special, (char) => {
    if (char === '"' || char === "'") return char === mark ? `\\${char}` : char;
    return SHORT_ESCAPES.get(char) ?? codePointEscape(char.codePointAt(0) ?? 0);
  });
  return mark + body + mark;
}

/** Python's escape for one character: `\xe9`, `\u2713` or `\U0001f600`. */
export function codePointEscape(code: number): string {
  const hex = code.toString(16);
  if (code < 0x100) return `\\x${hex.padStart(2, '0')}`;
  return code < 0x10000 ? `\\u${hex.padStart(4, '0')}` : `\\U${hex.padStart(8, '0')}`;
}

/** The shortest text that reads back as the same float, in Python's notation. */
export function floatRepr(n: number): string {
  if (Number.isNaN(n)) return 'nan';
  if (!Number.isFinite(n)) return n > 0 ? 'inf' : '-inf';
  if (n === 0) return Object.is(n, -0) ? '-0.0' : '0.0';
  const size = Math.abs(n);
  if (size < 1e-4 || size >= 1e16) return n.toExponential().replace(/e([+-])(\d)$/, 'e$10$2');
  return Number.isInteger(n) ? `${n}.0` : String(n);
}
