import { ValueError } from '../../../core/errors.js';
import { LONGEST_INTEGER } from '../../../value/plain-scalar.js';
import { floatRepr } from '../../../value/repr.js';
import { strip } from '../../../value/strings.js';
import { integer } from '../../../value/value.js';

const PREFIX_BASES: Readonly<Record<string, number>> = { '0b': 2, '0o': 8, '0x': 16 };

/** Python reads the digits of every script. Unicode keeps each script's ten together, in order. */
function normalised(text: string): string {
  return strip(text)
    .toLowerCase()
    .replace(/(?!\d)\p{Nd}/gu, (digit) => {
      const code = digit.codePointAt(0) ?? 0;
      let first = code;
      while (/\p{Nd}/u.test(String.fromCodePoint(first - 1))) first--;
      return String((code - first) % 10);
    });
}

/** Python's `int(text, base)`, or undefined where that raises. */
export function parseInteger(text: string, base = 10): number | bigint | undefined {
  const [, sign, body] = /^([-+]?)([a-z\d]+(?:_[a-z\d]+)*)$/.exec(normalised(text)) ?? [];
  if (body === undefined || body.length > LONGEST_INTEGER) return undefined;
  const prefixBase = PREFIX_BASES[body.slice(0, 2)];
  const hasPrefix = prefixBase !== undefined && (base === 0 || base === prefixBase);
  if (base === 0 && !hasPrefix && /^0+[1-9]/.test(body)) return undefined;
  const radix = hasPrefix ? prefixBase : base || 10;
  const digits = body.slice(hasPrefix ? 2 : 0).replaceAll('_', '');
  let total = 0n;
  for (const char of digits) {
    const digit = Number.parseInt(char, radix);
    if (Number.isNaN(digit)) return undefined;
    total = total * BigInt(radix) + BigInt(digit);
  }
  return digits === '' ? undefined : integer(sign === '-' ? -total : total);
}

/** Python's `float(text)`, or undefined where that raises. */
export function parseReal(text: string): number | undefined {
  const bare = normalised(text).replace(/(?<=\d)_(?=\d)/g, '');
  if (/^[-+]?nan$/.test(bare)) return Number.NaN;
  if (/^[-+]?inf(inity)?$/.test(bare)) return bare.startsWith('-') ? -Infinity : Infinity;
  return /^[-+]?(\d+(\.\d*)?|\.\d+)(e[-+]?\d+)?$/.test(bare) ? Number(bare) : undefined;
}

/** Python's `int(float)`. */
export function truncate(n: number): number | bigint {
  if (!Number.isFinite(n)) throw new ValueError(`cannot convert float ${floatRepr(n)} to integer`);
  return integer(BigInt(Math.trunc(n)));
}

/** A finite float as an exact fraction. */
export function fractionOf(n: number): [numerator: bigint, denominator: bigint] {
  let [scaled, shift] = [n, 0n];
  while (!Number.isInteger(scaled)) [scaled, shift] = [scaled * 2, shift + 1n];
  return [BigInt(scaled), 1n << shift];
}

/** The size of `n` times ten to the `places`, rounded exactly, with halves going to the even side. */
function scaleAndRound(n: number | bigint, places: number): bigint {
  let [top, bottom] = typeof n === 'bigint' ? [n, 1n] : fractionOf(n);
  if (top < 0n) top = -top;
  if (places >= 0) top *= 10n ** BigInt(places);
  else bottom *= 10n ** BigInt(-places);
  const [quotient, twiceRest] = [top / bottom, (top % bottom) * 2n];
  return twiceRest > bottom || (twiceRest === bottom && quotient % 2n === 1n) ? quotient + 1n : quotient;
}

/** No float has a digit further from the point than this. */
const MOST_PLACES = 1100;

export function roundFloat(n: number, places: number): number {
  if (!Number.isFinite(n) || places > MOST_PLACES) return n;
  const bounded = Math.max(places, -MOST_PLACES);
  return Math.sign(n) * Number(`${scaleAndRound(n, bounded)}e${-bounded}`);
}

export function roundInteger(n: number | bigint, places: number): number | bigint {
  if (places >= 0) return n;
  const bounded = Math.max(places, -String(n).length - 1);
  return integer((n < 0 ? -1n : 1n) * scaleAndRound(n, bounded) * 10n ** BigInt(-bounded));
}

/** The digits of a float's size in the style `e`, `f` or `g`. `alternate` is a format's `#`. */
export function floatDigits(n: number, style: string, precision: number, alternate: boolean): string {
  if (!Number.isFinite(n)) return floatRepr(Math.abs(n));
  if (precision > MOST_PLACES) throw new ValueError(`precision too big: the limit is ${MOST_PLACES}`);
  const point = (whole: string, fraction: string): string => (fraction || alternate ? `${whole}.${fraction}` : whole);
  if (style === 'f') {
    const digits = String(scaleAndRound(n, precision)).padStart(precision + 1, '0');
    return point(digits.slice(0, digits.length - precision), digits.slice(digits.length - precision));
  }
  if (style === 'e') {
    const { digits, exponent } = significantDigits(n, precision + 1);
    const power = `${exponent < 0 ? '-' : '+'}${String(Math.abs(exponent)).padStart(2, '0')}`;
    return `${point(digits.slice(0, 1), digits.slice(1))}e${power}`;
  }
  const count = Math.max(precision, 1);
  const { exponent } = significantDigits(n, count);
  const isFixed = exponent >= -4 && exponent < count;
  const text = floatDigits(n, isFixed ? 'f' : 'e', isFixed ? count - 1 - exponent : count - 1, alternate);
  return alternate ? text : withoutTrailingZeros(text);
}

export function withoutTrailingZeros(digits: string): string {
  return digits.includes('.') ? digits.replace(/\.?0*(e|$)/, '$1') : digits;
}

export function significantDigits(n: number, count: number): { digits: string; exponent: number } {
  const exponent = Number(Math.abs(n).toExponential(100).split('e')[1]);
  const digits = String(scaleAndRound(n, count - 1 - exponent)).padStart(count, '0');
  return { digits: digits.slice(0, count), exponent: exponent + digits.length - count };
}
