import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { writeAtomic } from '../../core/atomic-write.js';
import { ConfigError, SaltError } from '../../core/errors.js';
import { type Logger, silentLogger } from '../../core/logger.js';
import { KEY_CHAIN, type KeyLink, readChain } from '../../protocol/crypto/key-chain.js';
import {
  checkKeyPair,
  ensureKeyPair,
  type KeyPair,
  parseKeyPair,
  readKeyFile,
  readKeyText,
} from '../../protocol/crypto/keys.js';
import { type EncAlgorithm, isEncAlgorithm, isSigAlgorithm, type SigAlgorithm } from '../../protocol/crypto/rsa.js';
import { signX931, TOKEN_MESSAGE } from '../../protocol/crypto/x931.js';
import { dumpJson, parseJson } from '../../value/json.js';
import { Dict, dict } from '../../value/value.js';

const CHAIN_VERSION = 1;

/** This minion's ID, and the means to prove it. */
export interface Identity {
  readonly id: string;
  readonly keys: KeyPair;
  readonly token: Buffer;
  readonly encAlgorithm: EncAlgorithm;
  readonly sigAlgorithm: SigAlgorithm;
  /** The keys that led to this one, and itself. It is empty if the key was never rotated. */
  readonly chain: readonly KeyLink[];
  /** Returns this identity, or the one that any process of this minion has rotated it to. */
  current(): Identity;
}

type Algorithms = Pick<Identity, 'encAlgorithm' | 'sigAlgorithm'>;

/** Loads the identity, makes the key pair on first use, and throws if the key is unusable. */
export async function loadIdentity(opts: Opts, log: Logger = silentLogger): Promise<Identity> {
  const identity = await readIdentity(opts, log);
  const folder = opts.get('pki_dir');
  const former = identity.chain.at(-2)?.pem;
  // A crash during a rotation can leave the public half of the key before.
  if (former && former === (await readKeyFile(join(folder, 'minion.pub'))))
    await writePublicKey(opts, identity.keys.publicPem);
  await checkKeyPair(identity.keys, folder, 'minion', log);
  return identity;
}

/** Does as `loadIdentity` does, but parses the key only when it is needed. That is slow, and a command never needs it. */
export async function readIdentity(opts: Opts, log?: Logger): Promise<Identity> {
  const [encAlgorithm, sigAlgorithm] = [opts.get('encryption_algorithm'), opts.get('signing_algorithm')];
  if (!isEncAlgorithm(encAlgorithm)) {
    throw new ConfigError(`'encryption_algorithm' must be OAEP-SHA1 or OAEP-SHA224, not '${encAlgorithm}'.`);
  }
  if (!isSigAlgorithm(sigAlgorithm)) {
    throw new ConfigError(`'signing_algorithm' must be PKCS1v15-SHA1 or PKCS1v15-SHA224, not '${sigAlgorithm}'.`);
  }
  await ensureKeyPair(opts.get('pki_dir'), 'minion', opts.get('keysize'), log);
  return identityOf(opts, { encAlgorithm, sigAlgorithm });
}

function identityOf(opts: Opts, algorithms: Algorithms): Identity {
  const path = join(opts.get('pki_dir'), 'minion.pem');
  const pem = readKeyText(path);
  let keys: KeyPair | undefined;
  let token: Buffer | undefined;
  let successor: Identity | undefined;
  const identity: Identity = {
    id: opts.get('id'),
    ...algorithms,
    get keys(): KeyPair {
      keys ??= parseKeyPair(pem, path);
      return keys;
    },
    get token(): Buffer {
      token ??= signX931(identity.keys.privateKey, TOKEN_MESSAGE);
      return token;
    },
    get chain(): readonly KeyLink[] {
      const chain = readChainFile(opts);
      return chain.slice(0, chain.findIndex((link) => link.pem === identity.keys.publicPem) + 1);
    },
    current(): Identity {
      successor ??= rotatedFrom(opts, pem, algorithms);
      return successor?.current() ?? identity;
    },
  };
  return identity;
}

/** A running minion goes on with its key when the file is lost, damaged or replaced in any other way than by rotation. */
function rotatedFrom(opts: Opts, pem: string, algorithms: Algorithms): Identity | undefined {
  try {
    const chain = readChainFile(opts);
    if (chain.length === 0 || readKeyText(join(opts.get('pki_dir'), 'minion.pem')) === pem) return undefined;
    const next = identityOf(opts, algorithms);
    return next.chain.length > 0 ? next : undefined;
  } catch (error) {
    if (error instanceof ConfigError) return undefined;
    throw error;
  }
}

function chainPath(opts: Opts): string {
  return join(opts.get('pki_dir'), 'minion_rotations.json');
}

/** A damaged file reads as empty. It matters only to a master that has not yet taken the present key. */
function readChainFile(opts: Opts): readonly KeyLink[] {
  if (!existsSync(chainPath(opts))) return [];
  try {
    const fields = parseJson(readKeyText(chainPath(opts)).trim());
    return fields instanceof Dict && fields.get('version') === CHAIN_VERSION ? readChain(fields.get('keys')) : [];
  } catch (error) {
    if (error instanceof SaltError) return [];
    throw error;
  }
}

export function writeChain(opts: Opts, chain: readonly KeyLink[]): Promise<void> {
  const text = dumpJson(dict({ version: CHAIN_VERSION, keys: KEY_CHAIN.write(chain) }));
  return writeAtomic(chainPath(opts), `${text}\n`, { mode: 0o644, durable: true });
}

export function writePublicKey(opts: Opts, publicPem: string): Promise<void> {
  return writeAtomic(join(opts.get('pki_dir'), 'minion.pub'), `${publicPem}\n`, { mode: 0o644, durable: true });
}
