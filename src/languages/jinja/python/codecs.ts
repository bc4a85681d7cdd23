import { ValueError } from '../../../core/errors.js';
import { asBuffer } from '../../../core/text.js';
import { decodeText, encodeText } from '../../../value/encodings.js';
import { codePointEscape } from '../../../value/repr.js';
import { entryOf } from '../runtime/native.js';

const SIMPLE_ESCAPES: Readonly<Record<string, string>> = {
  '\n': '',
  '\\': '\\',
  "'": "'",
  '"': '"',
  a: '\x07',
  b: '\b',
  f: '\f',
  n: '\n',
  r: '\r',
  t: '\t',
  v: '\v',
};

/** Reads the escapes of a Python string literal. An unknown one keeps its backslash. */
export function decodeEscapes(text: string): string {
  return text.replace(/\\([0-7]{1,3}|x[\da-fA-F]{2}|u[\da-fA-F]{4}|U[\da-fA-F]{8}|.)/gs, (whole, body: string) => {
    if (/^[0-7]/.test(body)) return String.fromCodePoint(Number.parseInt(body, 8));
    if (body === 'N') throw new ValueError('\\N{name} escapes are not supported; write the character or its \\u code');
    if (!/^[xuU]/.test(body)) return entryOf(SIMPLE_ESCAPES, body) ?? whole;
    const code = Number.parseInt(body.slice(1), 16);
    if (!(code <= 0x10ffff))
      throw new ValueError(`truncated or illegal \\${body[0]} escape; write \\\\ for a backslash`);
    return String.fromCodePoint(code);
  });
}

const UNICODE_ESCAPE = /^unicode[-_ ]?escape$/i;

/** Templates have every text encoding, and Python's `unicode_escape` as well. */
export function encode(text: string, encoding: string, errors: string): Uint8Array {
  if (!UNICODE_ESCAPE.test(encoding)) return encodeText(text, encoding, errors);
  const escaped = (char: string): string =>
    '\\\n\r\t'.includes(char) ? JSON.stringify(char).slice(1, -1) : codePointEscape(char.codePointAt(0) ?? 0);
  return Buffer.from(text.replace(/[^ -[\]-~]/gu, escaped));
}

export function decode(bytes: Uint8Array, encoding: string, errors: string): string {
  const buffer = asBuffer(bytes);
  if (UNICODE_ESCAPE.test(encoding)) return decodeEscapes(buffer.toString('latin1'));
  return decodeText(buffer, encoding, errors);
}
