import { ValueError } from '../../../core/errors.js';
import { floatRepr, repr } from '../../../value/repr.js';
import { type Alignment, pad, substring } from '../../../value/strings.js';
import { checkTextLength, toText } from '../../../value/text-limit.js';
import { type Dict, Float, typeName, type Value } from '../../../value/value.js';
import { escapeHtml, Markup, textOf } from '../runtime/objects.js';
import { expectReal, reject, wholeOf } from './expect.js';
import { floatDigits, significantDigits, withoutTrailingZeros } from './numbers.js';
import { characterOf, convertToText } from './percent-format.js';
import { elementOf } from './sequences.js';

const FIELD = /\{\{|\}\}|\{((?:[^{}]|\{[^{}]*\})*)\}|[{}]/g;
const FIELD_PARTS = /^([^.[!:]*)((?:\.[^.[!:]+|\[[^\]]+\])*)(?:!([sra]))?(?::(.*))?$/s;
const SPEC = /^(?:(.)?([<>=^]))?([-+ ])?(z)?(#)?(0)?(\d+)?([,_])?(?:\.(\d+))?(.)?$/su;
const RADIXES: Readonly<Record<string, number>> = { '': 10, d: 10, n: 10, b: 2, o: 8, x: 16, X: 16 };

/** Python's `str.format`. A field reaches only items, whether it is written with a dot or with brackets. */
export function braceFormat(format: string, args: readonly Value[], kwargs: Dict | undefined, escapes = false): string {
  const numbering = new Set<boolean>();
  let [next, length] = [0, 0];
  const argument = (name: string): Value => {
    if (/^\d*$/.test(name) && numbering.add(name === '').size > 1) {
      throw new ValueError('cannot switch between manual field specification and automatic field numbering');
    }
    const value = /^\d*$/.test(name) ? args[name === '' ? next++ : Number(name)] : kwargs?.get(name);
    return value === undefined ? reject(`the format has no argument for the field {${name}}`) : value;
  };
  const expand = (text: string): string =>
    text.replace(FIELD, (whole, field?: string) => {
      if (field === undefined)
        return whole.length === 2 ? whole.slice(1) : reject(`Single '${whole}' encountered in format string`);
      const [, name = '', path = '', conversion, spec = ''] =
        FIELD_PARTS.exec(field) ?? reject(`invalid format field ${whole}`);
      const found = follow(argument(name), path);
      const value = conversion ? convertToText(found, conversion) : found;
      const formatted = formatValue(value, expand(spec));
      length += formatted.length;
      checkTextLength(length);
      return escapes && !(value instanceof Markup) ? escapeHtml(formatted) : formatted;
    });
  return expand(format);
}

function follow(start: Value, path: string): Value {
  let value = start;
  for (const [, attribute, key = ''] of path.matchAll(/\.([^.[]+)|\[([^\]]+)\]/g)) {
    const found = elementOf(value, attribute ?? (/^\d+$/.test(key) ? Number(key) : key));
    value =
      found === undefined ? reject(`'${typeName(value)} object' has no attribute ${repr(attribute ?? key)}`) : found;
  }
  return value;
}

interface Spec {
  readonly fill: string;
  readonly alignment: string | undefined;
  readonly sign: string | undefined;
  readonly positiveZero: boolean;
  readonly alternate: boolean;
  readonly zero: boolean;
  readonly width: number;
  readonly grouping: string | undefined;
  readonly precision: number | undefined;
  readonly type: string;
}

function parseSpec(text: string): Spec {
  const [, fill, alignment, sign, z, hash, zero, width, grouping, precision, type = ''] =
    SPEC.exec(text) ?? reject(`Invalid format specifier ${repr(text)}`);
  return {
    fill: fill ?? (zero ? '0' : ' '),
    alignment,
    sign,
    positiveZero: Boolean(z),
    alternate: Boolean(hash),
    zero: Boolean(zero),
    width: Number(width ?? 0),
    grouping,
    precision: precision === undefined ? undefined : Number(precision),
    type,
  };
}

/** Python's `format(value, spec)`. */
function formatValue(value: Value, specText: string): string {
  if (specText === '') return toText(value);
  const spec = parseSpec(specText);
  const unknown = (): never => reject(`Unknown format code '${spec.type}' for object of type '${typeName(value)}'`);
  const [text, whole] = [textOf(value), wholeOf(value)];
  if (text !== undefined) {
    if (spec.type !== '' && spec.type !== 's') unknown();
    if (spec.sign || spec.grouping || spec.alternate || spec.alignment === '=')
      reject(`${repr(specText)} cannot format a string`);
    return pad(substring(text, 0, spec.precision), spec.width, (spec.alignment ?? '<') as Alignment, spec.fill);
  }
  if (whole === undefined && !(value instanceof Float)) {
    return reject(`unsupported format string passed to ${typeName(value)}.__format__`, value);
  }
  if (whole !== undefined && spec.type === 'c') return layOut(false, '', characterOf(Number(whole)), spec);
  const radix = RADIXES[spec.type];
  if (whole !== undefined && radix) {
    if (spec.precision !== undefined) reject('Precision not allowed in integer format specifier');
    const digits = (whole < 0 ? -whole : whole).toString(radix);
    return layOut(whole < 0, spec.alternate && radix !== 10 ? `0${spec.type}` : '', digits, spec, radix);
  }
  if (!'eEfFgGn%'.includes(spec.type)) unknown();
  const n = expectReal(value);
  const digits = realDigits(Math.abs(n), spec);
  const negative = (n < 0 || Object.is(n, -0)) && !(spec.positiveZero && Number.parseFloat(digits) === 0);
  return layOut(negative, '', digits, spec);
}

function realDigits(n: number, { type, precision, alternate }: Spec): string {
  if (type === '%') return `${floatDigits(n * 100, 'f', precision ?? 6, alternate)}%`;
  if (type !== '') return floatDigits(n, type === 'n' ? 'g' : type.toLowerCase(), precision ?? 6, alternate);
  if (precision === undefined || !Number.isFinite(n)) return floatRepr(n);
  // This is like `g`, but fixed notation always has a digit after the point, and so gives way to an exponent sooner.
  const count = Math.max(precision, 1);
  const general = floatDigits(n, 'g', count, alternate);
  if (significantDigits(n, count).exponent === count - 1)
    return withoutTrailingZeros(floatDigits(n, 'e', count - 1, false));
  return /[.e]/.test(general) ? general : `${general}.0`;
}

function layOut(negative: boolean, prefix: string, digits: string, spec: Spec, radix = 10): string {
  const { fill, width, grouping, type } = spec;
  const lead = (negative ? '-' : (spec.sign?.replace('-', '') ?? '')) + prefix;
  const alignment = spec.alignment ?? (spec.zero ? '=' : '>');
  let body = /[XEFG]/.test(type) ? digits.toUpperCase() : digits;
  if (grouping) {
    const [, whole = '', rest = ''] = (radix === 10 ? /^(\d*)(.*)$/ : /^(.*)()$/).exec(body) ?? [];
    const room = alignment === '=' && fill === '0' ? width - lead.length - rest.length : 0;
    body = (whole && group(whole, radix === 10 ? 3 : 4, grouping, room)) + rest;
  }
  if (alignment === '=') return lead + pad(body, width - lead.length, '>', fill);
  return pad(lead + body, width, alignment as Alignment, fill);
}

/** Separates groups of digits, after adding the zeros that fill `room`. */
function group(digits: string, size: number, separator: string, room: number): string {
  const filled = pad(digits, room - Math.floor((room - 1) / (size + 1)), '>', '0');
  const groups: string[] = [];
  for (let end = filled.length; end > 0; end -= size) groups.push(filled.slice(Math.max(0, end - size), end));
  return groups.reverse().join(separator);
}
