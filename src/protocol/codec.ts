/** MessagePack for users' data. @msgpack/msgpack would lose `1.0`, the order of keys and their types. */

import { isUtf8 } from 'node:buffer';
import { SaltError } from '../core/errors.js';
import { asBuffer, textOrBytes } from '../core/text.js';
import { DateTime } from '../value/datetime.js';
import { Dict, Float, integer, Opaque, Tuple, type Value } from '../value/value.js';

/** The bytes are not a well-formed message, or the message is past a limit. */
export class CodecError extends SaltError {
  override name = 'CodecError';
}

export const MAX_DEPTH = 256;
export const MAX_ITEMS = 4_000_000;
const EXT_DATETIME = 78;
const EXT_CONSTANT = 79;
/** Up to this length, a loop over ASCII is quicker than a call into the runtime. */
const SHORT_TEXT = 31;
/** Each copy of bytes this long is garbage that brings the next full collection nearer, so they are copied only once. */
const LONG_BYTES = 64 * 1024;

/** Bytes that are joined only when the message around them is written. */
export class BytesInParts extends Opaque {
  readonly typeName = 'bytes';
  readonly length: number;

  constructor(readonly parts: readonly Uint8Array[]) {
    super();
    this.length = parts.reduce((sum, part) => sum + part.length, 0);
  }

  /** Short ones are simply joined. */
  static of(parts: readonly Uint8Array[]): Buffer | BytesInParts {
    return parts.some((part) => part.length >= LONG_BYTES) ? new BytesInParts(parts) : Buffer.concat(parts);
  }

  repr(): string {
    return `<${this.length} bytes>`;
  }

  override plain(): Buffer {
    return Buffer.concat(this.parts);
  }
}

export interface UnpackOptions {
  /** How deeply lists and maps may nest. */
  readonly maxDepth?: number;
  /** How many list items, keys and values there may be in all. This is what bounds the memory used. */
  readonly maxItems?: number;
  /** Whether `bin` values stay bytes. Otherwise Salt's rule holds for them as for `str`: valid UTF-8 is text. */
  readonly keepBinary?: boolean;
  /** Only these of the outermost map's text keys are kept. Stepping over the rest is several times quicker. */
  readonly onlyKeys?: ReadonlySet<string> | undefined;
}

/** Writes MessagePack as Salt reads it. Tuples become lists, and integers beyond 64 bits become decimal text. */
export function pack(value: Value): Buffer {
  const parts = packInParts(value);
  return parts.length === 1 ? (parts[0] as Buffer) : Buffer.concat(parts);
}

/** This is `pack` without the joining. Long bytes in the result share memory with the value. */
export function packInParts(value: Value): Buffer[] {
  const writer = new ValueWriter();
  writer.value(value, 0);
  return writer.finish();
}

/** Reads exactly one value. Bytes in the result share memory with the input. */
export function unpack(bytes: Uint8Array, options: UnpackOptions = {}): Value {
  const reader = new ValueReader(asBuffer(bytes), options);
  const value = reader.value(0);
  reader.expectEnd();
  return value;
}

/** Returns the exact bytes of a field that is binary by meaning, even if they happened to read as text. */
export function bytesOf(field: Value | undefined): Buffer | undefined {
  if (typeof field === 'string') return Buffer.from(field);
  return field instanceof Uint8Array ? asBuffer(field) : undefined;
}

/** `offset` is how many bytes of the message had been read or written. */
export function faultAt(offset: number, problem: string, options?: ErrorOptions): CodecError {
  return new CodecError(`The message ${problem}, at byte ${offset}.`, options);
}

export function tooDeep(offset: number, limit: number): CodecError {
  return faultAt(offset, `nests more than ${limit} levels deep`);
}

export function tooManyItems(offset: number, limit: number): CodecError {
  return faultAt(offset, `holds more than ${limit} items`);
}

class ValueWriter {
  #buffer = Buffer.allocUnsafe(1024);
  #at = 0;
  /** What comes before the buffer, and its length. */
  readonly #parts: Buffer[] = [];
  #before = 0;

  finish(): Buffer[] {
    this.#parts.push(this.#buffer.subarray(0, this.#at));
    return this.#parts;
  }

