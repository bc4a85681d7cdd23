import { ValueError } from '../../../core/errors.js';
import { codePointEscape, repr, str } from '../../../value/repr.js';
import { characters, pad, substring } from '../../../value/strings.js';
import { checkExpansion, checkTextLength } from '../../../value/text-limit.js';
import { Dict, Float, Tuple, typeName, type Value } from '../../../value/value.js';
import { escapeHtml, Markup, textOf, Undefined } from '../runtime/objects.js';
import { expectInteger, expectReal, reject, wholeOf } from './expect.js';
import { floatDigits, truncate } from './numbers.js';

const CONVERSION = /%(?:\(([^)]*)\))?([-+ #0]*)(\*|\d+)?(?:\.(\*|\d*))?[hlL]?(.?)/gs;

interface PercentSpec {
  readonly flags: string;
  readonly width: number;
  readonly precision: number | undefined;
  readonly type: string;
}

/** Python's `format % operand`. Markup as the format escapes what is put into it. */
export function percentFormat(format: string, operand: Value, escapes = false): string {
  const values = operand instanceof Tuple ? operand.items : [operand];
  let [used, length] = [0, 0];
  const next = (): Value => {
    const value = values[used++];
    return value === undefined ? reject('not enough arguments for format string') : value;
  };
  const size = (text: string): number => (text === '*' ? expectInteger(next()) : Number(text));
  const result = format.replace(
    CONVERSION,
    (whole, key?: string, flags = '', width = '', precision?: string, type = '') => {
      if (whole === '%%') return '%';
      if (type === '') throw new ValueError('incomplete format');
      const conversion = {
        flags,
        width: size(width),
        precision: precision === undefined ? undefined : Math.max(0, size(precision)),
        type,
      };
      const text = convert(key === undefined ? next() : named(operand, key), conversion, escapes);
      length += text.length;
      checkTextLength(length);
      return text;
    },
  );
  const isMapping = operand instanceof Dict || Array.isArray(operand) || operand instanceof Undefined;
  if (used < values.length && !isMapping) throw new ValueError('not all arguments converted during string formatting');
  return result;
}

function named(operand: Value, key: string): Value {
  if (!(operand instanceof Dict)) return reject('format requires a mapping', operand);
  const value = operand.get(key);
  return value === undefined ? reject(`the format names the key ${repr(key)}, which is missing`) : value;
}

/** Converts a value to text by `s`, `r` or `a`, which both `%` and `str.format` have. */
export function convertToText(value: Value, type: string): string {
  checkExpansion(value);
  if (type === 's') return str(value);
  return type === 'r'
    ? repr(value)
    : repr(value).replace(/\P{ASCII}/gu, (char) => codePointEscape(char.codePointAt(0) ?? 0));
}

export function characterOf(code: number): string {
  return code >= 0 && code <= 0x10ffff ? String.fromCodePoint(code) : reject('%c arg not in range(0x110000)');
}

function convert(value: Value, conversion: PercentSpec, escapes: boolean): string {
  const { flags, precision, type } = conversion;
  const width = Math.abs(conversion.width);
  const alignment = flags.includes('-') || conversion.width < 0 ? '<' : '>';
  if (type === 'c') {
    const text = textOf(value);
    return pad(text && characters(text).length === 1 ? text : characterOf(expectInteger(value)), width, alignment);
  }
  if ('sra'.includes(type)) {
    const text = convertToText(value, type);
    const isSafe = !escapes || (value instanceof Markup && type === 's');
    return pad(substring(isSafe ? text : escapeHtml(text), 0, precision), width, alignment);
  }
  const { negative, prefix, digits } = numberParts(value, conversion);
  const lead = (negative ? '-' : (['+', ' '].find((sign) => flags.includes(sign)) ?? '')) + prefix;
  const zeroFilled = flags.includes('0') && alignment === '>';
  const text = zeroFilled ? lead + pad(digits, width - lead.length, '>', '0') : pad(lead + digits, width, alignment);
  return 'XEFG'.includes(type) ? text.toUpperCase() : text;
}

function numberParts(
  value: Value,
  { flags, precision, type }: PercentSpec,
): { negative: boolean; prefix: string; digits: string } {
  const style = type.toLowerCase();
  if ('efg'.includes(style)) {
    const n = expectReal(value);
    return {
      negative: n < 0 || Object.is(n, -0),
      prefix: '',
      digits: floatDigits(n, style, precision ?? 6, flags.includes('#')),
    };
  }
  if (!'diuoxX'.includes(type)) throw new ValueError(`unsupported format character ${repr(type)}`);
  const radix = { o: 8, x: 16 }[style] ?? 10;
  const n = value instanceof Float && radix === 10 ? truncate(value.n) : wholeOf(value);
  if (n === undefined) {
    return reject(
      `%${type} format: ${radix === 10 ? 'a real number' : 'an integer'} is required, not ${typeName(value)}`,
      value,
    );
  }
  const digits = pad((n < 0 ? -n : n).toString(radix), precision ?? 0, '>', '0');
  return { negative: n < 0, prefix: flags.includes('#') && radix !== 10 ? `0${style}` : '', digits };
}
