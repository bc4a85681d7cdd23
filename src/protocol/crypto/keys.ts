import {
  createHash,
  createPrivateKey,
  createPublicKey,
  generateKeyPair,
  type KeyObject,
  sign,
  verify,
} from 'node:crypto';
import { readFileSync, statSync } from 'node:fs';
import { link, mkdir, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { syncFolder, temporaryBeside, writeAtomic } from '../../core/atomic-write.js';
import { ConfigError, errorCode } from '../../core/errors.js';
import { type Logger, silentLogger } from '../../core/logger.js';
import { asideName, explainFileError } from '../../core/own-files.js';

const SMALLEST_KEY_BITS = 2048;
const LARGEST_KEY_BITS = 16384;
/** These 24 bytes, in base64, wrap a 2048-bit RSA key as SubjectPublicKeyInfo. */
const SPKI_2048_HEADER = 'MIIBIjANBgkqhkiG9w0BAQEFAAOCAQ8A';
const OTHERS_MAY_READ = 0o004;
const OTHERS_MAY_ENTER = 0o001;
const NEW_KEY_ADVICE =
  "A minion's new key needs salt-key -d and then -a on the master. A master's needs minion_master.pub removed on every minion.";

export interface KeyPair {
  readonly privateKey: KeyObject;
  readonly publicKey: KeyObject;
  /** The protocol carries the public key as SPKI, with no final newline. */
  readonly publicPem: string;
}

/** Returns the form in which keys are sent and compared: trimmed, which drops a byte order mark, with Unix line ends. */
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

/** Makes `<name>.pem` and `<name>.pub` where they are missing. No existing key is overwritten. */
export async function ensureKeyPair(
  folder: string,
  name: string,
  bits: number,
  log: Logger = silentLogger,
): Promise<void> {
  const [privatePath, publicPath] = [join(folder, `${name}.pem`), join(folder, `${name}.pub`)];
  const [privatePem, oldPublicPem] = [await readKeyFile(privatePath), await readKeyFile(publicPath)];
  if (privatePem !== undefined && oldPublicPem !== undefined) return;
  await mkdir(folder, { recursive: true, mode: 0o700 });
  if (privatePem === undefined) await createPrivateKeyFile(privatePath, bits);
  const pair = readKeyPair(privatePath);
  // The public half of a damaged key would match it from now on, and so hide the damage.
  requireSound(pair, privatePath);
  const { publicPem } = pair;
  if (oldPublicPem !== undefined && oldPublicPem !== publicPem) {
    const aside = asideName(publicPath);
    await writeAtomic(aside, `${oldPublicPem}\n`, { mode: 0o644 });
    log.warn(`${privatePath} was missing, so a new key was made. The old public key is in ${aside}. ${NEW_KEY_ADVICE}`);
  }
  await writeAtomic(publicPath, `${publicPem}\n`, { mode: 0o644 });
  await syncFolder(folder);
}

/** Reads a private key's file. The public half is derived from it, so the two cannot disagree. */
export function readKeyPair(path: string): KeyPair {
  return parseKeyPair(readKeyText(path), path);
}

export function readKeyText(path: string): string {
  try {
    return readFileSync(path, 'utf8');
  } catch (error) {
    throw unreadable(path, error);
  }
}

/** `path` is where the private key's text came from, for the error. */
export function parseKeyPair(privatePem: string, path: string): KeyPair {
  const privateKey = parsePrivateKey(normalisePem(privatePem), path);
  const publicKey = createPublicKey(privateKey);
  return { privateKey, publicKey, publicPem: spkiOf(publicKey) };
}

/** A daemon calls this as it starts. It throws if the key cannot sign, and warns of what is wrong with its files. */
export async function checkKeyPair(pair: KeyPair, folder: string, name: string, log: Logger): Promise<void> {
  const [privatePath, publicPath] = [join(folder, `${name}.pem`), join(folder, `${name}.pub`)];
  const publicPem = (await readKeyFile(publicPath)) ?? '';
  if (publicPem !== pair.publicPem) {
    requireSound(pair, privatePath);
    const stated = parsePublicKey(publicPem);
    if (!stated || spkiOf(stated) !== pair.publicPem) {
      log.warn(
        `${publicPath} is not the public half of ${privatePath}: ${stated ? 'it is another key' : keyFault(publicPem)}. ` +
          'The private key is used, so the fingerprint shown for this one is wrong. ' +
          `If the private key is the right one, move ${publicPath} away and restart. If not, restore it.`,
      );
    }
  }
  if (statSync(privatePath).mode & OTHERS_MAY_READ && statSync(folder).mode & OTHERS_MAY_ENTER) {
    log.warn(`Every user can read the private key ${privatePath}. Run: chmod 400 ${privatePath}`);
  }
}

/** Throws and warns as `ensureKeyPair` and then `checkKeyPair` would, but makes no file. */
export async function reviewKeyPair(folder: string, name: string, bits: number, log: Logger): Promise<void> {
  const path = join(folder, `${name}.pem`);
  const [privatePem, publicPem] = [await readKeyFile(path), await readKeyFile(join(folder, `${name}.pub`))];
  if (privatePem === undefined) requireKeySize(bits);
  else if (publicPem === undefined) requireSound(readKeyPair(path), path);
  else await checkKeyPair(readKeyPair(path), folder, name, log);
}

/** Returns undefined if there is no such file. */
export async function readKeyFile(path: string): Promise<string | undefined> {
  try {
    return normalisePem(await readFile(path, 'utf8'));
  } catch (error) {
    if (errorCode(error) === 'ENOENT') return undefined;
    throw unreadable(path, error);
  }
}

/** Says what is wrong with a key that could not be parsed. It quotes nothing of the text. */
export function keyFault(pem: string, wanted: 'PUBLIC' | 'PRIVATE' = 'PUBLIC'): string {
  const kind = /^-----BEGIN (?:[A-Z]+ )?(PUBLIC|PRIVATE) KEY-----$/m.exec(pem)?.[1];
  if (pem === '') return 'it is empty';
  if (!kind) return 'it is not a key in PEM form';
  if (kind !== wanted) return `it is a ${kind.toLowerCase()} key`;
  if (!/^-----END .* KEY-----$/m.test(pem)) return 'it is cut short';
  if (/^(?:-----BEGIN |Proc-Type: 4,)ENCRYPTED/m.test(pem)) return 'it has a passphrase';
  return 'its content is damaged, or is another kind of key';
}

function unreadable(path: string, cause: unknown): ConfigError {
  return new ConfigError(`Cannot read the key ${path}: ${explainFileError(path, cause)}`, { cause });
}

function unusablePrivateKey(path: string, fault: string): ConfigError {
  return new ConfigError(
    `${path} is not an RSA private key that can be used: ${fault}. ` +
      `Restore it from a backup, or move it away to have a new key made. ${NEW_KEY_ADVICE}`,
  );
}

function parsePrivateKey(pem: string, path: string): KeyObject {
  try {
    const key = createPrivateKey({ key: pem, passphrase: '' });
    if (key.asymmetricKeyType === 'rsa') return key;
  } catch {
    // OpenSSL's message names no cause that an operator could act on.
  }
  throw unusablePrivateKey(path, keyFault(pem, 'PRIVATE'));
}

/** One changed character can leave a private key that parses, but has another public half and cannot sign. */
function requireSound({ privateKey, publicKey }: KeyPair, path: string): void {
  const message = Buffer.from('test');
  try {
    if (verify('sha256', message, publicKey, sign('sha256', message, privateKey))) return;
  } catch {
    // OpenSSL refuses some damaged keys outright.
  }
  throw unusablePrivateKey(path, 'its content is damaged');
}

function spkiOf(publicKey: KeyObject): string {
  return String(publicKey.export({ type: 'spki', format: 'pem' })).trim();
}

function requireKeySize(bits: number): void {
  if (bits >= SMALLEST_KEY_BITS && bits <= LARGEST_KEY_BITS) return;
  throw new ConfigError(`The key size must be from ${SMALLEST_KEY_BITS} to ${LARGEST_KEY_BITS} bits, not ${bits}.`);
}

export async function newPrivatePem(bits: number): Promise<string> {
  requireKeySize(bits);
  const { privateKey } = await promisify(generateKeyPair)('rsa', { modulusLength: bits });
  return String(privateKey.export({ type: 'pkcs1', format: 'pem' }));
}

async function createPrivateKeyFile(path: string, bits: number): Promise<void> {
  const candidate = temporaryBeside(path);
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
