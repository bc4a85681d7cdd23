import { ValueError } from '../../../core/errors.js';
import { compare, equal } from '../../../value/compare.js';
import { ValueSet } from '../../../value/set.js';
import { checkTextLength, repeatText, toText } from '../../../value/text-limit.js';
import { Float, integer, numberOf, sequenceOf, Tuple, typeName, type Value } from '../../../value/value.js';
import { checkIntegerBits, checkItemCount } from '../runtime/limits.js';
import { escapeHtml, Markup, textLike, textOf } from '../runtime/objects.js';
import { expectReal, reject, wholeOf } from './expect.js';
import { percentFormat } from './percent-format.js';
import { contains, DictView, iterate, setOf } from './sequences.js';

export type BinaryOperator = '+' | '-' | '*' | '/' | '//' | '%' | '**' | '~';
export type Comparison = '==' | '!=' | '<' | '<=' | '>' | '>=' | 'in' | 'not in';

type Operation = (a: Value, b: Value) => Value;

export const BINARY_OPERATORS: Readonly<Record<BinaryOperator, Operation>> = {
  '+': add,
  '-': subtract,
  '*': (a, b) => arithmetic('*', a, b) ?? repeat(a, b) ?? repeat(b, a) ?? unsupported('*', a, b),
  '/': divide,
  '//': (a, b) => arithmetic('//', a, b) ?? unsupported('//', a, b),
  '%': modulo,
  '**': power,
  '~': (a, b) => concatenate(toText(a), toText(b)),
};

export const COMPARISONS: Readonly<Record<Comparison, (a: Value, b: Value) => boolean>> = {
  '==': equal,
  '!=': (a, b) => !equal(a, b),
  '<': (a, b) => compare(a, b) < 0,
  '<=': (a, b) => compare(a, b) <= 0,
  '>': (a, b) => compare(a, b) > 0,
  '>=': (a, b) => compare(a, b) >= 0,
  in: (a, b) => contains(b, a),
  'not in': (a, b) => !contains(b, a),
};

function unsupported(operator: string, a: Value, b: Value): never {
  const hint = operator === '+' && textOf(a) !== textOf(b) ? '. To join them as text, use ~' : '';
  return reject(`unsupported operand type(s) for ${operator}: '${typeName(a)}' and '${typeName(b)}'${hint}`, a, b);
}

interface NumberOperation {
  readonly onIntegers: (x: bigint, y: bigint) => bigint;
  readonly onReals: (x: number, y: number) => number;
}

const ARITHMETIC: Readonly<Record<Exclude<BinaryOperator, '/' | '~'>, NumberOperation>> = {
  '+': { onIntegers: (x, y) => x + y, onReals: (x, y) => x + y },
  '-': { onIntegers: (x, y) => x - y, onReals: (x, y) => x - y },
  '*': { onIntegers: (x, y) => x * y, onReals: (x, y) => x * y },
  '//': { onIntegers: floorDivide, onReals: floorDivideReals },
  '%': { onIntegers: remainder, onReals: remainderOfReals },
  '**': { onIntegers: integerPower, onReals: realPower },
};

/** The result is undefined unless both operands are numbers. */
function arithmetic(operator: keyof typeof ARITHMETIC, a: Value, b: Value): Value | undefined {
  const { onIntegers, onReals } = ARITHMETIC[operator];
  const [x, y] = [numberOf(a), numberOf(b)];
  if (x === undefined || y === undefined) return undefined;
  if (a instanceof Float || b instanceof Float) return new Float(onReals(expectReal(a), expectReal(b)));
  const result = integer(onIntegers(BigInt(x), BigInt(y)));
  if (typeof result === 'bigint') checkIntegerBits(bitLength(result));
  return result;
}

export function bitLength(n: number | bigint): number {
  return n === 0 ? 0 : (n < 0 ? -n : n).toString(2).length;
}

function concatenate(a: string, b: string): string {
  checkTextLength(a.length + b.length);
  return a + b;
}

