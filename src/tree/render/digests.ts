import { createHash, createHmac, type Hash, randomInt, timingSafeEqual } from 'node:crypto';
import { CommandError, ValueError } from '../../core/errors.js';
import { asBuffer } from '../../core/text.js';
import { mustBe, Param } from '../../plugin/params.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf } from '../../value/value.js';

/** A parameter that takes bytes, or a scalar as its UTF-8 text. */
export function bytesParam(doc: string): Param<Buffer> {
  return new Param(doc, 'text', (value) => {
    if (value === null || value instanceof Dict || sequenceOf(value)) throw mustBe('text or bytes', value);
    return value instanceof Uint8Array ? asBuffer(value) : Buffer.from(str(value));
  });
}

/** Starts a hash, by the name that Python's hashlib gives the algorithm. */
export function startHash(algorithm: string): Hash {
  const name = algorithm
    .replace('_', '-')
    .replace(/^blake2b$/, 'blake2b512')
    .replace(/^blake2s$/, 'blake2s256');
  try {
    return createHash(name);
  } catch {
    throw new CommandError(`Hash func '${algorithm}' is not supported.`);
  }
}

export function hexDigest(data: string | Uint8Array, algorithm: string): string {
  return startHash(algorithm).update(data).digest('hex');
}

/** The digest of a random number from 0 to `largest`. */
export function randomDigest(largest: number, algorithm: string): string {
  return hexDigest(String(randomInt(Math.min(Math.max(largest, 0) + 1, 2 ** 48 - 1))), algorithm);
}

export function hmacSha256(message: Uint8Array, secret: Uint8Array): Buffer {
  return createHmac('sha256', secret).update(message).digest();
}

/** Compares a signature in constant time. */
export function sameSecret(expected: string, given: Uint8Array): boolean {
  return expected.length === given.length && timingSafeEqual(Buffer.from(expected), given);
}

/** Like Python's, this decoder skips characters outside the alphabet but insists on the padding. */
export function decodeBase64(encoded: Uint8Array): Buffer {
  const text = asBuffer(encoded)
    .toString('latin1')
    .replace(/[^A-Za-z\d+/=]/g, '');
  const [, body = '', padding = ''] = /^([^=]*)(=*)/.exec(text) ?? [];
  const lacking = (4 - (body.length % 4)) % 4;
  if (lacking === 3 || padding.length < lacking) throw new ValueError('Incorrect padding: the text is not base64');
  return Buffer.from(body, 'base64');
}
