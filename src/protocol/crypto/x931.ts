import { constants, createHash, type KeyObject, privateEncrypt, publicDecrypt } from 'node:crypto';

/** A minion's `tok` is its X9.31 signature of this. */
export const TOKEN_MESSAGE = 'salt';

/** Returns what the inner `sig` of a sign-in reply signs. */
export function keyDigest(keyString: string): string {
  return createHash('sha256').update(keyString).digest('hex');
}

/** Signs an unhashed message with ANSI X9.31. Node's own padding insists on a hash ID, so the block is built here. */
export function signX931(privateKey: KeyObject, message: string): Buffer {
  const modulus = modulusOf(privateKey);
  const block = padded(message, modulus.length);
  const signature = toBigInt(privateEncrypt({ key: privateKey, padding: constants.RSA_NO_PADDING }, block));
  const n = toBigInt(modulus);
  const smaller = signature * 2n < n ? signature : n - signature;
  return Buffer.from(smaller.toString(16).padStart(modulus.length * 2, '0'), 'hex');
}

export function verifyX931(publicKey: KeyObject, message: string, signature: Uint8Array): boolean {
  const modulus = modulusOf(publicKey);
  if (signature.length !== modulus.length || modulus.compare(signature) <= 0) return false;
  const recovered = toBigInt(publicDecrypt({ key: publicKey, padding: constants.RSA_NO_PADDING }, signature));
  const block = (recovered & 0xfn) === 0xcn ? recovered : toBigInt(modulus) - recovered;
  return block === toBigInt(padded(message, modulus.length));
}

function padded(message: string, size: number): Buffer {
  const block = Buffer.alloc(size, 0xbb);
  const start = size - 1 - Buffer.byteLength(message);
  block[0] = 0x6b;
  block[start - 1] = 0xba;
  block.write(message, start);
  block[size - 1] = 0xcc;
  return block;
}

function modulusOf(key: KeyObject): Buffer {
  return Buffer.from(key.export({ format: 'jwk' }).n ?? '', 'base64url');
}

function toBigInt(bytes: Buffer): bigint {
  return BigInt(`0x${bytes.toString('hex')}`);
}
