import * as crypto from 'node:crypto';
import { promisify } from 'node:util';

const OAEP_HASHES = { 'OAEP-SHA1': 'sha1', 'OAEP-SHA224': 'sha224' } as const;
const SIGNATURE_HASHES = { 'PKCS1v15-SHA1': 'sha1', 'PKCS1v15-SHA224': 'sha224' } as const;

export type EncAlgorithm = keyof typeof OAEP_HASHES;
export type SigAlgorithm = keyof typeof SIGNATURE_HASHES;

/** A message that names no algorithm means these. */
export const DEFAULT_ENC_ALGORITHM: EncAlgorithm = 'OAEP-SHA1';
export const DEFAULT_SIG_ALGORITHM: SigAlgorithm = 'PKCS1v15-SHA1';

export function isEncAlgorithm(name: unknown): name is EncAlgorithm {
  return typeof name === 'string' && Object.hasOwn(OAEP_HASHES, name);
}

export function isSigAlgorithm(name: unknown): name is SigAlgorithm {
  return typeof name === 'string' && Object.hasOwn(SIGNATURE_HASHES, name);
}

export function encrypt(publicKey: crypto.KeyObject, plain: string | Uint8Array, algorithm: EncAlgorithm): Buffer {
  return crypto.publicEncrypt({ key: publicKey, oaepHash: OAEP_HASHES[algorithm] }, Buffer.from(plain));
}

/** Returns undefined if the block was not encrypted to this key with this algorithm. */
export function decrypt(privateKey: crypto.KeyObject, block: Uint8Array, algorithm: EncAlgorithm): Buffer | undefined {
  try {
    return crypto.privateDecrypt({ key: privateKey, oaepHash: OAEP_HASHES[algorithm] }, block);
  } catch {
    return undefined;
  }
}

export type Decrypter = (block: Uint8Array, algorithm: EncAlgorithm) => Promise<Buffer | undefined>;

/** This is `decrypt` on libuv's pool. Only Web Crypto offers that, and it lacks SHA-224, which stays on this thread. */
export async function pooledDecrypter(privateKey: crypto.KeyObject): Promise<Decrypter> {
  const { subtle } = crypto.webcrypto;
  const oaep = { name: 'RSA-OAEP', hash: 'SHA-1' };
  const der = privateKey.export({ type: 'pkcs8', format: 'der' });
  const key = await subtle.importKey('pkcs8', der, oaep, false, ['decrypt']);
  return async (block, algorithm) => {
    if (algorithm !== 'OAEP-SHA1') return decrypt(privateKey, block, algorithm);
    return subtle.decrypt(oaep, key, block).then(
      (plain) => Buffer.from(plain),
      () => undefined,
    );
  };
}

/** The signature is made on libuv's pool. */
export function sign(privateKey: crypto.KeyObject, data: Uint8Array, algorithm: SigAlgorithm): Promise<Buffer> {
  return promisify(crypto.sign)(SIGNATURE_HASHES[algorithm], data, privateKey);
}

/** This serves where waiting would reorder messages. It holds the thread for about a millisecond. */
export function signSync(privateKey: crypto.KeyObject, data: Uint8Array, algorithm: SigAlgorithm): Buffer {
  return crypto.sign(SIGNATURE_HASHES[algorithm], data, privateKey);
}

export function verify(
  publicKey: crypto.KeyObject,
  data: Uint8Array,
  signature: Uint8Array,
  algorithm: SigAlgorithm,
): boolean {
  return crypto.verify(SIGNATURE_HASHES[algorithm], data, publicKey, signature);
}
