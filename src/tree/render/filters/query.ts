import jmespath from 'jmespath';
import { messageOf, ValueError } from '../../../core/errors.js';
import { expectText } from '../../../languages/jinja/python/expect.js';
import { type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { str } from '../../../value/repr.js';
import { Dict, Float, numberOf, Opaque, sequenceOf, type Value } from '../../../value/value.js';

export const QUERY_FILTERS: NativeTable<unknown> = {
  json_query: pure('data expr', (data, expression) => {
    // A list or mapping that the query hands back whole is the original, with its key order and types.
    const originals = new Map<unknown, Value>();
    const [subject, query] = [toJavaScript(data, originals), expectText(expression)];
    try {
      return fromJavaScript(jmespath.search(subject, query), originals);
    } catch (error) {
      if (error instanceof RangeError) throw error;
      // The library stumbles over some queries, such as `a = b`, and its message then names only its own code.
      const reason = error instanceof TypeError ? 'it is not well formed, or does not suit the data' : messageOf(error);
      throw new ValueError(`Invalid JMESPath query '${query}': ${reason}`);
    }
  }),
};

function toJavaScript(value: Value, originals: Map<unknown, Value>): unknown {
  if (value instanceof Opaque) return toJavaScript(value.plain(), originals);
  if (value instanceof Float || typeof value === 'bigint') return Number(numberOf(value));
  if (value === null || typeof value !== 'object' || value instanceof Uint8Array) return value;
  const converted =
    value instanceof Dict
      ? Object.fromEntries(Array.from(value, ([key, item]) => [str(key), toJavaScript(item, originals)]))
      : sequenceOf(value)?.map((item) => toJavaScript(item, originals));
  originals.set(converted, value);
  return converted;
}

function fromJavaScript(value: unknown, originals: ReadonlyMap<unknown, Value>): Value {
  if (typeof value === 'number') return Number.isSafeInteger(value) ? value : new Float(value);
  if (typeof value === 'string' || typeof value === 'boolean' || value instanceof Uint8Array) return value;
  // A query can name what every JavaScript object inherits, such as `constructor`.
  if (typeof value !== 'object' || value === null || value === Object.prototype) return null;
  const original = originals.get(value);
  if (original !== undefined) return original;
  if (Array.isArray(value)) return value.map((item) => fromJavaScript(item, originals));
  return new Dict(Object.entries(value).map(([key, item]) => [key, fromJavaScript(item, originals)]));
}
