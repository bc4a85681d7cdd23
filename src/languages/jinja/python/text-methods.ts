import { ValueError } from '../../../core/errors.js';
import { asBuffer } from '../../../core/text.js';
import {
  capitalize,
  center,
  characters,
  hasSpace,
  pad,
  replace,
  split,
  splitFromEnd,
  splitLines,
  strip,
  stripEnd,
  stripStart,
  titleCase,
} from '../../../value/strings.js';
import { joinText, repeatText } from '../../../value/text-limit.js';
import { Dict, sequenceOf, Tuple, truthy, typeName, type Value } from '../../../value/value.js';
import { entryOf, type Native, type NativeTable, native } from '../runtime/native.js';
import { escapeHtml, Markup, textOf } from '../runtime/objects.js';
import { braceFormat } from './brace-format.js';
import { decode, encode } from './codecs.js';
import { expectDict, expectInteger, expectText, optionalText, reject } from './expect.js';
import { characterOf } from './percent-format.js';
import { elementOf, listOf, sliceOf } from './sequences.js';

type Method = Native<string, Value>;

const plain = (convert: (text: string) => Value): Method => native('', convert);
const matching = (pattern: RegExp): Method => plain((text) => pattern.test(text));
const stripping = (cut: typeof strip): Method =>
  native('chars?', (text, chars = null) => cut(text, optionalText(chars)));

const splitting = (cut: typeof split): Method =>
  native('sep? maxsplit?', (text, sep = null, limit = -1) => cut(text, optionalText(sep), expectInteger(limit)));

const padding = (place: (text: string, width: number, fill: string) => string): Method =>
  native('width fillchar?', (text, width, fill = ' ') => {
    if (characters(expectText(fill)).length !== 1) reject('The fill character must be exactly one character long');
    return place(text, expectInteger(width), expectText(fill));
  });

const affixTest = (method: 'startsWith' | 'endsWith'): Method =>
  native('affix start? end?', (text, affix, start = null, end = null) => {
    const part = within(text, start, end);
    return (affix instanceof Tuple ? affix.items : [affix]).some((choice) => part?.[method](expectText(choice)));
  });

const searching = (method: 'indexOf' | 'lastIndexOf', absent: () => Value): Method =>
  native('sub start? end?', (text, sub, start = null, end = null) => {
    const part = within(text, start, end);
    const at = part?.[method](expectText(sub)) ?? -1;
    if (at === -1) return absent();
    return characters(expectText(sliceOf(text, [0, start ?? 0])) + part?.slice(0, at)).length;
  });

const notFound = (): never => reject('substring not found');

