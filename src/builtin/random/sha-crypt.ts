import { createHash } from 'node:crypto';

export const CRYPT_ALPHABET = './0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';

const ROUNDS = 5000;

/** A password hash for /etc/shadow, by the "Unix crypt using SHA-256 and SHA-512" specification. */
export function shaCrypt(password: Buffer, fullSalt: string, algorithm: 'sha256' | 'sha512'): string {
  const salt = Buffer.from(fullSalt).subarray(0, 16);
  const digest = (parts: readonly Buffer[]): Buffer =>
    parts.reduce((hash, part) => hash.update(part), createHash(algorithm)).digest();
  const repeated = (part: Buffer, times: number): Buffer[] => new Array<Buffer>(times).fill(part);
  const alternate = digest([password, salt, password]);
  const byBit: Buffer[] = [];
  for (let bits = password.length; bits > 0; bits >>= 1) byBit.push(bits & 1 ? alternate : password);
  let result = digest([password, salt, Buffer.alloc(password.length, alternate), ...byBit]);
  const key = Buffer.alloc(password.length, digest(repeated(password, password.length)));
  const saltSequence = Buffer.alloc(salt.length, digest(repeated(salt, 16 + result.readUInt8(0))));
  for (let round = 0; round < ROUNDS; round++) {
    const middle = [...(round % 3 ? [saltSequence] : []), ...(round % 7 ? [key] : [])];
    result = digest(round % 2 ? [key, ...middle, result] : [result, ...middle, key]);
  }
  return `$${algorithm === 'sha256' ? 5 : 6}$${salt}$${encode(result)}`;
}

/** The digest is cut in thirds and read across them, starting from a different third each time. */
function encode(digest: Buffer): string {
  const third = Math.floor(digest.length / 3);
  const turn = digest.length === 64 ? 1 : 2;
  const digits = (bits: number, count: number): string =>
    Array.from({ length: count }, (_, at) => CRYPT_ALPHABET[(bits >> (6 * at)) & 63]).join('');
  const groups = Array.from({ length: third }, (_, row) => {
    const bytes = [0, 1, 2].map((column) => digest.readUInt8(row + third * ((column + row * turn) % 3)));
    return digits(Buffer.from(bytes).readUIntBE(0, 3), 4);
  });
  const left = digest.length - 3 * third;
  return groups.join('') + digits(digest.readUIntLE(3 * third, left), left + 1);
}
