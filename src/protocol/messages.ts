/** Finds and decodes messages with @msgpack/msgpack. The users' data in a message is left to `codec.ts`. */

import { DecodeError, Decoder, type DecoderOptions } from '@msgpack/msgpack';
import { asBuffer } from '../core/text.js';
import type { Value } from '../value/value.js';
import {
  type CodecError,
  faultAt,
  MAX_DEPTH,
  MAX_ITEMS,
  tooDeep,
  tooManyItems,
  type UnpackOptions,
  unpack,
} from './codec.js';

/** Every key that is not one of the fields asked for reads as this, so no key of a peer's becomes a property. */
export const OTHER_KEY = '';
/** About what the library holds for each item of a message that it has begun. */
const BYTES_PER_ITEM = 128;
const NOTHING: Buffer = Buffer.alloc(0);

export interface MessageOptions extends Pick<UnpackOptions, 'maxDepth' | 'maxItems'> {
  /** The size of the largest message. One that announces more is refused before its body arrives. */
  readonly maxBytes?: number;
  /** The keys to decode. They are ASCII. */
  readonly fields?: readonly string[];
}

export interface Message {
  /** What the library made of it. Text is left as bytes, since Salt sends ciphertext as `str`. */
  readonly decoded: unknown;
  readonly bytes: Buffer;
}

/**
 * The library's public interface has no limit on depth, allocates a list at its announced length, does not say where
 * a message ended, and copies a long value again for each chunk. These private members of its pinned version mend that.
 */
interface DecoderInternals extends Pick<Decoder, 'decode'> {
  pos: number;
  readonly stack: { readonly length: number; top(): { size: number } };
  setBuffer(bytes: Uint8Array): void;
  doDecodeSync(): unknown;
  pushArrayState(size: number): void;
  pushMapState(size: number): void;
}

/** Decodes one message. */
class BoundedDecoder extends (Decoder as unknown as new (options: DecoderOptions) => DecoderInternals) {
  items = 0;

  constructor(private readonly options: MessageOptions) {
    const { maxBytes, fields = [] } = options;
    const decode = (bytes: Uint8Array, at: number, length: number): string =>
      fields.find((field) => field.length === length && isAt(field, bytes, at)) ?? OTHER_KEY;
    super({
      rawStrings: true,
      maxStrLength: maxBytes,
      maxBinLength: maxBytes,
      maxExtLength: maxBytes,
      keyDecoder: { canBeCached: () => true, decode },
      mapKeyConverter: (key) => (typeof key === 'string' ? key : OTHER_KEY),
    });
  }

  /** Goes on from where it stopped, in bytes that start with the message. Returns undefined if they end too soon. */
  resume(bytes: Buffer): Message | undefined {
    const { pos } = this;
    this.setBuffer(bytes);
    this.pos = pos;
    try {
      const decoded = this.doDecodeSync();
      return { decoded, bytes: this.pos === bytes.length ? bytes : bytes.subarray(0, this.pos) };
    } catch (error) {
      if (error instanceof RangeError) return undefined;
      if (!(error instanceof DecodeError)) throw error;
      if (error.message.startsWith('Max length')) throw tooLarge(this.pos, this.options);
      throw faultAt(this.pos, 'is not MessagePack', { cause: error });
    }
  }

  override pushArrayState(size: number): void {
    this.#admit(size);
    // The list then grows with what arrives.
    super.pushArrayState(0);
    this.stack.top().size = size;
  }

  override pushMapState(size: number): void {
    this.#admit(size * 2);
    super.pushMapState(size);
  }

  #admit(items: number): void {
    const { maxDepth = MAX_DEPTH, maxItems = MAX_ITEMS, maxBytes = Number.POSITIVE_INFINITY } = this.options;
    this.items += items;
    if (this.stack.length >= maxDepth) throw tooDeep(this.pos, maxDepth);
    if (this.pos + items > maxBytes) throw tooLarge(this.pos, this.options);
    if (this.items > maxItems) throw tooManyItems(this.pos, maxItems);
  }
}

function isAt(field: string, bytes: Uint8Array, at: number): boolean {
  for (let i = 0; i < field.length; i++) if (bytes[at + i] !== field.charCodeAt(i)) return false;
  return true;
}

function tooLarge(offset: number, { maxBytes }: MessageOptions): CodecError {
  return faultAt(offset, `is larger than the limit of ${maxBytes} bytes`);
}

/** Decodes bytes that are exactly one message. */
export function decodeMessage(bytes: Uint8Array, options: MessageOptions): Message {
  const message = new BoundedDecoder(options).resume(asBuffer(bytes));
  if (message?.bytes.length === bytes.length) return message;
  throw faultAt((message?.bytes ?? bytes).length, message ? 'has stray bytes after its end' : 'is cut short');
}

/** Reads back-to-back messages that have no length prefix. The work is linear however the stream is split. */
export class MessageStream {
  /** It is set while a message is unfinished, whose bytes so far are the first `#heldSize` of `#held`. */
  #decoder: BoundedDecoder | undefined;
  #held = NOTHING;
  #heldSize = 0;

  constructor(private readonly options: MessageOptions = {}) {}

  /** About how many bytes of memory the unfinished message takes. */
  get buffered(): number {
    return this.#heldSize + (this.#decoder?.items ?? 0) * BYTES_PER_ITEM;
  }

  /** Returns the messages that this chunk completes. After a CodecError the stream cannot be read further. */
  push(chunk: Buffer): Message[] {
    const { maxBytes = Number.POSITIVE_INFINITY } = this.options;
    const messages: Message[] = [];
    let rest = this.#decoder ? this.#hold(chunk, maxBytes) : chunk;
    while (rest.length > 0) {
      this.#decoder ??= new BoundedDecoder(this.options);
      const message = this.#decoder.resume(rest);
      if ((message?.bytes ?? rest).length > maxBytes) throw tooLarge(maxBytes, this.options);
      if (!message) {
        if (this.#heldSize === 0) this.#hold(rest, maxBytes);
        break;
      }
      messages.push(message);
      rest = message.bytes === rest ? NOTHING : rest.subarray(message.bytes.length);
      [this.#decoder, this.#held, this.#heldSize] = [undefined, NOTHING, 0];
    }
    return messages;
  }

  /** This is `push` for a stream whose messages are users' data throughout. */
  pushValues(chunk: Buffer): Value[] {
    return this.push(chunk).map(({ bytes }) => unpack(bytes, this.options));
  }

  /** Returns all that is held. The room grows with what has arrived, never with what a header announces. */
  #hold(part: Buffer, maxBytes: number): Buffer {
    const size = this.#heldSize + part.length;
    if (size > this.#held.length) {
      const larger = Buffer.allocUnsafe(Math.max(size, Math.min(size * 2, maxBytes)));
      this.#held.copy(larger, 0, 0, this.#heldSize);
      this.#held = larger;
    }
    this.#heldSize += part.copy(this.#held, this.#heldSize);
    return this.#held.subarray(0, size);
  }
}

/** Whether the library decoded this from a map. */
export function isMap(decoded: unknown): decoded is Readonly<Record<string, unknown>> {
  return typeof decoded === 'object' && decoded?.constructor === Object;
}
