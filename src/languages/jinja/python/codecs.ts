import { isUtf8 } from 'node:buffer';
import { ValueError } from '../../../core/errors.js';
import { asBuffer } from '../../../core/text.js';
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

type Codec = 'utf-8' | 'ascii' | 'latin-1' | 'utf-16' | 'utf-16-le' | 'utf-16-be' | 'unicode-escape';

const CODECS: Readonly<Record<string, Codec>> = {
  utf8: 'utf-8',
  ascii: 'ascii',
  usascii: 'ascii',
  latin1: 'latin-1',
  iso88591: 'latin-1',
  utf16: 'utf-16',
  utf16le: 'utf-16-le',
  utf16be: 'utf-16-be',
  unicodeescape: 'unicode-escape',
};

function codecNamed(name: string): Codec {
  const codec = entryOf(CODECS, name.toLowerCase().replace(/[-_ ]/g, ''));
  if (codec) return codec;
  throw new ValueError(`unknown encoding: ${name}. Templates have ${[...new Set(Object.values(CODECS))].join(', ')}.`);
}

export function encode(text: string, encoding = 'utf-8', errors = 'strict'): Uint8Array {
  const codec = codecNamed(encoding);
  if (codec === 'utf-8') return Buffer.from(text);
  if (codec === 'utf-16') return Buffer.from(`\ufeff${text}`, 'utf16le');
  if (codec === 'utf-16-le') return Buffer.from(text, 'utf16le');
  if (codec === 'utf-16-be') return Buffer.from(text, 'utf16le').swap16();
  if (codec === 'unicode-escape') {
    const escaped = (char: string): string =>
      '\\\n\r\t'.includes(char) ? JSON.stringify(char).slice(1, -1) : codePointEscape(char.codePointAt(0) ?? 0);
    return Buffer.from(text.replace(/[^ -[\]-~]/gu, escaped));
  }
  const fitting = text.replace(codec === 'ascii' ? /\P{ASCII}/gu : /[\u0100-\u{10ffff}]/gu, (char) => {
    const code = char.codePointAt(0) ?? 0;
    const substitutes = {
      ignore: '',
      replace: '?',
      backslashreplace: codePointEscape(code),
      xmlcharrefreplace: `&#${code};`,
    };
    const substitute = entryOf(substitutes, errors);
    if (substitute !== undefined) return substitute;
    throw new ValueError(`'${codec}' codec can't encode character '${codePointEscape(code)}'`);
  });
  return Buffer.from(fitting, 'latin1');
}

export function decode(bytes: Uint8Array, encoding = 'utf-8', errors = 'strict'): string {
  const codec = codecNamed(encoding);
  const buffer = asBuffer(bytes);
  if (codec === 'latin-1') return buffer.toString('latin1');
  if (codec === 'unicode-escape') return decodeEscapes(buffer.toString('latin1'));
  if (codec === 'utf-8' && isUtf8(buffer)) return buffer.toString();
  const text = decodeLeniently(buffer, codec);
  if (errors === 'replace' || !text.includes('\ufffd')) return text;
  if (errors === 'ignore') return text.replaceAll('\ufffd', '');
  throw new ValueError(`'${codec}' codec can't decode these bytes`);
}

function decodeLeniently(buffer: Buffer, codec: Codec): string {
  if (codec === 'utf-8') return buffer.toString();
  if (codec === 'ascii') return buffer.toString('latin1').replace(/\P{ASCII}/gu, '\ufffd');
  const bigEndian = codec === 'utf-16-be' || (codec === 'utf-16' && buffer[0] === 0xfe && buffer[1] === 0xff);
  return new TextDecoder(bigEndian ? 'utf-16be' : 'utf-16le', { ignoreBOM: codec !== 'utf-16' }).decode(buffer);
}
