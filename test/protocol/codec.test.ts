import { isUtf8 } from 'node:buffer';
import { decode, encode } from '@msgpack/msgpack';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { bytesOf, CodecError, pack, unpack } from '../../src/protocol/codec.js';
import { StreamDecoder } from '../../src/protocol/stream-decoder.js';
import { DateTime } from '../../src/value/datetime.js';
import { repr } from '../../src/value/repr.js';
import { Dict, Float, integer, Tuple, type Value } from '../../src/value/value.js';
import { toPlain, toValue } from '../support/values.js';

const seeded = { seed: 4505, numRuns: 200 };
const hex = (text: string) => Buffer.from(text.replaceAll(' ', ''), 'hex');

const boundaries = [5, 7, 8, 15, 16, 31, 32, 53, 63].flatMap((bits) =>
  [-1n, 0n, 1n].flatMap((step) => [2n ** BigInt(bits) + step, -(2n ** BigInt(bits)) + (bits === 63 ? 1n : step)]),
);
const text = fc.string({ unit: 'binary', maxLength: 40 });
const key = fc.oneof(text, fc.integer(), fc.boolean(), fc.constant(null), fc.constant('__proto__'));
const moment = fc
  .record({ year: fc.integer({ min: 1, max: 9999 }), microsecond: fc.nat(999_999) })
  .map((fields) => new DateTime({ month: 1, day: 2, hour: 3, minute: 4, second: 5, ...fields }));
const { value: values } = fc.letrec<{ value: Value }>((tie) => ({
  value: fc.oneof(
    { maxDepth: 3 },
    key,
    fc.constantFrom(...boundaries).map(integer),
    fc.double().map((n) => new Float(n)),
    fc.uint8Array({ maxLength: 300 }),
    moment,
    fc.array(tie('value'), { maxLength: 20 }),
    fc.array(fc.tuple(key, tie('value')), { maxLength: 20 }).map((entries) => new Dict(entries)),
  ),
}));
const { data: jsonData } = fc.letrec((tie) => ({
  data: fc.oneof(
    { maxDepth: 3 },
    fc.constant(null),
    fc.boolean(),
    fc.maxSafeInteger(),
    fc.integer().map((n) => n + 0.5),
    fc.string({ unit: 'grapheme', maxLength: 40 }).map((letters) => `.${letters}`),
    fc.array(tie('data')),
    fc.dictionary(fc.stringMatching(/^[a-z]{1,40}$/), tie('data'), { noNullPrototype: true }),
  ),
}));

describe('pack and unpack', () => {
  test('every value survives with its types and order', () => {
    fc.assert(
      fc.property(values, (value) => repr(unpack(pack(value), { keepBinary: true })) === repr(value)),
      seeded,
    );
  });

  test('they agree with another implementation in both directions', () => {
    fc.assert(
      fc.property(jsonData, (data) => {
        expect(decode(pack(toValue(data)))).toEqual(data);
        expect(toPlain(unpack(encode(data)))).toEqual(data);
      }),
      seeded,
    );
  });

  test.each([31, 32, 255, 256, 65_535, 65_536])('text, bytes and lists of %i items take the shortest form', (size) => {
    for (const value of ['x'.repeat(size), Buffer.alloc(size, 0xff), new Array(size).fill(1)]) {
      expect(pack(value).equals(encode(value))).toBe(true);
      expect(pack(unpack(pack(value))).equals(pack(value))).toBe(true);
    }
  });

  test('a field keeps its exact bytes, whether or not they read as text', () => {
    fc.assert(
      fc.property(
        fc.oneof(
          fc.uint8Array({ maxLength: 200 }),
          text.map((t) => Buffer.from(`\ufeff${t}`)),
        ),
        (bytes) => {
          const field = unpack(Buffer.concat([Buffer.of(0xd9, bytes.length), bytes]));
          expect(typeof field === 'string').toBe(isUtf8(bytes));
          expect(bytesOf(field)).toEqual(Buffer.from(bytes));
        },
      ),
      seeded,
    );
  });

  test('tuples become lists except as keys, and huge integers become text', () => {
    const value = new Dict([[new Tuple([1, 2]), new Tuple([2n ** 64n, 2n ** 64n - 1n])]]);
    expect(repr(unpack(pack(value)))).toBe("{(1, 2): ['18446744073709551616', 18446744073709551615]}");
  });

  test.each([
    ['dd ffffffff', 'cut short'],
    ['db ffffffff', 'cut short'],
    ['c1', 'not MessagePack'],
    ['01 02', 'stray bytes'],
    ['81 80 01', 'map as a key'],
    ['d4 05 00', 'unknown extension'],
    ['d4 4e 00', 'malformed date'],
    ['91'.repeat(50_000), 'levels deep'],
    ['c7 ff 4f'.repeat(20_000), 'levels deep'],
  ])('malformed input %# is refused', (input, cause) => {
    expect(() => unpack(hex(input))).toThrow(cause);
  });

  test('the number of items is limited, and a value that holds itself is refused', () => {
    expect(() => unpack(pack([[1, 2], [3]]), { maxItems: 4 })).toThrow('more than 4 items');
    const loop: Value[] = [];
    loop.push(loop);
    expect(() => pack(loop)).toThrow('levels deep');
  });

  test('arbitrary bytes give a value or a CodecError', () => {
    fc.assert(
      fc.property(fc.uint8Array({ maxLength: 40 }), (bytes) => {
        for (const read of [() => unpack(bytes), () => new StreamDecoder({ maxBytes: 100 }).push(bytes)]) {
          try {
            read();
          } catch (error) {
            expect(error).toBeInstanceOf(CodecError);
          }
        }
      }),
      { ...seeded, numRuns: 500 },
    );
  });
});

describe('the stream decoder', () => {
  test('messages survive any split', () => {
    fc.assert(
      fc.property(fc.array(values, { maxLength: 4 }), fc.integer({ min: 1, max: 50 }), (messages, step) => {
        const stream = Buffer.concat(messages.map((message) => pack(message)));
        const decoder = new StreamDecoder({ maxBytes: 1 << 20, keepBinary: true });
        const seen = [];
        for (let at = 0; at < stream.length; at += step) seen.push(...decoder.push(stream.subarray(at, at + step)));
        expect(seen.map(({ value }) => repr(value))).toEqual(messages.map((message) => repr(message)));
        expect(decoder.buffered).toBe(0);
      }),
      seeded,
    );
  });

  test('a long message arrives a byte at a time', () => {
    const bytes = pack(new Array(50_000).fill(1));
    const decoder = new StreamDecoder({ maxBytes: bytes.length });
    const seen = Array.from(bytes).flatMap((_, at) => decoder.push(bytes.subarray(at, at + 1)));
    expect(seen.map(({ size }) => size)).toEqual([bytes.length]);
  });

  test.each([
    ['db ffffffff', 'larger than the limit'],
    ['df 00010000', 'larger than the limit'],
    ['91'.repeat(300), 'levels deep'],
  ])('what a header announces is refused before the body arrives (%#)', (input, cause) => {
    expect(() => new StreamDecoder({ maxBytes: 1000 }).push(hex(input))).toThrow(cause);
  });
});
