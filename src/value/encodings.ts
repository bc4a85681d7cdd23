import { isUtf8 } from 'node:buffer';
import { StringDecoder } from 'node:string_decoder';
import type { Iconv } from 'iconv-lite';
import { ValueError } from '../core/errors.js';
import { codePointEscape } from './repr.js';

/** What to do with a character that the encoding lacks, by Python's names. */
export const ENCODING_ERRORS = ['strict', 'ignore', 'replace', 'xmlcharrefreplace', 'backslashreplace'] as const;

/** Converts between a file's bytes and text that can be edited and written back. */
export interface FileEncoding {
  /** The byte order mark that the file starts with. `decode` and `encode` deal with what follows it. */
  readonly mark: Buffer;
  decode(bytes: Buffer): string;
  encode(text: string): Buffer;
}

const NO_MARK = Buffer.alloc(0);

/** UTF-32 comes first, because its little-endian mark starts with that of UTF-16. */
const MARKS = Object.entries({
  utf32le: 'fffe0000',
  utf32be: '0000feff',
  utf16le: 'fffe',
  utf16be: 'feff',
  utf8: 'efbbbf',
}).map(([codec, hex]) => ({ codec, mark: Buffer.from(hex, 'hex') }));

/** iconv-lite lacks these names of Python's, or reads them as browsers do, to which Latin-1 means Windows-1252. */
const PYTHON_NAMES: readonly (readonly [names: RegExp, codec: string])[] = [
  [/^(utf8sig|utf|u8)$/, 'utf8'],
  [/^(ascii|usascii|us|646|ansix3419(68|86)|csascii|iso646us|isoir6)$/, 'cp20127'],
  [/^(latin1?|l1|iso8859|iso88591|8859|cp819|ibm819|csisolatin1|isoir100)$/, 'cp28591'],
  [/^(latin5|l5|iso88599|csisolatin5|isoir148)$/, 'cp28599'],
  [/^(iso885911|tis620(0|25291)?|thai|isoir166)$/, 'cp28601'],
  [/^koi8u$/, 'cp21866'],
];

/** As in Python's `surrogateescape`, a byte that cannot be decoded becomes the lone surrogate this far above it. */
const STRAY_BYTE_BASE = 0xdc00;

/** The library is loaded on first use, so work in UTF-8 never pays for its tables. */
function iconv(): Iconv {
  return require('iconv-lite').default;
}

function normalize(encoding: string): string {
  return encoding.toLowerCase().replace(/[^a-z\d]/g, '');
}

/** Gives iconv-lite's name for one of Python's. The library's hex, Base64 and binary are not text encodings. */
function codecOf(encoding: string): string {
  const name = normalize(encoding);
  const codec = PYTHON_NAMES.find(([names]) => names.test(name))?.[1] ?? name;
  if (codec === 'utf8' || (!/^(hex|base64|binary)$/.test(codec) && iconv().encodingExists(codec))) return codec;
  throw new ValueError(`The encoding '${encoding}' is not known`);
}

/** Refuses an unknown name before any work is done with it. */
export function checkEncoding(encoding: string): void {
  codecOf(encoding);
}

/** Whether this encoding writes a byte order mark, and drops one when it reads. */
function hasMark(encoding: string): boolean {
  return /^utf(8sig|16|32)$/.test(normalize(encoding));
}

function findMark(bytes: Buffer, family: string): (typeof MARKS)[number] | undefined {
  return MARKS.find(({ codec, mark }) => codec.startsWith(family) && mark.equals(bytes.subarray(0, mark.length)));
}

/** Python's `str.encode`. With no encoding named, it writes UTF-8. */
export function encodeText(text: string, encoding: string | null, errors = 'strict'): Buffer {
  if (encoding === null) return Buffer.from(text);
  const codec = codecOf(encoding);
  if (codec === 'utf8') return Buffer.from(hasMark(encoding) ? `\ufeff${text}` : text);
  return encodeWith(codec, text, encoding, errors);
}

function encodeWith(codec: string, text: string, encoding: string, errors: string): Buffer {
  const invalidCharHandler = (character: string): string => {
    const code = character.codePointAt(0) ?? 0;
    if (errors === 'ignore') return '';
    if (errors === 'replace') return '?';
    if (errors === 'xmlcharrefreplace') return `&#${code};`;
    if (errors === 'backslashreplace') return codePointEscape(code);
    throw new ValueError(`'${encoding}' codec can't encode character '${codePointEscape(code)}'`);
  };
  return iconv().encode(text, codec, { invalidCharHandler, encodeLegacyChars: true }) ?? NO_MARK;
}

