import { createCipheriv, createDecipheriv, createHmac, randomBytes, randomUUID, timingSafeEqual } from 'node:crypto';
import { SaltError } from '../../core/errors.js';
import type { Value } from '../../value/value.js';
import { BytesInParts, packInParts, type UnpackOptions, unpack } from '../codec.js';

const MARKER = 'pickle::';
const AES_KEY_SIZE = 24;
const MAC_SIZE = 32;
const BLOCK_SIZE = 16;
export const KEY_STRING_BYTES: number = AES_KEY_SIZE + MAC_SIZE;

/** Returns a fresh symmetric key as the protocol carries it: base64 of an AES key and an HMAC key. */
export function newKeyString(): string {
  return randomBytes(KEY_STRING_BYTES).toString('base64');
}

/** Returns 32 hex characters that bind a reply to its request. */
export function newNonce(): string {
  return randomUUID().replaceAll('-', '');
}

/** Seals and opens loads under one key string: AES-192-CBC, then HMAC-SHA256. */
export class Cipher {
  readonly #aesKey: Buffer;
  readonly #macKey: Buffer;

  constructor(keyString: string) {
    const decoded = Buffer.from(keyString, 'base64');
    // A small buffer is a slice of a shared 8 KiB, all of which each session would keep in memory.
    const key = Buffer.alloc(decoded.length, decoded);
    if (key.length !== KEY_STRING_BYTES) throw new SaltError('A symmetric key has the wrong length.');
    this.#aesKey = key.subarray(0, AES_KEY_SIZE);
    this.#macKey = key.subarray(AES_KEY_SIZE);
  }

  /** A reply takes its request's nonce; requests and publishes have none. */
  seal(value: Value, nonce = ''): Buffer {
    return Buffer.concat(this.#encrypt(value, nonce));
  }

  /** This is `seal` for a load that goes straight into an envelope, and saves a large one a copy. */
  sealForEnvelope(value: Value, nonce = ''): Buffer | BytesInParts {
    return BytesInParts.of(this.#encrypt(value, nonce));
  }

  #encrypt(value: Value, nonce: string): Buffer[] {
    const iv = randomBytes(BLOCK_SIZE);
    const aes = createCipheriv('aes-192-cbc', this.#aesKey, iv);
    const parts = [iv, aes.update(MARKER + nonce), ...packInParts(value).map((part) => aes.update(part)), aes.final()];
    const mac = createHmac('sha256', this.#macKey);
    for (const part of parts) mac.update(part);
    return [...parts, mac.digest()];
  }

  /** Returns undefined unless this key sealed the bytes with this nonce. A malformed content throws a CodecError. */
  open(sealed: Uint8Array, nonce = '', options?: UnpackOptions): Value | undefined {
    const plain = this.#decrypt(sealed);
    const prefix = Buffer.from(MARKER + nonce);
    if (!plain?.subarray(0, prefix.length).equals(prefix)) return undefined;
    return unpack(plain.subarray(prefix.length), options);
  }

  #decrypt(sealed: Uint8Array): Buffer | undefined {
    if (sealed.length < 2 * BLOCK_SIZE + MAC_SIZE || sealed.length % BLOCK_SIZE !== 0) return undefined;
    const body = sealed.subarray(0, -MAC_SIZE);
    const mac = createHmac('sha256', this.#macKey).update(body).digest();
    if (!timingSafeEqual(mac, sealed.subarray(-MAC_SIZE))) return undefined;
    // Removing the padding here saves joining the last block to a copy of all the others.
    const aes = createDecipheriv('aes-192-cbc', this.#aesKey, body.subarray(0, BLOCK_SIZE)).setAutoPadding(false);
    const padded = aes.update(body.subarray(BLOCK_SIZE));
    const padding = padded.at(-1) ?? 0;
    return padding >= 1 && padding <= BLOCK_SIZE ? padded.subarray(0, -padding) : undefined;
  }
}