export function add(a: Value, b: Value): Value {
  if (typeof a === 'number' && typeof b === 'number' && Number.isSafeInteger(a + b)) return a + b;
  if (typeof a === 'string' && typeof b === 'string') return concatenate(a, b);
  if (textOf(a) !== undefined && textOf(b) !== undefined) return new Markup(concatenate(escapeHtml(a), escapeHtml(b)));
  const [left, right] = [sequenceOf(a), sequenceOf(b)];
  if (left && right && Array.isArray(a) === Array.isArray(b)) {
    checkItemCount(left.length + right.length);
    return Array.isArray(a) ? [...left, ...right] : new Tuple([...left, ...right]);
  }
  if (a instanceof Uint8Array && b instanceof Uint8Array) {
    checkTextLength(a.length + b.length);
    return Buffer.concat([a, b]);
  }
  return arithmetic('+', a, b) ?? unsupported('+', a, b);
}

function subtract(a: Value, b: Value): Value {
  if (typeof a === 'number' && typeof b === 'number' && Number.isSafeInteger(a - b)) return a - b;
  const hasView = [a, b].some((side) => side instanceof DictView && setOf(side));
  if (hasView || (a instanceof ValueSet && b instanceof ValueSet))
    return new ValueSet(iterate(a)).difference(iterate(b));
  return arithmetic('-', a, b) ?? unsupported('-', a, b);
}

function repeat(sequence: Value, times: Value): Value | undefined {
  const count = Math.max(0, Number(wholeOf(times)));
  if (Number.isNaN(count)) return undefined;
  const text = textOf(sequence);
  if (text !== undefined) return textLike(sequence, repeatText(text, count));
  if (sequence instanceof Uint8Array)
    return Buffer.from(repeatText(Buffer.from(sequence).toString('latin1'), count), 'latin1');
  const items = sequenceOf(sequence);
  if (!items) return undefined;
  checkItemCount(items.length * count);
  const repeated = Array.from({ length: items.length * count }, (_, at) => items[at % items.length] ?? null);
  return Array.isArray(sequence) ? repeated : new Tuple(repeated);
}

function nonZero<N extends number | bigint>(divisor: N): N {
  if (Number(divisor) === 0) throw new ValueError('division by zero');
  return divisor;
}

export function divide(a: Value, b: Value): Float {
  if (numberOf(a) === undefined || numberOf(b) === undefined) return unsupported('/', a, b);
  return new Float(expectReal(a) / nonZero(expectReal(b)));
}

function remainder(x: bigint, y: bigint): bigint {
  return ((x % nonZero(y)) + y) % y;
}

function floorDivide(x: bigint, y: bigint): bigint {
  return (x - remainder(x, y)) / y;
}

/** The remainder takes the divisor's sign. */
function remainderOfReals(x: number, y: number): number {
  const rest = x % nonZero(y);
  if (rest === 0) return y < 0 ? -0 : 0;
  return rest < 0 !== y < 0 ? rest + y : rest;
}

function floorDivideReals(x: number, y: number): number {
  const rest = x % nonZero(y);
  const quotient = Math.round((x - rest) / y) - Number(rest !== 0 && rest < 0 !== y < 0);
  return quotient === 0 ? 0 * (x / y) : quotient;
}

export function modulo(a: Value, b: Value): Value {
  const format = textOf(a);
  if (format !== undefined) return textLike(a, percentFormat(format, b, a instanceof Markup));
  return arithmetic('%', a, b) ?? unsupported('%', a, b);
}

function power(a: Value, b: Value): Value {
  const exponent = typeof b === 'number' || typeof b === 'bigint' ? (b < 0 ? new Float(Number(b)) : b) : b;
  return arithmetic('**', a, exponent) ?? unsupported('**', a, b);
}

function integerPower(x: bigint, y: bigint): bigint {
  if (x >= -1n && x <= 1n) return x ** (y === 0n ? y : 2n - (y % 2n));
  checkIntegerBits((bitLength(x) - 1) * Number(y));
  return x ** y;
}

function realPower(x: number, y: number): number {
  if (x === 0 && y < 0) throw new ValueError('0.0 cannot be raised to a negative power');
  const result = x === 1 ? 1 : x ** y;
  if (Number.isFinite(result) || !Number.isFinite(x) || !Number.isFinite(y)) return result;
  throw new ValueError(Number.isNaN(result) ? 'the power is a complex number' : 'Numerical result out of range');
}

export function negate(value: Value): Value {
  if (value instanceof Float) return new Float(-value.n);
  return integer(-BigInt(wholeOf(value) ?? reject(`bad operand type for unary -: '${typeName(value)}'`, value)));
}

export function unaryPlus(value: Value): Value {
  if (value instanceof Float) return value;
  return wholeOf(value) ?? reject(`bad operand type for unary +: '${typeName(value)}'`, value);
}
