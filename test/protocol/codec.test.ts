import { isUtf8 } from 'node:buffer';
import { EventEmitter } from 'node:events';
import { decode, encode } from '@msgpack/msgpack';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { BytesInParts, bytesOf, CodecError, pack, unpack } from '../../src/protocol/codec.js';
import { packEnvelope, unpackEnvelope } from '../../src/protocol/envelope.js';
import { MessageStream } from '../../src/protocol/messages.js';
import { packFrame, readFrames } from '../../src/protocol/transports/tcp/frames.js';
import { DateTime } from '../../src/value/datetime.js';
import { repr } from '../../src/value/repr.js';
import { Dict, dict, Float, integer, Tuple, type Value } from '../../src/value/value.js';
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
    ['92 01 cd 00', 'The message is cut short, at byte 4.'],
    ['92 01 c1', 'not MessagePack, at byte 2'],
    ['01 02', 'stray bytes after its end, at byte 1'],
    ['81 80 01', 'map as a key, at byte 1'],
    ['d4 05 00', 'unknown extension type 5, at byte 1'],
    ['d4 4e 00', 'malformed date, at byte 2'],
    ...['20261301T00:00:00', '20260229T00:00:00', '00000101T00:00:00', '20260101T24:00:00', '20260101T00:00:60'].map(
      (moment) => [`c7 18 4e ${Buffer.from(`${moment}.000000`).toString('hex')}`, 'malformed date'],
    ),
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
        for (const read of [() => unpack(bytes), () => new MessageStream({ maxBytes: 100 }).push(Buffer.from(bytes))]) {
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

describe('a stream of messages', () => {
  test('messages survive any split', () => {
    fc.assert(
      fc.property(fc.array(values, { maxLength: 4 }), fc.integer({ min: 1, max: 50 }), (messages, step) => {
        const all = Buffer.concat(messages.map((message) => pack(message)));
        const stream = new MessageStream({ maxBytes: 1 << 20 });
        const seen = [];
        for (let at = 0; at < all.length; at += step) seen.push(...stream.push(all.subarray(at, at + step)));
        expect(seen.map(({ bytes }) => repr(unpack(bytes, { keepBinary: true })))).toEqual(
          messages.map((message) => repr(message)),
        );
        expect(stream.buffered).toBe(0);
      }),
      seeded,
    );
  });

  test('a long message arrives a byte at a time', () => {
    const bytes = pack(new Array(50_000).fill(1));
    const stream = new MessageStream({ maxBytes: bytes.length });
    const seen = Array.from(bytes).flatMap((_, at) => stream.push(bytes.subarray(at, at + 1)));
    expect(seen.map((message) => message.bytes.length)).toEqual([bytes.length]);
  });

  test('a long value in many chunks is not copied again for each', () => {
    const bytes = pack(Buffer.alloc(4 << 20, 0xff));
    const copies = [vi.spyOn(Buffer.prototype, 'copy'), vi.spyOn(Uint8Array.prototype, 'set')];
    const stream = new MessageStream();
    const seen = [];
    for (let at = 0; at < bytes.length; at += 16_384) seen.push(...stream.push(bytes.subarray(at, at + 16_384)));
    const sizes = [
      ...copies[0].mock.results.map(({ value }) => value),
      ...copies[1].mock.calls.map(([from]) => from.length),
    ];
    for (const spy of copies) spy.mockRestore();
    expect(seen[0].bytes.equals(bytes)).toBe(true);
    expect(sizes.reduce((sum, size) => sum + size)).toBeLessThan(bytes.length * 4);
  });

  test.each([
    ['db ffffffff', 'larger than the limit'],
    ['c6 000003e9', 'larger than the limit'],
    ['c9 ffffffff 01', 'larger than the limit'],
    ['81 db ffffffff', 'larger than the limit'],
    ['df 00010000', 'larger than the limit'],
    ['dd ffffffff', 'larger than the limit'],
    ['dc 0190 dc 0190', 'more than 600 items'],
    ['91'.repeat(300), 'levels deep'],
    ['81 00'.repeat(300), 'levels deep'],
  ])('what a header announces is refused before the body arrives (%#)', (input, cause) => {
    expect(() => new MessageStream({ maxBytes: 1000, maxItems: 600 }).push(hex(input))).toThrow(cause);
  });

  test('values that are each within the limit may not pass it together', () => {
    const bytes = pack(new Array(5).fill('x'.repeat(400)));
    expect(() => new MessageStream({ maxBytes: 1000 }).push(bytes)).toThrow('larger than the limit');
    expect(() => new MessageStream({ maxBytes: 1000 }).push(bytes.subarray(0, 1001))).toThrow('larger than the limit');
  });

  test('nothing is allocated for a list that is only announced', () => {
    const before = process.memoryUsage().heapUsed;
    const streams = Array.from({ length: 20 }, () => new MessageStream());
    for (const stream of streams) stream.push(hex('dd 003d0000'));
    // The library alone would take 32 MB for each.
    expect(process.memoryUsage().heapUsed - before).toBeLessThan(30e6);
    expect(streams[0].buffered).toBeGreaterThan(0x3d0000);
  });
});

describe('envelopes', () => {
  test.each([1000, 1024 * 1024])('a load of %i bytes is packed as the library would, and read back whole', (size) => {
    const load = Buffer.alloc(size, 0xff);
    const bytes = packEnvelope(dict({ enc: 'aes', load, version: 3 }));
    expect(bytes.equals(encode({ enc: 'aes', load, version: 3 }))).toBe(true);
    expect(bytesOf((unpackEnvelope(bytes) as Dict).get('load'))?.equals(load)).toBe(true);
    expect(unpackEnvelope(bytes.subarray(0, -1))).toBeUndefined();
  });

  const fields = fc
    .array(fc.tuple(fc.oneof(fc.constantFrom('enc', 'load', 'id', 'sig'), key), values), { maxLength: 4 })
    .map((entries) => new Dict(entries));

  test('any value is packed and read as the Value codec does it', () => {
    fc.assert(
      fc.property(fc.oneof(values, fields), (value) => {
        const bytes = pack(value);
        fc.pre(bytes.length < 4096);
        expect(packEnvelope(value)).toEqual(bytes);
        expect(repr(unpackEnvelope(bytes))).toBe(repr(unpack(bytes)));
        expect(packFrame({ mid: '7' }, value)).toEqual(pack(dict({ head: dict({ mid: '7' }), body: value })));
      }),
      seeded,
    );
  });

  test('ciphertext that Salt sent as str keeps its bytes', () => {
    const envelope = unpackEnvelope(hex('83 a3656e63 a3616573 a776657273696f6e 03 a46c6f6164 a4ff00c328'));
    expect([envelope.get('enc'), envelope.get('version')]).toEqual(['aes', 3]);
    expect(envelope.get('load')).toEqual(hex('ff00c328'));
  });

  test('a clear load in a frame stays exact, and no key reaches a prototype', () => {
    const load = new Dict([
      ['b', new Float(1)],
      ['10', 1],
      [2, hex('ff')],
      [null, true],
      ['__proto__', dict({ id: 'x' })],
    ]);
    const envelopes = [dict({ enc: 'clear', load }), new Dict([['__proto__', 'x']]), dict({ load: new Float(1) })];
    const [socket, bodies] = [new EventEmitter(), []];
    readFrames(socket, {}, ({ body }) => bodies.push(body));
    for (const envelope of envelopes) socket.emit('data', packFrame({}, envelope));
    expect(repr(bodies)).toBe(repr(envelopes));
    expect({}.id).toBeUndefined();
  });

  test.each(['', 'c1', '01 02', 'dd ffffffff', 'dc 1001'.padEnd(8201, '0'), `${'91'.repeat(17)}00`])(
    'a malformed, wide or deep envelope is refused (%#)',
    (input) => expect(unpackEnvelope(hex(input))).toBeUndefined(),
  );
});

test('long bytes are written as the library writes them, whole or in parts, with what comes between them', () => {
  const [long, short, between] = [Buffer.alloc(70_000, 0xff), Buffer.alloc(3, 0xfe), 'x'.repeat(2000)];
  const joined = Buffer.concat([short, long, long, short]);
  const expected = Buffer.from(encode([1, long, between, long, joined, 'end']));
  for (const bytes of [joined, BytesInParts.of([short, long, long, short])]) {
    expect(pack([1, long, between, long, bytes, 'end']).equals(expected)).toBe(true);
  }
});
