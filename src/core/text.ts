import { isUtf8 } from 'node:buffer';
import { SaltError } from './errors.js';

/** Gives a Buffer over the same memory, without a copy. */
export function asBuffer(bytes: Uint8Array): Buffer {
  return Buffer.isBuffer(bytes) ? bytes : Buffer.from(bytes.buffer, bytes.byteOffset, bytes.byteLength);
}

/** Salt's rule for data of unknown kind: valid UTF-8 is text, and anything else stays bytes. */
export function textOrBytes(bytes: Uint8Array): string | Uint8Array {
  return isUtf8(bytes) ? asBuffer(bytes).toString('utf8') : bytes;
}

/** Reads a config, state or template file as editors save it: UTF-8 or, with a byte order mark, UTF-16. */
export function decodeSource(bytes: Uint8Array, file: string): string {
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

/** Shows control characters other than tabs and line ends as escapes, so that others' text cannot drive a terminal. */
export function escapeControls(text: string): string {
  return text.replace(
    /\r(?!\n)|[^\P{Cc}\t\n\r]/gu,
    (control) => `\\x${control.charCodeAt(0).toString(16).padStart(2, '0')}`,
  );
}
