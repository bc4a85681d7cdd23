import { createHash, createPrivateKey, createPublicKey, generateKeyPair, type KeyObject } from 'node:crypto';
import { promisify } from 'node:util';
import { CommandError } from '../../core/errors.js';
import type { Value } from '../../value/value.js';
import { type Asn1, attempt, bytesOf, decode, encode, isA, partAt } from './der.js';
import { encodingOf, findPem, isPem, isPrivateKeyLabel, sourceBytes, unwrap } from './pem.js';
import { isPkcs12, readPkcs12, WrongPassphrase, writePkcs12 } from './pkcs12.js';

export const KEY_ALGORITHMS = ['rsa', 'ec', 'ed25519', 'ed448'] as const;
export const KEY_ENCODINGS = ['der', 'pem', 'pkcs12'] as const;
type KeyAlgorithm = (typeof KEY_ALGORITHMS)[number];

/** The first of each is the default. */
const SIZES: Partial<Record<KeyAlgorithm, readonly number[]>> = { rsa: [2048, 3072, 4096], ec: [256, 384, 521] };

export class MissingPassphrase extends CommandError {}
export class NeedlessPassphrase extends CommandError {}
export class NotAPrivateKey extends CommandError {}

interface StoredKey {
  readonly key: KeyObject;
  readonly encoding: (typeof KEY_ENCODINGS)[number];
}

function isEncrypted(key: Asn1): boolean {
  return isA(partAt(key, 0), 'SEQUENCE') && isA(partAt(key, 1), 'OCTETSTRING');
}

export function parsePrivateKey(bytes: Buffer, passphrase: string | null): StoredKey {
  if (isPkcs12(bytes)) {
    const { key } = readPkcs12(bytes, passphrase);
    if (!key) throw new NotAPrivateKey('PKCS12-encoded blob does not contain a private key.');
    return { key: createPrivateKey({ key, format: 'der', type: 'pkcs8' }), encoding: 'pkcs12' };
  }
  const [encoding, pem] = [encodingOf(bytes), findPem(bytes, isPrivateKeyLabel)];
  const encrypted = pem
    ? /BEGIN ENCRYPTED|4,ENCRYPTED/.test(pem.toString())
    : attempt(() => isEncrypted(decode(bytes)));
  if (encrypted && !passphrase) throw new MissingPassphrase('Private key is encrypted. Please provide a password.');
  const open = (type: 'pkcs8' | 'pkcs1' | 'sec1'): KeyObject | undefined =>
    attempt(() => createPrivateKey({ key: pem ?? bytes, format: encoding, type, passphrase: passphrase ?? '' }));
  const key = open('pkcs8') ?? open('pkcs1') ?? open('sec1');
  if (!key && encrypted) throw new WrongPassphrase();
  if (key?.type !== 'private') {
    throw new NotAPrivateKey(
      isPem(bytes)
        ? 'Could not load PEM-encoded private key'
        : 'Could not deserialize binary data, neither as DER nor PKCS#12.',
    );
  }
  if (passphrase && !encrypted) throw new NeedlessPassphrase('Private key is unencrypted. Please remove the password.');
  return { key, encoding };
}

export function loadPrivateKey(source: Value, passphrase: string | null): KeyObject {
  return parsePrivateKey(sourceBytes(source), passphrase).key;
}

export function parsePublicKey(bytes: Buffer): KeyObject {
  const open = (type: 'spki' | 'pkcs1'): KeyObject | undefined =>
    attempt(() => createPublicKey({ key: unwrap(bytes, 'PUBLIC KEY'), format: 'der', type }));
  const key = open('spki') ?? open('pkcs1');
  if (!key) throw new CommandError(`Could not load ${encodingOf(bytes).toUpperCase()}-encoded public key.`);
  return key;
}

/** The SubjectPublicKeyInfo of a public or private key. */
export function publicInfo(key: KeyObject): Asn1 {
  return decode((key.type === 'private' ? createPublicKey(key) : key).export({ type: 'spki', format: 'der' }));
}

export function publicKeyOf(info: Asn1): KeyObject {
  return parsePublicKey(encode(info));
}

export function sameKey(a: Asn1, b: Asn1): boolean {
  return keyIdentifier(a).equals(keyIdentifier(b));
}

export function keyIdentifier(info: Asn1): Buffer {
  return createHash('sha1')
    .update(bytesOf(partAt(info, 1)).subarray(1))
    .digest();
}

export function sizeOfKey({ asymmetricKeyDetails: details }: KeyObject): number | null {
  return details?.modulusLength ?? (Number(/\d{3}/.exec(details?.namedCurve ?? '')?.[0]) || null);
}

/** Null for the algorithms that have only one size. */
export function wantedSize(algo: KeyAlgorithm, keysize: number | null): number | null {
  if (keysize && !SIZES[algo]) throw new CommandError(`keysize is an invalid parameter for ${algo}`);
  return keysize || (SIZES[algo]?.[0] ?? null);
}

export async function generateKey(algo: KeyAlgorithm, keysize: number | null): Promise<KeyObject> {
  const [size, sizes, generate] = [wantedSize(algo, keysize) ?? 0, SIZES[algo], promisify(generateKeyPair)];
  if (sizes && !sizes.includes(size)) {
    throw new CommandError(
      `${algo.toUpperCase()} key size must be either ${sizes[0]}, ${sizes[1]} or ${sizes[2]} bits.`,
    );
  }
  if (algo === 'rsa') return (await generate(algo, { modulusLength: size })).privateKey;
  if (algo === 'ec') return (await generate(algo, { namedCurve: `P-${size}` })).privateKey;
  return (await (algo === 'ed448' ? generate(algo, {}) : generate(algo, {}))).privateKey;
}

interface KeyFormat {
  readonly encoding: StoredKey['encoding'];
  readonly passphrase: string | null;
  readonly pkcs12_encryption_compat: boolean;
}

export function pkcs8Of(key: KeyObject): Buffer {
  return key.export({ type: 'pkcs8', format: 'der' });
}

export function encodePrivateKey(key: KeyObject, { encoding, passphrase, ...format }: KeyFormat): Buffer {
  if (encoding === 'pkcs12') {
    const held = { key: pkcs8Of(key), certificates: [], friendlyName: null };
    return writePkcs12(held, passphrase, format.pkcs12_encryption_compat);
  }
  const options = { type: 'pkcs8', ...(passphrase ? { cipher: 'aes-256-cbc', passphrase } : {}) } as const;
  return encoding === 'der'
    ? key.export({ ...options, format: 'der' })
    : Buffer.from(key.export({ ...options, format: 'pem' }));
}
