import type { Value } from '../value/value.js';
import { CodecError, unpack } from './codec.js';

/** Reads a stored file's bytes. Returns undefined if they are damaged, for the caller to name the file and the remedy. */
export function unpackStored(bytes: Uint8Array, keepBinary = true): Value | undefined {
  try {
    return unpack(bytes, { keepBinary });
  } catch (error) {
    if (error instanceof CodecError) return undefined;
    throw error;
  }
}