  value(value: Value, depth: number): void {
    if (typeof value === 'string') this.#text(value);
    else if (typeof value === 'number') this.#integer(value);
    else if (typeof value === 'boolean') this.#head(value ? 0xc3 : 0xc2);
    else if (typeof value === 'bigint') this.#wideInteger(value);
    else if (value === null) this.#head(0xc0);
    else if (value instanceof Dict) this.#map(value, depth);
    else if (Array.isArray(value)) this.#list(value, depth);
    else if (value instanceof Tuple) this.#list(value.items, depth);
    else if (value instanceof Float) this.#float(value.n);
    else if (value instanceof Uint8Array) this.#binary(value);
    else if (value instanceof DateTime) this.#dateTime(value);
    else if (value instanceof BytesInParts) this.#binaryInParts(value);
    else this.value(value.plain(), depth);
  }

  #reserve(size: number): void {
    if (this.#at + size <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafe(Math.max(this.#buffer.length * 2, this.#at + size + 1024));
    this.#buffer.copy(larger, 0, 0, this.#at);
    this.#buffer = larger;
  }

  /** Writes a tag and a number of `width` bytes, and leaves room for a body of up to eight. */
  #head(tag: number, n = 0, width = 0): void {
    this.#reserve(16);
    this.#buffer[this.#at++] = tag;
    for (let shift = (width - 1) * 8; shift >= 0; shift -= 8) this.#buffer[this.#at++] = n >> shift;
  }

  /** The tags of the 8, 16 and 32-bit forms of a type are consecutive. */
  #sized(tag8: number, n: number): void {
    if (n < 0x100) this.#head(tag8, n, 1);
    else if (n < 0x10000) this.#head(tag8 + 1, n, 2);
    else this.#head(tag8 + 2, n, 4);
  }

  #integer(n: number): void {
    if (!Number.isSafeInteger(n)) this.#float(n);
    else if (n >= -32 && n < 0x80) this.#head(n);
    else if (n >= 2 ** 32 || n < -(2 ** 31)) this.#wideInteger(BigInt(n));
    else if (n > 0) this.#sized(0xcc, n);
    else if (n >= -0x80) this.#head(0xd0, n, 1);
    else if (n >= -0x8000) this.#head(0xd1, n, 2);
    else this.#head(0xd2, n, 4);
  }

  #wideInteger(n: bigint): void {
    if (n >= 2n ** 64n || n < -(2n ** 63n)) {
      this.#text(String(n));
      return;
    }
    this.#head(n < 0n ? 0xd3 : 0xcf);
    this.#at = this.#buffer.writeBigUInt64BE(BigInt.asUintN(64, n), this.#at);
  }

  #float(n: number): void {
    this.#head(0xcb);
    this.#at = this.#buffer.writeDoubleBE(n, this.#at);
  }

  #text(text: string): void {
    if (text.length <= SHORT_TEXT && this.#shortAscii(text)) return;
    const size = Buffer.byteLength(text);
    if (size < 32) this.#head(0xa0 + size);
    else this.#sized(0xd9, size);
    this.#reserve(size);
    this.#at += this.#buffer.write(text, this.#at, size);
  }

  #shortAscii(text: string): boolean {
    this.#reserve(SHORT_TEXT + 1);
    const buffer = this.#buffer;
    let at = this.#at;
    buffer[at++] = 0xa0 + text.length;
    for (let i = 0; i < text.length; i++) {
      const code = text.charCodeAt(i);
      if (code > 0x7f) return false;
      buffer[at++] = code;
    }
    this.#at = at;
    return true;
  }

  #binary(bytes: Uint8Array): void {
    this.#sized(0xc4, bytes.length);
    this.#raw(bytes);
  }

  #binaryInParts({ parts, length }: BytesInParts): void {
    this.#sized(0xc4, length);
    for (const part of parts) this.#raw(part);
  }

  #raw(bytes: Uint8Array): void {
    if (bytes.length >= LONG_BYTES) {
      this.#parts.push(this.#buffer.subarray(0, this.#at), asBuffer(bytes));
      this.#before += this.#at + bytes.length;
      [this.#buffer, this.#at] = [this.#buffer.subarray(this.#at), 0];
      return;
    }
    this.#reserve(bytes.length);
    this.#buffer.set(bytes, this.#at);
    this.#at += bytes.length;
  }

  #dateTime(moment: DateTime): void {
    const text = moment.isoformat().replaceAll('-', '') + (moment.fields.microsecond ? '' : '.000000');
    this.#sized(0xc7, text.length);
    this.#head(EXT_DATETIME);
    this.#raw(Buffer.from(text));
  }

  #container(fixedTag: number, tag16: number, size: number, depth: number): void {
    if (depth >= MAX_DEPTH) throw tooDeep(this.#before + this.#at, MAX_DEPTH);
    if (size < 16) this.#head(fixedTag + size);
    else if (size < 0x10000) this.#head(tag16, size, 2);
    else this.#head(tag16 + 1, size, 4);
  }

  #list(items: readonly Value[], depth: number): void {
    this.#container(0x90, 0xdc, items.length, depth);
    for (const item of items) this.value(item, depth + 1);
  }

  #map(entries: Dict, depth: number): void {
    this.#container(0x80, 0xde, entries.size, depth);
    for (const [key, item] of entries) {
      this.value(key, depth + 1);
      this.value(item, depth + 1);
    }
  }
}

