import { asBuffer } from '../core/text.js';
import type { Value } from '../value/value.js';
import { CodecError, MAX_DEPTH, tooDeep, type UnpackOptions, unpack } from './codec.js';

interface StreamOptions extends UnpackOptions {
  /** The size of the largest message. One that announces more is refused before its body arrives. */
  readonly maxBytes: number;
}

export interface Decoded {
  readonly value: Value;
  /** Its packed size in bytes. */
  readonly size: number;
}

type Counted = 'bytes' | 'extension' | 'items' | 'entries';

const NOTHING = Buffer.alloc(0);

/**
 * Reads back-to-back packed values with no length prefix. Each byte is scanned once to find where a message ends,
 * and the message is unpacked only then, so the work is linear however the stream is split.
 */
export class StreamDecoder {
  readonly #options: StreamOptions;
  #held = NOTHING;
  #heldSize = 0;
  /** For the message, and each list or map that is open in it: how many values are still to start. */
  readonly #open: number[] = [];
  #bodyLeft = 0;
  #lengthBytesLeft = 0;
  #length = 0;
  #counted: Counted = 'bytes';

  constructor(options: StreamOptions) {
    this.#options = options;
  }

  /** The bytes held of a message that is not yet whole. */
  get buffered(): number {
    return this.#heldSize;
  }

  /** The messages that this chunk completes. After a CodecError the stream cannot be read further. */
  push(bytes: Uint8Array): Decoded[] {
    const chunk = asBuffer(bytes);
    const messages: Decoded[] = [];
    let start = 0;
    let at = 0;
    while (at < chunk.length) {
      if (this.#bodyLeft > 0) {
        const step = Math.min(this.#bodyLeft, chunk.length - at);
        this.#bodyLeft -= step;
        at += step;
      } else if (this.#lengthBytesLeft > 0) this.#readLength(chunk[at++] as number);
      else this.#readTag(chunk[at++] as number);
      this.#checkSize(this.#heldSize + at - start + this.#bodyLeft + (this.#open.at(-1) ?? 0));
      if (this.#bodyLeft > 0 || this.#lengthBytesLeft > 0) continue;
      while (this.#open.at(-1) === 0) this.#open.pop();
      if (this.#open.length > 0) continue;
      messages.push(this.#complete(chunk.subarray(start, at)));
      start = at;
    }
    this.#hold(chunk.subarray(start));
    return messages;
  }

  #checkSize(atLeast: number): void {
    const { maxBytes } = this.#options;
    if (atLeast > maxBytes) throw new CodecError(`The message is larger than the limit of ${maxBytes} bytes.`);
  }

  #readTag(tag: number): void {
    this.#open.push((this.#open.pop() ?? 1) - 1);
    if (tag < 0x80 || tag >= 0xe0) return;
    if (tag < 0x90) this.#begin('entries', tag - 0x80);
    else if (tag < 0xa0) this.#begin('items', tag - 0x90);
    else if (tag < 0xc0) this.#begin('bytes', tag - 0xa0);
    else if (tag === 0xc1) throw new CodecError('The message is not MessagePack.');
    else if (tag < 0xc4) return;
    else if (tag < 0xc7) this.#expectLength('bytes', 1 << (tag - 0xc4));
    else if (tag < 0xca) this.#expectLength('extension', 1 << (tag - 0xc7));
    else if (tag < 0xcc) this.#begin('bytes', 4 << (tag - 0xca));
    else if (tag < 0xd4) this.#begin('bytes', 1 << (tag & 3));
    else if (tag < 0xd9) this.#begin('extension', 1 << (tag - 0xd4));
    else if (tag < 0xdc) this.#expectLength('bytes', 1 << (tag - 0xd9));
    else this.#expectLength(tag < 0xde ? 'items' : 'entries', 2 << (tag & 1));
  }

  #expectLength(counted: Counted, width: number): void {
    this.#counted = counted;
    this.#lengthBytesLeft = width;
    this.#length = 0;
  }

  #readLength(byte: number): void {
    this.#length = this.#length * 256 + byte;
    if (--this.#lengthBytesLeft === 0) this.#begin(this.#counted, this.#length);
  }

  #begin(counted: Counted, length: number): void {
    if (counted === 'bytes' || counted === 'extension') {
      this.#bodyLeft = counted === 'bytes' ? length : length + 1;
      return;
    }
    const { maxDepth = MAX_DEPTH } = this.#options;
    if (this.#open.length > maxDepth) throw tooDeep(maxDepth);
    this.#open.push(counted === 'items' ? length : length * 2);
  }

  #hold(part: Buffer): void {
    const size = this.#heldSize + part.length;
    if (size > this.#held.length) {
      // Grows with what has arrived, never with what a header merely announces.
      const larger = Buffer.allocUnsafe(Math.min(size * 2, this.#options.maxBytes));
      this.#held.copy(larger, 0, 0, this.#heldSize);
      this.#held = larger;
    }
    part.copy(this.#held, this.#heldSize);
    this.#heldSize = size;
  }

  #complete(lastPart: Buffer): Decoded {
    let message = lastPart;
    if (this.#heldSize > 0) {
      this.#hold(lastPart);
      message = this.#held.subarray(0, this.#heldSize);
      this.#held = NOTHING;
      this.#heldSize = 0;
    }
    return { value: unpack(message, this.#options), size: message.length };
  }
}
