import { createHash, createPrivateKey, createPublicKey, generateKeyPair, type KeyObject } from 'node:crypto';
import { link, mkdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { syncFolder, writeAtomic } from '../../core/atomic-write.js';
import { ConfigError, errorCode, messageOf } from '../../core/errors.js';
import { newNonce } from './cipher.js';

const SMALLEST_KEY_BITS = 2048;
const LARGEST_KEY_BITS = 16384;
/** These 24 bytes, in base64, wrap a 2048-bit RSA key as SubjectPublicKeyInfo. */
const SPKI_2048_HEADER = 'MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8A';

export interface KeyPair {
  readonly privateKey: KeyObject;
  readonly publicKey: KeyObject;
  /** The protocol carries the public key as SPKI, with no final newline. */
  readonly publicPem: string;
}

/** Returns the form in which keys are sent and compared: trimmed, with Unix line ends. */
export function normalisePem(pem: string): string {
  return pem.replace(/\r\n?/g, '\n').trim();
}

/** Returns undefined unless the text is an RSA public key of 2048 to 16384 bits. */
export function parsePublicKey(pem: string): KeyObject | undefined {
  const text = normalisePem(pem);
  if (!/^-----BEGIN (RSA )?PUBLIC KEY-----\n/.test(text)) return undefined;
  try {
    const key = importUsualKey(text) ?? createPublicKey(text);
    const bits = key.asymmetricKeyDetails?.modulusLength ?? 0;
    return key.asymmetricKeyType === 'rsa' && bits >= SMALLEST_KEY_BITS && bits <= LARGEST_KEY_BITS ? key : undefined;
  } catch {
    return undefined;
  }
}

/** OpenSSL 3 takes longer to recognise a PEM than to use its key, so the form that nearly all minions have skips that. */
function importUsualKey(pem: string): KeyObject | undefined {
  const body = /^-----BEGIN PUBLIC KEY-----\n([A-Za-z0-9+/\n]+)\n-----END PUBLIC KEY-----$/
    .exec(pem)?.[1]
    ?.replaceAll('\n', '');
  if (!body?.startsWith(SPKI_2048_HEADER)) return undefined;
  return createPublicKey({
    key: Buffer.from(body.slice(SPKI_2048_HEADER.length), 'base64'),
    format: 'der',
    type: 'pkcs1',
  });
}

/** Returns the hash of the PEM's base64 lines in colon-separated hex, as `key.finger` and `master_finger` have it. */
export function fingerprint(pem: string, hashType = 'sha256'): string {
  const lines = normalisePem(pem).split('\n').slice(1, -1);
  const hash = createHash(hashType);
  for (const line of lines) if (line.trim() !== '') hash.update(`${line}\n`);
  return hash.digest('hex').replace(/..(?!$)/g, '$&:');
}

/** Makes `<name>.pem` and `<name>.pub` where they are missing. An existing private key is never replaced. */
export async function ensureKeyPair(folder: string, name: string, bits: number): Promise<void> {
  await mkdir(folder, { recursive: true, mode: 0o700 });
  const [privatePath, publicPath] = [join(folder, `${name}.pem`), join(folder, `${name}.pub`)];
  if ((await readKeyFile(privatePath)) === undefined) await createPrivateKeyFile(privatePath, bits);
  else if ((await readKeyFile(publicPath)) !== undefined) return;
  const { publicPem } = await readKeyPair(folder, name);
  await writeAtomic(publicPath, `${publicPem}\n`, { mode: 0o644 });
  await syncFolder(folder);
}

/** Reads `<name>.pem`. The public half is derived from it, so the two cannot disagree. */
export async function readKeyPair(folder: string, name: string): Promise<KeyPair> {
  const path = join(folder, `${name}.pem`);
  return parseKeyPair(await readFile(path, 'utf8'), path);
}

/** `path` is where the private key's text came from, for the error. */
export function parseKeyPair(privatePem: string, path: string): KeyPair {
  const privateKey = parsePrivateKey(privatePem, path);
  const publicKey = createPublicKey(privateKey);
  return { privateKey, publicKey, publicPem: String(publicKey.export({ type: 'spki', format: 'pem' })).trim() };
}

/** Returns undefined if there is no such file. */
export async function readKeyFile(path: string): Promise<string | undefined> {
  try {
    return normalisePem(await readFile(path, 'utf8'));
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw new ConfigError(`Cannot read the key ${path}: ${messageOf(error)}`, { cause: error });
  }
}

function parsePrivateKey(pem: string, path: string): KeyObject {
  const unusable = `${path} is not an RSA private key without a passphrase. Restore it, or remove it to make a new key.`;
  let key: KeyObject;
  try {
    key = createPrivateKey({ key: normalisePem(pem), passphrase: '' });
  } catch (cause) {
    throw new ConfigError(unusable, { cause });
  }
  if (key.asymmetricKeyType !== 'rsa') throw new ConfigError(unusable);
  return key;
}

export async function newPrivatePem(bits: number): Promise<string> {
  if (!(bits >= SMALLEST_KEY_BITS && bits <= LARGEST_KEY_BITS)) {
    throw new ConfigError(`The key size must be from ${SMALLEST_KEY_BITS} to ${LARGEST_KEY_BITS} bits, not ${bits}.`);
  }
  const { privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: bits });
  return String(privateKey.export({ type: 'pkcs1', format: 'pem' }));
}

async function createPrivateKeyFile(path: string, bits: number): Promise<void> {
  const candidate = `${path}.${newNonce()}`;
  await writeAtomic(candidate, await newPrivatePem(bits), { mode: 0o400 });
  try {
    // Unlike a rename, a link fails if a daemon and a command both make a key: the first one stands.
    await link(candidate, path);
  } catch (error) {
    if (errorCode(error) !== 'EEXIST') throw error;
  } finally {
    await rm(candidate);
  }
}