class ValueReader {
  readonly #bytes: Buffer;
  readonly #maxDepth: number;
  readonly #maxItems: number;
  readonly #keepBinary: boolean;
  readonly #onlyKeys: ReadonlySet<string> | undefined;
  #at = 0;
  #items = 0;

  constructor(
    bytes: Buffer,
    { maxDepth = MAX_DEPTH, maxItems = MAX_ITEMS, keepBinary = false, onlyKeys }: UnpackOptions,
  ) {
    this.#bytes = bytes;
    this.#maxDepth = maxDepth;
    this.#maxItems = maxItems;
    this.#keepBinary = keepBinary;
    this.#onlyKeys = onlyKeys;
  }

  expectEnd(): void {
    if (this.#at < this.#bytes.length) throw faultAt(this.#at, 'has stray bytes after its end');
  }

  value(depth: number): Value {
    const tag = this.#bytes[this.#advance(1)] as number;
    if (tag < 0x80) return tag;
    if (tag < 0x90) return this.#map(tag - 0x80, depth);
    if (tag < 0xa0) return this.#list(tag - 0x90, depth);
    if (tag < 0xc0) return this.#text(tag - 0xa0);
    if (tag === 0xc0) return null;
    if (tag === 0xc1) throw faultAt(this.#at - 1, 'is not MessagePack');
    if (tag < 0xc4) return tag === 0xc3;
    if (tag < 0xc7) return this.#binary(this.#unsigned(1 << (tag - 0xc4)));
    if (tag < 0xca) return this.#extension(this.#unsigned(1 << (tag - 0xc7)), depth);
    if (tag === 0xca) return new Float(this.#bytes.readFloatBE(this.#advance(4)));
    if (tag === 0xcb) return new Float(this.#bytes.readDoubleBE(this.#advance(8)));
    if (tag < 0xcf) return this.#unsigned(1 << (tag - 0xcc));
    if (tag === 0xcf) return integer(this.#bytes.readBigUInt64BE(this.#advance(8)));
    if (tag < 0xd3) return this.#signed(1 << (tag - 0xd0));
    if (tag === 0xd3) return integer(this.#bytes.readBigInt64BE(this.#advance(8)));
    if (tag < 0xd9) return this.#extension(1 << (tag - 0xd4), depth);
    if (tag < 0xdc) return this.#text(this.#unsigned(1 << (tag - 0xd9)));
    if (tag < 0xde) return this.#list(this.#unsigned(2 << (tag - 0xdc)), depth);
    if (tag < 0xe0) return this.#map(this.#unsigned(2 << (tag - 0xde)), depth);
    return tag - 0x100;
  }

  #expectBytes(size: number): void {
    if (size > this.#bytes.length - this.#at) throw faultAt(this.#bytes.length, 'is cut short');
  }

  /** Steps over `size` bytes and returns where they start. */
  #advance(size: number): number {
    this.#expectBytes(size);
    this.#at += size;
    return this.#at - size;
  }

  #unsigned(width: number): number {
    return this.#bytes.readUIntBE(this.#advance(width), width);
  }

  #signed(width: number): number {
    return this.#bytes.readIntBE(this.#advance(width), width);
  }

  #slice(size: number): Buffer {
    return this.#bytes.subarray(this.#advance(size), this.#at);
  }

  #text(size: number): string | Uint8Array {
    const bytes = this.#bytes;
    const start = this.#advance(size);
    if (size <= SHORT_TEXT) {
      let seen = 0;
      for (let at = start; at < this.#at; at++) seen |= bytes[at] as number;
      if (seen < 0x80) return bytes.toString('latin1', start, this.#at);
    }
    return textOrBytes(bytes.subarray(start, this.#at));
  }

  #binary(size: number): string | Uint8Array {
    return this.#keepBinary ? this.#slice(size) : this.#text(size);
  }

  #admit(items: number, depth: number): void {
    if (depth >= this.#maxDepth) throw tooDeep(this.#at, this.#maxDepth);
    this.#expectBytes(items);
    this.#items += items;
    if (this.#items > this.#maxItems) throw tooManyItems(this.#at, this.#maxItems);
  }

  #list(size: number, depth: number): Value[] {
    this.#admit(size, depth);
    const items: Value[] = [];
    for (let i = 0; i < size; i++) items.push(this.value(depth + 1));
    return items;
  }

  #map(size: number, depth: number): Dict {
    this.#admit(size * 2, depth);
    const entries = new Dict();
    for (let i = 0; i < size; i++) {
      const start = this.#at;
      const key = this.value(depth + 1);
      if (depth === 0 && typeof key === 'string' && this.#onlyKeys?.has(key) === false) this.#skip(depth + 1);
      else entries.set(typeof key === 'string' ? key : hashable(key, start), this.value(depth + 1));
    }
    return entries;
  }

  /** Short text, lists and maps are nearly all that there is to step over, so anything else is simply read. */
  #skip(depth: number): void {
    const tag = this.#bytes[this.#at] ?? 0;
    if (tag < 0x80 || tag >= 0xc0) return void this.value(depth);
    this.#at++;
    if (tag >= 0xa0) return void this.#advance(tag - 0xa0);
    const items = tag < 0x90 ? (tag - 0x80) * 2 : tag - 0x90;
    this.#admit(items, depth);
    for (let i = 0; i < items; i++) this.#skip(depth + 1);
  }

  #extension(size: number, depth: number): Value {
    const type = this.#signed(1);
    const start = this.#at;
    if (type === EXT_DATETIME) return parseDateTime(this.#slice(size), start);
    if (type !== EXT_CONSTANT) throw faultAt(start - 1, `uses the unknown extension type ${type}`);
    // A named constant is a packed `[name, value]`; Salt has one, "not set", which reads as its value.
    this.#admit(1, depth);
    const constant = this.value(depth + 1);
    if (this.#at !== start + size || !Array.isArray(constant)) throw faultAt(start, 'has a malformed constant');
    return constant[1] ?? null;
  }
}

/** A tuple that was a key is sent as a list. */
function hashable(key: Value, offset: number): Value {
  if (key instanceof Dict) throw faultAt(offset, 'uses a map as a key');
  return Array.isArray(key) ? new Tuple(key.map((item) => hashable(item, offset))) : key;
}

function parseDateTime(bytes: Buffer, offset: number): DateTime {
  const text = bytes.length < 32 && isUtf8(bytes) ? bytes.toString() : '';
  const parts = /^(\d{1,4})(\d\d)(\d\d)T(\d\d):(\d\d):(\d\d)\.(\d{6})$/.exec(text) ?? [];
  const [year = 0, month = 0, day = 0, hour = 0, minute = 0, second = 0, microsecond = 0] = parts.slice(1).map(Number);
  const dayInMonth = new Date(new Date(0).setUTCFullYear(year, month - 1, day)).getUTCDate();
  if (year < 1 || month < 1 || month > 12 || dayInMonth !== day || hour > 23 || minute > 59 || second > 59) {
    throw faultAt(offset, 'has a malformed date');
  }
  return new DateTime({ year, month, day, hour, minute, second, microsecond });
}
