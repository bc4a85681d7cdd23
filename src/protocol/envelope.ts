/**
 * An envelope is what a transport carries: ciphertext, or a map of the protocol's own fields around it. Those go through
 * @msgpack/msgpack. Anything more, such as a clear load, is users' data, which only `codec.ts` keeps exact.
 */

import { encode } from '@msgpack/msgpack';
import { SaltError } from '../core/errors.js';
import { asBuffer, textOrBytes } from '../core/text.js';
import { Dict, type Value } from '../value/value.js';
import { pack, unpack } from './codec.js';
import { decodeMessage, isMap, OTHER_KEY } from './messages.js';

/** These bound what decoding may allocate for a sender who has proved nothing. A sealed load counts as one item. */
export const ENVELOPE_LIMITS = Object.freeze({ maxDepth: 16, maxItems: 4096 });
export const ENVELOPE_FIELDS = ['enc', 'load', 'version', 'id', 'enc_algo', 'sig_algo', 'sig', 'key', 'pillar'];
const ENVELOPE_OPTIONS = { ...ENVELOPE_LIMITS, fields: ENVELOPE_FIELDS };
/** An envelope's keys and its fields of text nearly always fit in this many bytes. */
const FIELDS_ROOM = 512;
/** A larger envelope is left to `codec.ts` too, as the library made a push of many such chunks a tenth slower. */
const BULK_BYTES = 512 * 1024;

type EnvelopeField = string | Uint8Array | boolean | number | null;

/** Whether the library reads and writes this field's value without loss. It cannot tell `1.0` from `1`. */
function isField(value: unknown, name?: string): value is EnvelopeField {
  if (typeof value === 'number') return name === 'version' && Number.isSafeInteger(value);
  return value instanceof Uint8Array || typeof value === 'string' || typeof value === 'boolean' || value === null;
}

/** Returns the envelope as the library writes it, or undefined if it holds users' data. */
export function plainEnvelope(envelope: Value): EnvelopeField | Record<string, EnvelopeField> | undefined {
  if (!(envelope instanceof Dict)) return isField(envelope) ? envelope : undefined;
  const plain: Record<string, EnvelopeField> = {};
  for (const [name, value] of envelope) {
    if (typeof name !== 'string' || !ENVELOPE_FIELDS.includes(name) || !isField(value, name)) return undefined;
    plain[name] = value;
  }
  return plain;
}

/** Returns the envelope that the library decoded, or undefined if it holds users' data. */
export function envelopeFrom(decoded: unknown): Value | undefined {
  if (!isMap(decoded)) return isField(decoded) ? fieldValue(decoded) : undefined;
  const envelope = new Dict();
  for (const name in decoded) {
    const value = decoded[name];
    if (name === OTHER_KEY || !isField(value, name)) return undefined;
    envelope.set(name, fieldValue(value));
  }
  return envelope;
}

function fieldValue(field: EnvelopeField): Value {
  return field instanceof Uint8Array ? textOrBytes(field) : field;
}

export function encodePlain(plain: unknown): Buffer {
  // The library would otherwise outgrow its first buffer, and take twice the room that a large load needs.
  return asBuffer(encode(plain, { initialBufferSize: bytesIn(plain) + FIELDS_ROOM }));
}

function bytesIn(plain: unknown): number {
  if (plain instanceof Uint8Array) return plain.length;
  return isMap(plain) ? Object.values(plain).reduce((sum: number, field) => sum + bytesIn(field), 0) : 0;
}

export function packEnvelope(envelope: Value): Buffer {
  const plain = plainEnvelope(envelope);
  return plain === undefined || bytesIn(plain) > BULK_BYTES ? pack(envelope) : encodePlain(plain);
}

/** Returns undefined if the bytes are malformed or past the limits. */
export function unpackEnvelope(bytes: Uint8Array): Value | undefined {
  try {
    const plain = bytes.length > BULK_BYTES ? undefined : envelopeFrom(decodeMessage(bytes, ENVELOPE_OPTIONS).decoded);
    return plain ?? unpack(bytes, ENVELOPE_LIMITS);
  } catch (error) {
    if (error instanceof SaltError) return undefined;
    throw error;
  }
}
