// Passwords are hashed here, so that neither the server nor its log sees them.
import { createHash, createHmac, pbkdf2Sync, randomBytes } from 'node:crypto';
import { ArgumentError } from '../../core/errors.js';
import { Param } from '../../plugin/params.js';

type Method = 'md5' | 'scram-sha-256';

const MD5_HASH = /^md5[0-9a-f]{32}$/;
const SCRAM_HASH = /^SCRAM-SHA-256\$(\d+):([^$]+)\$[^:]+:.+$/;

export const encrypted = new Param<Method>(
  'How the password is hashed; `md5` by default',
  'md5 | scram-sha-256',
  (value) => {
    if (value === true || value === 'md5') return 'md5';
    if (value === 'scram-sha-256') return value;
    throw new ArgumentError('must be md5 or scram-sha-256, as PostgreSQL stores only hashed passwords');
  },
).optional();

function md5(role: string, password: string): string {
  return `md5${createHash('md5').update(`${password}${role}`).digest('hex')}`;
}

/** SASLprep, of RFC 4013. PostgreSQL uses a password that it forbids as it is. */
function prepared(password: string): string {
  const mapped = password
    .replace(/[\p{Zs}\u200b]/gu, ' ')
    .replace(/[\u00ad\u1806\u2060\ufeff]|\u034f|[\u180b-\u180d]|\u200c|\u200d|[\ufe00-\ufe0f]/g, '')
    .normalize('NFKC');
  return mapped === '' || /\p{C}/u.test(mapped) ? password : mapped;
}

function scram(password: string, salt: Buffer = randomBytes(16), iterations = 4096): string {
  const salted = pbkdf2Sync(prepared(password), salt, iterations, 32, 'sha256');
  const key = (purpose: string): Buffer => createHmac('sha256', salted).update(purpose).digest();
  const stored = createHash('sha256').update(key('Client Key')).digest('base64');
  return `SCRAM-SHA-256$${iterations}:${salt.toString('base64')}$${stored}:${key('Server Key').toString('base64')}`;
}

function isHash(password: string): boolean {
  return MD5_HASH.test(password) || SCRAM_HASH.test(password);
}

/** A password that is a hash already is kept. */
export function hashPassword(role: string, password: string, method: Method | null): string {
  if (isHash(password)) return password;
  return method === 'scram-sha-256' ? scram(password) : md5(role, password);
}

/** With no method asked for, either will do, so a SCRAM hash is not replaced by a weaker one of the same password. */
export function matchesHash(role: string, password: string, method: Method | null, stored: string): boolean {
  if (isHash(password)) return password === stored;
  const [, iterations, salt] = SCRAM_HASH.exec(stored) ?? [];
  if (salt === undefined) return method !== 'scram-sha-256' && stored === md5(role, password);
  return method !== 'md5' && stored === scram(password, Buffer.from(salt, 'base64'), Number(iterations));
}
