import { ValueError } from '../../../core/errors.js';
import { str } from '../../../value/repr.js';
import { Dict, Float, integer, Opaque, sequenceOf, Tuple, type Value } from '../../../value/value.js';

/** What a module may hand over: a Value, or ordinary JavaScript data, which is converted to one. */
export type Data = Value | undefined | readonly Data[] | ReadonlyMap<Data, Data> | { readonly [key: string]: Data };

export type PlainData =
  null | boolean | number | bigint | string | Uint8Array | PlainData[] | { [key: string]: PlainData };

const MAX_DEPTH = 200;

/** A copy that keeps the rules of Value, whatever a module built. */
export function toValue(data: unknown, depth = 0): Value {
  if (depth > MAX_DEPTH) throw new ValueError(`The data holds itself, or is more than ${MAX_DEPTH} levels deep.`);
  const inner = (item: unknown): Value => toValue(item, depth + 1);
  if (data === undefined || data === null) return null;
  if (typeof data === 'string' || typeof data === 'boolean') return data;
  if (typeof data === 'number') return Number.isSafeInteger(data) ? data + 0 : new Float(data);
  if (typeof data === 'bigint') return integer(data);
  if (data instanceof Float || data instanceof Uint8Array || data instanceof Opaque) return data;
  if (Array.isArray(data)) return Array.from(data, inner);
  if (data instanceof Tuple) return new Tuple(data.items.map(inner));
  if (data instanceof Dict || data instanceof Map) {
    return new Dict(Array.from<[unknown, unknown], [Value, Value]>(data, ([key, item]) => [inner(key), inner(item)]));
  }
  const prototype: { constructor?: { name?: string } } | null = Object.getPrototypeOf(data);
  if (prototype !== null && prototype !== Object.prototype) {
    const hint = data instanceof Promise ? ' Is an `await` missing?' : '';
    throw new ValueError(`A ${prototype.constructor?.name ?? 'value of this kind'} is not data.${hint}`);
  }
  return new Dict(Object.entries(data).map(([key, item]) => [key, inner(item)]));
}

/** Ordinary JavaScript data. It loses the difference between `1.0` and `1`, and the types of keys. */
export function plain(value: Value | undefined): PlainData {
  if (value instanceof Dict) return Object.fromEntries(Array.from(value, ([key, item]) => [str(key), plain(item)]));
  if (value instanceof Float) return value.n;
  if (value instanceof Opaque) return plain(value.plain());
  if (Array.isArray(value) || value instanceof Tuple) return (sequenceOf(value) ?? []).map(plain);
  return value ?? null;
}
