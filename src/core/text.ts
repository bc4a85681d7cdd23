import { isUtf8 } from 'node:buffer';
import { RefusedError, SaltError } from './errors.js';

/** V8's longest string is just under 512 MiB. */
const LARGEST_TEXT_MIB = 500;

export function checkTextSize(bytes: number, subject: string): void {
  if (bytes <= LARGEST_TEXT_MIB * 2 ** 20) return;
  throw new RefusedError(`${subject} is too large to read at once: the limit is ${LARGEST_TEXT_MIB} MiB`);
}

/** Gives a Buffer over the same memory, without a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Salt's rule for data of unknown kind: valid UTF-8 is text, and anything else stays bytes. */
export function textOrBytes(bytes: Uint8Array): string | Uint8Array {
  // `isUtf8` reads to the end even after a fault, so the start of a long input is searched for a byte that text never has.
  const isBinary = bytes.length > 4096 && bytes.subarray(0, 256).some((byte) => byte >= 0xf5);
  if (isBinary || !isUtf8(bytes)) return bytes;
  checkTextSize(bytes.length, 'The text');
  return asBuffer(bytes).toString('utf8');
}

/** Reads a config, state or template file as editors save it: UTF-8 or, with a byte order mark, UTF-16. */
export function decodeSource(bytes: Uint8Array, file: string): string {
  checkTextSize(bytes.length, file);
  const buffer = asBuffer(bytes);
  const mark = buffer.length >= 2 && buffer.length % 2 === 0 ? buffer.readUInt16BE(0) : 0;
  if (mark === 0xfffe) return buffer.toString('utf16le', 2);
  if (mark === 0xfeff) return Buffer.from(buffer).swap16().toString('utf16le', 2);
  if (!isUtf8(buffer)) {
    const lines = buffer.toString('latin1').split('\n');
    const line = lines.findIndex((text) => !isUtf8(Buffer.from(text, 'latin1'))) + 1;
    throw new SaltError(`${file} is not UTF-8 text (see line ${line}). Save it with the UTF-8 encoding.`);
  }
  const text = buffer.toString('utf8');
  return text.startsWith('\ufeff') ? text.slice(1) : text;
}

/** Whether a source starts with UTF-8's byte order mark, which `decodeSource` drops. */
export function startsWithMark(source: string | Uint8Array): boolean {
  return (typeof source === 'string' ? source : asBuffer(source).toString('utf8', 0, 3)).startsWith('\ufeff');
}

/** Shows control characters other than tabs and line ends as escapes, so that others' text cannot drive a terminal. */
export function escapeControls(text: string): string {
  return text.replace(
    /\r(?!\n)|[^\P{Cc}\t\n\r]/gu,
    (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}
