import { isUtf8 } from 'node:buffer';
import { CommandError } from '../core/errors.js';
import { codePointEscape } from './repr.js';

/** What to do with a character that the encoding lacks, by Python's names. */
export const ENCODING_ERRORS = ['strict', 'ignore', 'replace', 'xmlcharrefreplace', 'backslashreplace'] as const;
export type EncodingErrors = (typeof ENCODING_ERRORS)[number];

export interface Encoding {
  /** Written at the start of a new file. */
  readonly mark: Buffer;
  decode(bytes: Buffer): string;
  encode(text: string, errors?: EncodingErrors): Buffer;
}

const NO_MARK = Buffer.alloc(0);

/** As in Python's `surrogateescape`, a byte that cannot be decoded becomes the lone surrogate this far above it. */
const STRAY_BYTE_BASE = 0xdc00;

export const utf8: Encoding = {
  mark: NO_MARK,
  decode(bytes): string {
    if (isUtf8(bytes)) return bytes.toString('utf8');
    const sequences = /[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}|[\x80-\xff]/g;
    return bytes.toString('latin1').replace(sequences, (sequence) => {
      const raw = Buffer.from(sequence, 'latin1');
      return isUtf8(raw)
        ? raw.toString('utf8')
        : String.fromCharCode(...[...raw].map((byte) => STRAY_BYTE_BASE + byte));
    });
  },
  encode(text): Buffer {
    const parts = text.split(/([\udc80-\udcff])/u);
    return Buffer.concat(
      parts.map((part, at) => (at % 2 ? Buffer.of(part.charCodeAt(0) - STRAY_BYTE_BASE) : Buffer.from(part))),
    );
  },
};

const utf16le: Encoding = {
  mark: NO_MARK,
  decode: (bytes) => wholeUnits(bytes).toString('utf16le'),
  encode: (text) => Buffer.from(text, 'utf16le'),
};

const utf16be: Encoding = {
  mark: NO_MARK,
  decode: (bytes) => Buffer.from(wholeUnits(bytes)).swap16().toString('utf16le'),
  encode: (text) => Buffer.from(text, 'utf16le').swap16(),
};

const MARKED_UTF8: Encoding = { ...utf8, mark: Buffer.of(0xef, 0xbb, 0xbf) };
const MARKED_UTF16LE: Encoding = { ...utf16le, mark: Buffer.of(0xff, 0xfe) };
const MARKED_UTF16BE: Encoding = { ...utf16be, mark: Buffer.of(0xfe, 0xff) };

function wholeUnits(bytes: Buffer): Buffer {
  if (bytes.length % 2 !== 0) throw new CommandError('The file is not UTF-16 text: it has an odd number of bytes');
  return bytes;
}

/** The encoding of an existing file: what its byte order mark says, or else the named one, or else UTF-8. */
export function encodingOf(bytes: Buffer, name: string | null): Encoding {
  const marked = [MARKED_UTF8, MARKED_UTF16LE, MARKED_UTF16BE].find(({ mark }) =>
    mark.equals(bytes.subarray(0, mark.length)),
  );
  return marked ?? (name === null ? utf8 : { ...findEncoding(name), mark: NO_MARK });
}

/** Shows the bytes that could not be decoded as Latin-1. */
export function printable(text: string): string {
  return text.replace(/[\udc80-\udcff]/gu, (stray) => String.fromCharCode(stray.charCodeAt(0) - STRAY_BYTE_BASE));
}

/** The bytes of a new file, in UTF-8 unless another encoding is named. */
export function encodeText(text: string, name: string | null, errors: EncodingErrors): Buffer {
  if (name === null) return Buffer.from(text);
  const encoding = findEncoding(name);
  return Buffer.concat([encoding.mark, encoding.encode(text, errors)]);
}

function findEncoding(name: string): Encoding {
  switch (name.toLowerCase().replace(/[-_ ]/g, '')) {
    case 'utf8':
      return utf8;
    case 'utf8sig':
      return MARKED_UTF8;
    case 'utf16':
      return MARKED_UTF16LE;
    case 'utf16le':
      return utf16le;
    case 'utf16be':
      return utf16be;
    case 'ascii':
    case 'usascii':
      return singleByte(name, everyByte().toString('latin1', 0, 128));
    case 'latin1':
    case 'iso88591':
      return singleByte(name, everyByte().toString('latin1'));
    default:
      return singleByte(name, codePage(name));
  }
}

function everyByte(): Buffer {
  return Buffer.from(Array.from({ length: 256 }, (_, byte) => byte));
}

function codePage(name: string): string {
  const label = name.toLowerCase().replaceAll('_', '-');
  if (/^(cp125\d|windows-125\d|cp866|iso-?8859-\d+|koi8-[ru]|latin[2-6])$/.test(label)) {
    // Without `stream`, some releases of Node read windows-1252 as Latin-1.
    return new TextDecoder(label).decode(everyByte(), { stream: true });
  }
  throw new CommandError(`The encoding '${name}' is not supported. Use UTF-8, UTF-16 or a single-byte encoding.`);
}

/** `alphabet` holds the character for each byte. */
function singleByte(name: string, alphabet: string): Encoding {
  const characters = Array.from({ length: 256 }, (_, byte) => {
    const character = alphabet[byte] ?? '\ufffd';
    return character === '\ufffd' ? String.fromCharCode(STRAY_BYTE_BASE + byte) : character;
  });
  const byteFor = new Map(characters.map((character, byte) => [character, byte]));
  return {
    mark: NO_MARK,
    decode: (bytes) => Array.from(bytes, (byte) => characters[byte]).join(''),
    encode: (text, errors = 'strict') =>
      Buffer.from([...text].flatMap((char) => byteFor.get(char) ?? [...Buffer.from(standIn(char, name, errors))])),
  };
}

function standIn(character: string, encoding: string, errors: EncodingErrors): string {
  const code = character.codePointAt(0) ?? 0;
  if (errors === 'strict') {
    throw new CommandError(`'${encoding}' codec can't encode character '${codePointEscape(code)}'`);
  }
  return { ignore: '', replace: '?', xmlcharrefreplace: `&#${code};`, backslashreplace: codePointEscape(code) }[errors];
}
