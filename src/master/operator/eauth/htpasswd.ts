import { createHash } from 'node:crypto';
import { ConfigError } from '../../../core/errors.js';
import { sameText } from './backend.js';

const CRYPT_DIGITS = './0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz';
const BCRYPT = /^\$2[aby]\$(0[4-9]|[12]\d|3[01])\$[./A-Za-z\d]{53}$/;
const MD5_CRYPT_ROUNDS = 1000;
/** The format writes its digest's bytes in these groups. */
const MD5_CRYPT_GROUPS = [[0, 6, 12], [1, 7, 13], [2, 8, 14], [3, 9, 15], [4, 10, 5], [11]];

/** Returns whether the password fits a hash that Apache's `htpasswd` wrote. `place` names the hash's file and line. */
export async function fitsHtpasswd(password: string, hash: string, place: string): Promise<boolean> {
  if (BCRYPT.test(hash)) return (await import('bcryptjs')).compare(password, hash);
  if (hash.startsWith('{SHA}')) return sameText(hash, `{SHA}${createHash('sha1').update(password).digest('base64')}`);
  const salt = /^\$apr1\$([^$]{0,8})\$/.exec(hash)?.[1];
  if (salt !== undefined) return sameText(hash, `$apr1$${salt}$${apacheMd5(Buffer.from(password), salt)}`);
  throw new ConfigError(
    `The entry in ${place} is not a bcrypt, MD5 or SHA-1 hash. Write it again with \`htpasswd -B\`.`,
  );
}

function md5(...parts: readonly (string | Buffer)[]): Buffer {
  return parts.reduce((hash, part) => hash.update(part), createHash('md5')).digest();
}

function apacheMd5(password: Buffer, salt: string): string {
  const lengthBits = [...password.length.toString(2)].reverse();
  let digest = md5(
    password,
    `$apr1$${salt}`,
    Buffer.alloc(password.length, md5(password, salt, password)),
    ...lengthBits.map((bit) => (bit === '1' ? '\0' : password.subarray(0, 1))),
  );
  for (let round = 0; round < MD5_CRYPT_ROUNDS; round++) {
    const [first, last] = round % 2 ? [password, digest] : [digest, password];
    digest = md5(first, round % 3 ? salt : '', round % 7 ? password : '', last);
  }
  return MD5_CRYPT_GROUPS.map((group) => {
    const bits = group.reduce((sum, at) => (sum << 8) | digest.readUInt8(at), 0);
    return Array.from({ length: group.length + 1 }, (_, place) => CRYPT_DIGITS[(bits >> (6 * place)) & 63]).join('');
  }).join('');
}
