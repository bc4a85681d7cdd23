import { createHash, createHmac, randomBytes, randomInt, timingSafeEqual } from 'node:crypto';
import { ValueError } from '../../core/errors.js';
import { asBuffer, textOrBytes } from '../../core/text.js';
import { checkTextLength } from '../../jinja/limits.js';
import { type Native, pure, type Table } from '../../jinja/native.js';
import { expectBytes, expectInteger, expectText, wholeOf } from '../../jinja/python/expect.js';
import { listOf } from '../../jinja/python/sequences.js';
import { str } from '../../value/repr.js';
import { truthy, type Value } from '../../value/value.js';
import { hexDigest } from '../digests.js';
import { SeededRandom, sample } from '../seeded-random.js';

/** The namespace of the version 5 UUIDs that Salt makes. */
const UUID_NAMESPACE = '91633ebf1c865e33935a28061f4b480e';

const digest = (algorithm: string): Native<unknown> =>
  pure('instr', (value) => hexDigest(expectBytes(value), algorithm));

const randomHash = pure('size? hash_type?', (size = 9_999_999_999, algorithm = null) => {
  const drawn = randomInt(Math.min(Math.max(expectInteger(size), 0) + 1, 2 ** 48 - 1));
  return hexDigest(String(drawn), truthy(algorithm) ? expectText(algorithm) : 'md5');
});

/** Salt's filters for digests, base64 and random values. */
export const HASHING_FILTERS: Table<unknown> = {
  base64_decode: pure('instr', (value) => textOrBytes(decodeBase64(asBuffer(expectBytes(value)).toString('latin1')))),
  base64_encode: pure('instr', (value) => asBuffer(expectBytes(value)).toString('base64')),
  hmac: pure('string shared_secret challenge_hmac', (message, secret, challenge) => {
    const [right, given] = [Buffer.from(sign(message, secret).toString('base64')), expectBytes(challenge)];
    return right.length === given.length && timingSafeEqual(right, given);
  }),
  hmac_compute: pure('string shared_secret', (message, secret) => sign(message, secret).toString('hex')),
  md5: digest('md5'),
  rand_str: randomHash,
  random_hash: randomHash,
  random_sample: pure('value size seed?', (items, size, seed = null) =>
    choose(listOf(items), expectInteger(size), seed),
  ),
  random_shuffle: pure('value seed?', (value, seed = null) => {
    const items = listOf(value);
    return choose(items, items.length, seed);
  }),
  random_str: pure('size?', (size = 32) => {
    const length = Math.max(0, expectInteger(size));
    checkTextLength(length);
    return randomBytes(length).toString('base64').slice(0, length);
  }),
  sha1: digest('sha1'),
  sha256: digest('sha256'),
  sha512: digest('sha512'),
  uuid: pure('val', (name) => {
    const bytes = createHash('sha1').update(UUID_NAMESPACE, 'hex').update(expectBytes(name)).digest();
    bytes.writeUInt8((bytes.readUInt8(6) & 0x0f) | 0x50, 6);
    bytes.writeUInt8((bytes.readUInt8(8) & 0x3f) | 0x80, 8);
    return bytes.toString('hex', 0, 16).replace(/^(.{8})(.{4})(.{4})(.{4})/, '$1-$2-$3-$4-');
  }),
};

function sign(message: Value, secret: Value): Buffer {
  return createHmac('sha256', expectBytes(secret)).update(expectBytes(message)).digest();
}

/** As Python does, this skips foreign characters but insists on the padding. */
function decodeBase64(text: string): Buffer {
  const [, body = '', padding = ''] = /^([^=]*)(=*)/.exec(text.replace(/[^A-Za-z\d+/=]/g, '')) ?? [];
  const lacking = (4 - (body.length % 4)) % 4;
  if (lacking === 3 || padding.length < lacking) throw new ValueError('Incorrect padding: the text is not base64');
  return Buffer.from(body, 'base64');
}

function choose(items: readonly Value[], size: number, seed: Value): Value[] {
  if (size < 0 || size > items.length) throw new ValueError('Sample larger than population or is negative');
  const whole = wholeOf(seed);
  const start = whole === undefined ? Buffer.from(str(seed)) : BigInt(whole);
  return sample(new SeededRandom(seed === null ? randomBytes(32) : start), items, size);
}
