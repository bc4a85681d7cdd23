import { createHash, randomBytes } from 'node:crypto';
import { asBuffer, textOrBytes } from '../../../core/text.js';
import { expectBytes, expectInteger, expectText } from '../../../languages/jinja/python/expect.js';
import { listOf } from '../../../languages/jinja/python/sequences.js';
import { type Native, type NativeTable, pure } from '../../../languages/jinja/runtime/native.js';
import { checkTextLength } from '../../../value/text-limit.js';
import { truthy, type Value } from '../../../value/value.js';
import { decodeBase64, hexDigest, hmacSha256, randomDigest, sameSecret } from '../digests.js';
import { sample } from '../seeded-random.js';

/** The namespace of the version 5 UUIDs that Salt makes. */
const UUID_NAMESPACE = '91633ebf1c865e33935a28061f4b480e';

const digest = (algorithm: string): Native<unknown> =>
  pure('instr', (value) => hexDigest(expectBytes(value), algorithm));

const randomHash = pure('size? hash_type?', (size = 9_999_999_999, algorithm = null) =>
  randomDigest(expectInteger(size), truthy(algorithm) ? expectText(algorithm) : 'md5'),
);

const sign = (message: Value, secret: Value): Buffer => hmacSha256(expectBytes(message), expectBytes(secret));

/** Salt's filters for digests, base64 and random values. */
export const HASHING_FILTERS: NativeTable<unknown> = {
  base64_decode: pure('instr', (value) => textOrBytes(decodeBase64(expectBytes(value)))),
  base64_encode: pure('instr', (value) => asBuffer(expectBytes(value)).toString('base64')),
  hmac: pure('string shared_secret challenge_hmac', (message, secret, challenge) =>
    sameSecret(sign(message, secret).toString('base64'), expectBytes(challenge)),
  ),
  hmac_compute: pure('string shared_secret', (message, secret) => sign(message, secret).toString('hex')),
  md5: digest('md5'),
  rand_str: randomHash,
  random_hash: randomHash,
  random_sample: pure('value size seed?', (items, size, seed = null) =>
    sample(listOf(items), expectInteger(size), seed),
  ),
  random_shuffle: pure('value seed?', (value, seed = null) => {
    const items = listOf(value);
    return sample(items, items.length, seed);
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
