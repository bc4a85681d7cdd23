import { asBuffer } from '../../../core/text.js';
import { DateTime, type DateTimeFields } from '../../../value/datetime.js';
import { floatRepr } from '../../../value/repr.js';
import { ValueSet } from '../../../value/set.js';
import { Dict, Float, integer, Tuple, type Value } from '../../../value/value.js';

/** A Value as JSON, with a tag for each type that JSON would lose. `python/saltpan_helper/wire.py` is its mirror. */
export type Wire =
  | null
  | boolean
  | number
  | string
  | Wire[]
  | { dict: [Wire, Wire][] }
  | { tuple: Wire[] }
  | { set: Wire[] }
  | { float: string }
  | { int: string }
  | { bytes: string }
  | { datetime: DateTimeFields };

export function toWire(value: Value): Wire {
  if (typeof value === 'bigint') return { int: String(value) };
  if (typeof value !== 'object' || value === null) return value;
  if (Array.isArray(value)) return value.map(toWire);
  if (value instanceof Dict) return { dict: Array.from(value, ([key, item]) => [toWire(key), toWire(item)]) };
  if (value instanceof Tuple) return { tuple: value.items.map(toWire) };
  if (value instanceof ValueSet) return { set: Array.from(value, toWire) };
  if (value instanceof Float) return { float: floatRepr(value.n) };
  if (value instanceof Uint8Array) return { bytes: asBuffer(value).toString('base64') };
  return value instanceof DateTime ? { datetime: value.fields } : toWire(value.plain());
}

export function fromWire(wire: Wire): Value {
  if (typeof wire !== 'object' || wire === null) return wire;
  if (Array.isArray(wire)) return wire.map(fromWire);
  if ('dict' in wire) return new Dict(wire.dict.map(([key, item]) => [fromWire(key), fromWire(item)]));
  if ('tuple' in wire) return new Tuple(wire.tuple.map(fromWire));
  if ('set' in wire) return new ValueSet(wire.set.map(fromWire));
  if ('float' in wire) return new Float(Number(wire.float.replace('inf', 'Infinity')));
  if ('int' in wire) return integer(BigInt(wire.int));
  return 'bytes' in wire ? Buffer.from(wire.bytes, 'base64') : new DateTime(wire.datetime);
}
