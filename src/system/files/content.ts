import { createHash, getHashes } from 'node:crypto';
import { closeSync, openSync, readFileSync, readSync, statSync } from 'node:fs';
import { CommandError } from '../../core/errors.js';
import { asBuffer } from '../../core/text.js';

const CHUNK_BYTES = 64 * 1024;

/** What a file holds or should hold: bytes in memory, or a file on disk, which may be of any size. */
export type Content = Uint8Array | { readonly path: string };

export function sizeOf(content: Content): number {
  return content instanceof Uint8Array ? content.length : statSync(content.path).size;
}

export function readWhole(content: Content): Buffer {
  return content instanceof Uint8Array ? asBuffer(content) : readFileSync(content.path);
}

/** Each chunk is valid only until the next is asked for. */
export function* chunksOf(content: Content, chunkBytes: number = CHUNK_BYTES): Generator<Buffer> {
  if (content instanceof Uint8Array) return yield asBuffer(content);
  const descriptor = openSync(content.path, 'r');
  try {
    const buffer = Buffer.allocUnsafe(chunkBytes);
    for (let size = readSync(descriptor, buffer); size > 0; size = readSync(descriptor, buffer)) {
      yield buffer.subarray(0, size);
    }
  } finally {
    closeSync(descriptor);
  }
}

export function firstBytes(content: Content, count: number): Buffer {
  const [first = Buffer.alloc(0)] = chunksOf(content);
  return first.subarray(0, count);
}

/** A hex digest, by one of Python's `hashlib` names. */
export function hashOf(content: Content, type = 'sha256'): string {
  const algorithm = type
    .replace('_', '-')
    .replace(/^blake2b$/, 'blake2b512')
    .replace(/^blake2s$/, 'blake2s256');
  if (!getHashes().includes(algorithm)) throw new CommandError(`Invalid hash type: ${type}`);
  const hash = createHash(algorithm);
  for (const chunk of chunksOf(content)) hash.update(chunk);
  return hash.digest('hex');
}

/** Whether the regular file at `path` holds exactly this. */
export function holds(path: string, content: Content): boolean {
  if (content instanceof Uint8Array) {
    // The kernel's own files claim a size of nothing or of one page, whatever they hold.
    return statSync(path).size <= Math.max(content.length, CHUNK_BYTES) && readFileSync(path).equals(content);
  }
  return sizeOf({ path }) === sizeOf(content) && hashOf({ path }) === hashOf(content);
}

/** Judges by the first bytes, as Salt does: a NUL, or more than three in ten that are not text. */
export function looksBinary(content: Content): boolean {
  const head = firstBytes(content, 512);
  if (head.includes(0)) return true;
  const odd = head.toString('utf8').match(/\ufffd|[^\P{Cc}\n\r\t\f\b]/gu)?.length ?? 0;
  return odd > head.length * 0.3;
}