/** Python's `bytes.decode`. Any `errors` but `replace` and `ignore` is strict. */
export function decodeText(bytes: Buffer, encoding: string, errors = 'strict'): string {
  const named = codecOf(encoding);
  const { codec, mark } = (hasMark(encoding) && findMark(bytes, named)) || { codec: named, mark: NO_MARK };
  const text = decodeWith(codec, bytes.subarray(mark.length), errors !== 'replace' && errors !== 'ignore');
  if (text === undefined) throw new ValueError(`'${encoding}' codec can't decode these bytes`);
  return errors === 'ignore' ? text.replaceAll('\ufffd', '') : text;
}

function decodeWith(codec: string, bytes: Buffer, fatal: boolean): string | undefined {
  if (codec === 'utf8') return fatal && !isUtf8(bytes) ? undefined : bytes.toString();
  try {
    return iconv().decode(bytes, codec, { fatal, stripBOM: false });
  } catch (error) {
    if (error instanceof TypeError) return undefined;
    throw error;
  }
}

/** Decodes a stream whose chunks may end in the middle of a character. Bytes that are not valid become U+FFFD. */
export function chunkDecoder(encoding: string): (chunk: Buffer) => string {
  const codec = codecOf(encoding);
  const decoder = codec === 'utf8' ? new StringDecoder() : iconv().getDecoder(codec);
  return (chunk) => decoder.write(chunk);
}

function strayByte(byte: number): string {
  return String.fromCharCode(STRAY_BYTE_BASE + byte);
}

function encodeAroundStrayBytes(text: string, encode: (part: string) => Buffer): Buffer {
  const parts = text.split(/([\udc80-\udcff])/u);
  return Buffer.concat(
    parts.map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - STRAY_BYTE_BASE) : encode(part))),
  );
}

/** Shows the bytes that could not be decoded as Latin-1. */
export function printable(text: string): string {
  return text.replace(/[\udc80-\udcff]/gu, (stray) => String.fromCharCode(stray.charCodeAt(0) - STRAY_BYTE_BASE));
}

/** UTF-8 in which any bytes survive being decoded and encoded again. */
export const utf8: FileEncoding = {
  mark: NO_MARK,
  decode(bytes): string {
    if (isUtf8(bytes)) return bytes.toString('utf8');
    const sequences = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
    return bytes.toString('latin1').replace(sequences, (sequence) => {
      const raw = Buffer.from(sequence, 'latin1');
      return isUtf8(raw) ? raw.toString('utf8') : Array.from(raw, strayByte).join('');
    });
  },
  encode: (text) => encodeAroundStrayBytes(text, Buffer.from),
};

/**
 * The encoding of a file: what its byte order mark says, or else the named one, or else UTF-8. A file with no content
 * yet gets the mark that the named encoding writes.
 */
export function encodingOf(content: Buffer, named: string | null): FileEncoding {
  const startsAnew = content.length === 0 && named !== null && hasMark(named);
  const marked = findMark(startsAnew ? encodeText(' ', named) : content, '');
  const encoding = marked?.codec ?? named ?? 'utf8';
  const mark = marked?.mark ?? NO_MARK;
  // A file that has no mark must not gain one.
  const codec = codecOf(encoding).replace(/^utf(16|32)$/, '$&le');
  if (codec === 'utf8') return { ...utf8, mark };
  const encode = (text: string): Buffer =>
    encodeAroundStrayBytes(text, (part) => encodeWith(codec, part, encoding, 'strict'));
  const decode = (bytes: Buffer): string => {
    const lenient = decodeWith(codec, bytes, false) ?? '';
    // Only with one character for each byte is it known which byte a U+FFFD stands for.
    const oneByteEach = lenient.length === bytes.length;
    const text = oneByteEach ? lenient.replace(/\ufffd/g, (_, at) => strayByte(bytes[at] ?? 0)) : lenient;
    if (encodeAroundStrayBytes(text, (part) => encodeWith(codec, part, encoding, 'ignore')).equals(bytes)) return text;
    throw new ValueError(`The file is not ${encoding} text that can be written back unchanged`);
  };
  return { mark, decode, encode };
}