export const STRING_METHODS: NativeTable<string, Value> = {
  capitalize: plain(capitalize),
  casefold: plain((text) => text.toUpperCase().toLowerCase()),
  center: padding(center),
  count: native('sub start? end?', (text, sub, start = null, end = null) => {
    const part = within(text, start, end);
    if (part === undefined) return 0;
    return sub === '' ? characters(part).length + 1 : part.split(expectText(sub)).length - 1;
  }),
  encode: native('encoding? errors?', (text, encoding = 'utf-8', errors = 'strict') =>
    encode(text, expectText(encoding), expectText(errors)),
  ),
  endswith: affixTest('endsWith'),
  expandtabs: native('tabsize?', (text, size = 8) => expandTabs(text, expectInteger(size))),
  find: searching('indexOf', () => -1),
  format: (text, args, kwargs) => braceFormat(text, args, kwargs),
  format_map: native('mapping', (text, mapping) => braceFormat(text, [], expectDict(mapping))),
  index: searching('indexOf', notFound),
  isalnum: matching(/^[\p{L}\p{N}]+$/u),
  isalpha: matching(/^\p{L}+$/u),
  isascii: matching(/^\p{ASCII}*$/u),
  isdecimal: matching(/^\p{Nd}+$/u),
  isdigit: matching(/^[\p{Nd}\u00b2\u00b3\u00b9\u2070\u2074-\u2079\u2080-\u2089\u2460-\u2468]+$/u),
  isidentifier: matching(/^[\p{XID_Start}_]\p{XID_Continue}*$/u),
  islower: plain(isLower),
  isnumeric: matching(/^\p{N}+$/u),
  isprintable: matching(/^(?:[^\p{C}\p{Z}]| )*$/u),
  isspace: plain((text) => text !== '' && [...text].every(hasSpace)),
  istitle: plain((text) => /\p{Cased}/u.test(text) && titleCase(text) === text),
  isupper: plain(isUpper),
  join: native('iterable', (text, items) => joinText(listOf(items).map(joinable), text)),
  ljust: padding((text, width, fill) => pad(text, width, '<', fill)),
  lower: plain((text) => text.toLowerCase()),
  lstrip: stripping(stripStart),
  maketrans: native('x y? z?', (_, from, to = null, removed = '') => translationTable(from, to, expectText(removed))),
  partition: native('sep', (text, sep) => {
    const [head = '', tail] = split(text, expectText(sep), 1);
    return new Tuple(tail === undefined ? [head, '', ''] : [head, sep, tail]);
  }),
  removeprefix: native('prefix', (text, prefix) =>
    text.slice(text.startsWith(expectText(prefix)) ? expectText(prefix).length : 0),
  ),
  removesuffix: native('suffix', (text, suffix) =>
    text.endsWith(expectText(suffix)) ? text.slice(0, text.length - expectText(suffix).length) : text,
  ),
  replace: native('old new count?', (text, old, replacement, count = -1) =>
    replace(text, expectText(old), expectText(replacement), expectInteger(count)),
  ),
  rfind: searching('lastIndexOf', () => -1),
  rindex: searching('lastIndexOf', notFound),
  rjust: padding((text, width, fill) => pad(text, width, '>', fill)),
  rpartition: native('sep', (text, sep) => {
    const [head = '', tail] = splitFromEnd(text, expectText(sep), 1);
    return new Tuple(tail === undefined ? ['', '', head] : [head, sep, tail]);
  }),
  rsplit: splitting(splitFromEnd),
  rstrip: stripping(stripEnd),
  split: splitting(split),
  splitlines: native('keepends?', (text, keepEnds = false) => splitLines(text, truthy(keepEnds))),
  startswith: affixTest('startsWith'),
  strip: stripping(strip),
  swapcase: plain((text) =>
    text.replace(/\p{Cased}/gu, (char) => (isLower(char) ? char.toUpperCase() : char.toLowerCase())),
  ),
  title: plain(titleCase),
  translate: native('table', (text, table) =>
    joinText(
      Array.from(text, (char) => translate(char, table)),
      '',
    ),
  ),
  upper: plain((text) => text.toUpperCase()),
  zfill: native('width', (text, width) => {
    const sign = /^[-+]?/.exec(text)?.[0] ?? '';
    return sign + pad(text.slice(sign.length), expectInteger(width) - sign.length, '>', '0');
  }),
};

export function isLower(text: string): boolean {
  return /\p{Lowercase}/u.test(text) && !/[\p{Uppercase}\p{Lt}]/u.test(text);
}

export function isUpper(text: string): boolean {
  return /\p{Uppercase}/u.test(text) && !/[\p{Lowercase}\p{Lt}]/u.test(text);
}

/** The part that a search looks at, or undefined if it starts past the end. */
function within(text: string, start: Value, end: Value): string | undefined {
  if (start === null && end === null) return text;
  return expectInteger(start ?? 0) > characters(text).length ? undefined : expectText(sliceOf(text, [start, end]));
}

function joinable(item: Value, at: number): string {
  return textOf(item) ?? reject(`sequence item ${at}: expected str instance, ${typeName(item)} found`, item);
}

