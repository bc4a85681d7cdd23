import { ArgumentError, ValueError } from '../../../core/errors.js';
import { str } from '../../../value/repr.js';
import {
  capitalize,
  center,
  replace,
  SPACE_CLASS,
  splitFromEnd,
  splitLines,
  strip,
  substring,
} from '../../../value/strings.js';
import { joinText, repeatText, toText } from '../../../value/text-limit.js';
import { Float, numberOf, Tuple, truthy, typeName, type Value } from '../../../value/value.js';
import { missingMember, ownAttribute } from '../python/access.js';
import { expectInteger, expectReal, expectText, optionalText, reject, wholeOf } from '../python/expect.js';
import { floatDigits, parseInteger, parseReal, roundFloat, roundInteger, truncate } from '../python/numbers.js';
import { add, modulo, negate, unaryPlus } from '../python/operators.js';
import { lengthOf } from '../python/sequences.js';
import { type Native, type NativeTable, native, pure } from '../runtime/native.js';
import { escapeHtml, Markup, textLike, textOf, Undefined } from '../runtime/objects.js';
import type { TemplateRun } from '../runtime/run.js';

const TITLE_WORD = new RegExp(`[^-({[<${SPACE_CLASS}]+`, 'g');

/** Makes a filter that converts the value's text, and keeps markup as markup. */
function onText(signature: string, convert: (text: string, ...args: Value[]) => string): Native<unknown> {
  return pure(`s ${signature}`, (value, ...args) => textLike(value, convert(toText(value), ...args)));
}

const orDefault = pure('value default_value? boolean?', (value, fallback = '', whenFalse = false) =>
  value instanceof Undefined || (truthy(whenFalse) && !truthy(value)) ? fallback : value,
);

const escaped = pure('s', (value) => new Markup(escapeHtml(value)));

/** Jinja's filters for text and numbers. */
export const VALUE_FILTERS: NativeTable<TemplateRun> = {
  abs: pure('x', (value) => {
    if (value instanceof Float) return new Float(Math.abs(value.n));
    return (wholeOf(value) ?? reject(`bad operand type for abs(): '${typeName(value)}'`, value)) < 0
      ? negate(value)
      : unaryPlus(value);
  }),
  attr: native('obj name', (run, owner, name) => {
    const found = ownAttribute(owner, str(name));
    return found === undefined ? missingMember(owner, name, run) : found;
  }),
  capitalize: onText('', capitalize),
  center: onText('width?', (text, width = 80) => center(text, expectInteger(width))),
  d: orDefault,
  default: orDefault,
  e: escaped,
  escape: escaped,
  filesizeformat: pure('value binary?', (value, binary = false) =>
    fileSize(toReal(value) ?? reject(`could not convert ${typeName(value)} to float`), truthy(binary)),
  ),
  float: pure('value default?', (value, fallback = new Float(0)) => {
    const n = toReal(value);
    return n === undefined ? fallback : new Float(n);
  }),
  forceescape: pure('value', (value) => new Markup(escapeHtml(str(value)))),
  format: (_, [format = null, ...args], kwargs) => {
    if (kwargs && args.length > 0)
      throw new ArgumentError("can't handle positional and keyword arguments at the same time");
    return modulo(textLike(format, str(format)), kwargs ?? new Tuple(args));
  },
  indent: pure('s width? first? blank?', (value, width = 4, first = false, blank = false) => {
    const margin = textOf(width) ?? repeatText(' ', expectInteger(width));
    const lines = splitLines(`${expectText(value)}\n`);
    const indented = lines.map((line, at) =>
      (at === 0 ? truthy(first) : line || truthy(blank)) ? margin + line : line,
    );
    return textLike(value, joinText(indented, '\n'));
  }),
  int: pure('value default? base?', (value, fallback = 0, base = 10) => {
    const text = textOf(value);
    const exact = text === undefined ? wholeOf(value) : parseInteger(text, expectInteger(base));
    if (exact !== undefined) return exact;
    const n = toReal(value);
    return n === undefined || !Number.isFinite(n) ? fallback : truncate(n);
  }),
  lower: onText('', (text) => text.toLowerCase()),
  replace: native('s old new count?', (run, value, old, replacement, count = null) => {
    const escapes = run.autoescape && [value, old, replacement].some((part) => part instanceof Markup);
    const show = escapes ? escapeHtml : toText;
    const result = replace(show(value), str(old), show(replacement), expectInteger(count ?? -1));
    return escapes ? new Markup(result) : result;
  }),
  round: pure('value precision? method?', (value, precision = 0, method = 'common') =>
    round(value, expectInteger(precision), method),
  ),
  safe: pure('value', (value) => new Markup(str(value))),
  string: onText('', (text) => text),
  title: pure('s', (value) =>
    str(value).replace(TITLE_WORD, (word) => substring(word, 0, 1).toUpperCase() + substring(word, 1).toLowerCase()),
  ),
  trim: onText('chars?', (text, chars = null) => strip(text, optionalText(chars))),
  truncate: pure(
    's length? killwords? end? leeway?',
    (value, length = 255, killWords = false, end = '...', leeway = null) => {
      const kept = expectInteger(length) - lengthOf(end);
      if (kept < 0) throw new ValueError(`expected length >= ${lengthOf(end)}, got ${str(length)}`);
      if (lengthOf(value) <= expectInteger(length) + expectInteger(leeway ?? 5)) return value;
      const head = substring(expectText(value), 0, kept);
      return add(textLike(value, truthy(killWords) ? head : (splitFromEnd(head, ' ', 1)[0] ?? '')), end);
    },
  ),
  upper: onText('', (text) => text.toUpperCase()),
  wordcount: pure('s', (value) => str(value).match(/[\p{L}\p{N}_]+/gu)?.length ?? 0),
};

/** Python's `float()`, or undefined where that raises. */
function toReal(value: Value): number | undefined {
  if (value instanceof Undefined) value.fail();
  const text = value instanceof Uint8Array ? Buffer.from(value).toString() : textOf(value);
  if (text !== undefined) return parseReal(text);
  return numberOf(value) === undefined ? undefined : expectReal(value);
}

function round(value: Value, places: number, method: Value): Value {
  const n = expectReal(value);
  if (method === 'ceil' || method === 'floor') {
    const scale = Number(`1e${places}`);
    return new Float(Number(truncate(Math[method](n * scale))) / scale);
  }
  if (method !== 'common') throw new ValueError('method must be common, ceil or floor');
  const whole = wholeOf(value);
  return whole === undefined ? new Float(roundFloat(n, places)) : roundInteger(whole, places);
}

function fileSize(bytes: number, binary: boolean): string {
  const base = binary ? 1024 : 1000;
  if (bytes < base) return bytes === 1 ? '1 Byte' : `${truncate(bytes)} Bytes`;
  const prefixes = 'KMGTPEZY';
  let power = 1;
  while (power < prefixes.length && bytes >= base ** (power + 1)) power++;
  const unit = `${prefixes[power - 1]}${binary ? 'i' : ''}B`.replace('KB', 'kB');
  return `${floatDigits(bytes / base ** power, 'f', 1, false)} ${unit}`;
}
