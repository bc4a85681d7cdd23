/** The record of the master's rotations. It is one file in `pki_dir`, and the same text in the store of a cluster. */

import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { ConfigError, messageOf, SaltError } from '../../../core/errors.js';
import { Cipher, newKeyString } from '../../../protocol/crypto/cipher.js';
import { keysFrom, nextLink } from '../../../protocol/crypto/key-chain.js';
import { type KeyPair, parseKeyPair, readKeyText } from '../../../protocol/crypto/keys.js';
import { decrypt, encrypt } from '../../../protocol/crypto/rsa.js';
import { dumpJson, parseJson } from '../../../value/json.js';
import { list, mapping, number, optional, record, storedAs, type TypeOf, text } from '../../../value/shape.js';

const FORMAT_VERSION = 1;
const WRAPPING = 'OAEP-SHA224';

const rotatedKey = record({
  pem: text,
  signature: text,
  /** The private key, sealed under `wrapped`, which only the key before it opens. Both are in base64. */
  sealed: optional(text),
  wrapped: optional(text),
  /** The key's stored signature, under `master_use_pubkey_signature`. */
  pubSig: storedAs('pub_sig', optional(text)),
});
/** `keys` is a chain, of which the first `retired` are no longer served. */
const rotations = record({ keys: list(rotatedKey), retired: number });
export type Rotations = TypeOf<typeof rotations>;

export function rotationsPath(opts: Opts): string {
  return join(opts.get('pki_dir'), 'master_rotations.json');
}

/** Returns undefined if the key was never rotated. */
export function readRotations(opts: Opts): Rotations | undefined {
  const path = rotationsPath(opts);
  return existsSync(path) ? parseRotations(readKeyText(path), path) : undefined;
}

export function parseRotations(json: string, where: string): Rotations {
  try {
    const fields = mapping.read(parseJson(json.trim()), 'it');
    if (fields.get('version') !== FORMAT_VERSION) throw new SaltError('it is from a later release.');
    const read = rotations.read(fields, 'it');
    if (read.retired >= 0 && read.retired < read.keys.length) return read;
    throw new SaltError('it has no key in service.');
  } catch (error) {
    throw damaged(where, messageOf(error));
  }
}

export function rotationsText(given: Rotations): string {
  return `${dumpJson(rotations.write(given).set('version', FORMAT_VERSION))}\n`;
}

/** Returns the record with one more key, for which `newest` vouches. */
export function withKey(before: Rotations, newest: KeyPair, privatePem: string, pubSig?: string): Rotations {
  const keyString = newKeyString();
  const key = {
    ...nextLink('master', newest, parseKeyPair(privatePem, 'The new key').publicPem),
    sealed: new Cipher(keyString).seal(privatePem).toString('base64'),
    wrapped: encrypt(newest.publicKey, keyString, WRAPPING).toString('base64'),
    pubSig,
  };
  return { ...before, keys: [...before.keys, key] };
}

/** Returns `own`, which must be in the record, and each key after it. */
export function pairsFrom({ keys }: Rotations, own: KeyPair, where: string): KeyPair[] {
  const vouchedFor = keysFrom('master', keys, (pem) => pem === own.publicPem);
  const pairs = [own];
  for (const { pem, sealed = '', wrapped = '' } of keys.slice(keys.findIndex((key) => key.pem === own.publicPem) + 1)) {
    const keyString = decrypt((pairs.at(-1) ?? own).privateKey, Buffer.from(wrapped, 'base64'), WRAPPING);
    const privatePem = keyString && new Cipher(keyString.toString()).open(Buffer.from(sealed, 'base64'));
    const pair = typeof privatePem === 'string' ? parseKeyPair(privatePem, where) : undefined;
    if (pair?.publicPem !== pem || !vouchedFor.includes(pem)) {
      throw damaged(where, 'a key does not follow from the one before it.');
    }
    pairs.push(pair);
  }
  return pairs;
}

/** Returns whether one record has all that another has, and more. */
export function goesBeyond(later: Rotations, earlier: Rotations): boolean {
  const covers = earlier.keys.every(({ pem }) => later.keys.some((key) => key.pem === pem));
  const more = later.keys.length + later.retired > earlier.keys.length + earlier.retired;
  return covers && more && later.retired >= earlier.retired;
}

function damaged(where: string, fault: string): ConfigError {
  return new ConfigError(
    `The record of the master's keys in ${where} cannot be used: ${fault} ` +
      'Restore it from a backup or another master. Minions that have moved to a newer key need it.',
  );
}