function expandTabs(text: string, size: number): string {
  let column = 0;
  const pieces = Array.from(text, (char) => {
    const piece = char === '\t' ? repeatText(' ', size > 0 ? size - (column % size) : 0) : char;
    column = char === '\n' || char === '\r' ? 0 : column + (char === '\t' ? piece.length : 1);
    return piece;
  });
  return joinText(pieces, '');
}

function translationTable(from: Value, to: Value, removed: string): Dict {
  const code = (char: Value): Value => textOf(char)?.codePointAt(0) ?? char;
  if (to === null) return new Dict(Array.from(expectDict(from), ([key, value]) => [code(key), value]));
  const [keys, values] = [[...expectText(from)], [...expectText(to)]];
  if (keys.length !== values.length) throw new ValueError('the first two maketrans arguments must have equal length');
  const table = new Dict(keys.map((key, at) => [code(key), code(values[at] ?? null)]));
  return table.update(Array.from(removed, (char) => [code(char), null]));
}

function translate(char: string, table: Value): string {
  const replacement = elementOf(table, char.codePointAt(0) ?? 0);
  if (replacement === undefined) return char;
  return replacement === null ? '' : (textOf(replacement) ?? characterOf(expectInteger(replacement)));
}

/** Converts the text in a method's result or arguments, whether alone or in a list or tuple. */
function mapPieces(value: Value, convert: (piece: Value) => Value): Value {
  const pieces = sequenceOf(value)?.map(convert);
  if (!pieces) return convert(value);
  return Array.isArray(value) ? pieces : new Tuple(pieces);
}

/** A string's method as markup has it: what it adds is escaped, and what it gives is markup. */
export function markupMethod(name: string): Native<Markup, Value> | undefined {
  if (name === 'format') return ({ text }, args, kwargs) => new Markup(braceFormat(text, args, kwargs, true));
  if (name === 'join') {
    return native('iterable', ({ text }, items) => new Markup(joinText(listOf(items).map(escapeHtml), text)));
  }
  const method = entryOf(STRING_METHODS, name);
  if (!method) return undefined;
  return ({ text }, args, kwargs) => {
    const safe = args.map((arg, at) => (name === 'replace' && at === 1 ? escapeHtml(arg) : arg));
    return mapPieces(method(text, safe, kwargs), (piece) => (typeof piece === 'string' ? new Markup(piece) : piece));
  };
}

const BYTES_ONLY: NativeTable<Uint8Array, Value> = {
  decode: native('encoding? errors?', (bytes, encoding = 'utf-8', errors = 'strict') =>
    decode(bytes, expectText(encoding), expectText(errors)),
  ),
  hex: native('sep?', (bytes, sep = '') =>
    joinText(asBuffer(bytes).toString('hex').match(/../g) ?? [], expectText(sep)),
  ),
};

const TEXT_ONLY = /^(casefold|encode|format|format_map|is(decimal|identifier|numeric|printable)|maketrans|translate)$/;
/** Bytes above ASCII stand in text as private characters, which have no case and are not white space. */
const HIGH_BYTES = 0xe000;

export function bytesMethod(name: string): Native<Uint8Array, Value> | undefined {
  const method = TEXT_ONLY.test(name) ? undefined : entryOf(STRING_METHODS, name);
  if (!method) return entryOf(BYTES_ONLY, name);
  const asText = (bytes: Uint8Array): string =>
    Array.from(bytes, (byte) => String.fromCharCode(byte < 0x80 ? byte : HIGH_BYTES + byte)).join('');
  const argument = (piece: Value): Value => {
    if (typeof piece === 'string') throw new ValueError("a bytes-like object is required, not 'str'");
    return piece instanceof Uint8Array ? asText(piece) : piece;
  };
  return (bytes, args, kwargs) => {
    const result = method(
      asText(bytes),
      args.map((arg) => mapPieces(arg, argument)),
      kwargs,
    );
    // Latin-1 keeps each character's low byte.
    return mapPieces(result, (piece) => (typeof piece === 'string' ? Buffer.from(piece, 'latin1') : piece));
  };
}
