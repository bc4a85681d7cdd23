import type { KeyObject } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { ConfigError } from '../../../core/errors.js';
import type { Logger } from '../../../core/logger.js';
import {
  checkKeyPair,
  ensureKeyPair,
  type KeyPair,
  normalisePem,
  readKeyPair,
  readKeyText,
} from '../../../protocol/crypto/keys.js';
import {
  type Decrypter,
  type EncAlgorithm,
  pooledDecrypter,
  type SigAlgorithm,
  signSync,
} from '../../../protocol/crypto/rsa.js';
import { masterKeyName } from '../../../store/keys/master-key-name.js';

/** The smallest key's signature takes 344 characters of base64. */
const SIGNATURE = /^[A-Za-z0-9+/=\s]{344,}$/;

/** The source of `pub_sig` under `master_sign_pubkey`: a second key, or a signature made with it elsewhere. */
type KeySigner = KeyObject | string | undefined;

/** The master's parsed private keys. */
export class MasterKeys {
  readonly #signatures = new Map<SigAlgorithm, string>();
  #decrypter: Promise<Decrypter> | undefined;

  constructor(
    readonly pair: KeyPair,
    private readonly keySigner: KeySigner,
  ) {}

  async decrypt(block: Uint8Array, algorithm: EncAlgorithm): Promise<Buffer | undefined> {
    this.#decrypter ??= pooledDecrypter(this.pair.privateKey);
    return (await this.#decrypter)(block, algorithm);
  }

  /** Returns the `pub_sig` of a sign-in reply, if the master is set to send one. */
  publicKeySignature(algorithm: SigAlgorithm): string | undefined {
    if (typeof this.keySigner !== 'object') return this.keySigner;
    const signature = this.#signatures.get(algorithm) ?? signPublicKey(this.keySigner, this.pair.publicPem, algorithm);
    this.#signatures.set(algorithm, signature);
    return signature;
  }
}

/** Returns the keys, which are read and parsed on the first call and never again. */
export type LazyMasterKeys = () => MasterKeys;

export function lazily(load: () => MasterKeys): LazyMasterKeys {
  let keys: MasterKeys | undefined;
  return () => {
    keys ??= load();
    return keys;
  };
}

export function loadMasterKeys(opts: Opts): MasterKeys {
  return new MasterKeys(readKeyPair(join(opts.get('pki_dir'), `${masterKeyName(opts)}.pem`)), readKeySigner(opts));
}

/** Makes the key files that are missing, and stops the master now if one is unusable. */
export async function prepareMasterKeys(opts: Opts, log: Logger): Promise<void> {
  const [folder, bits] = [opts.get('pki_dir'), opts.get('keysize')];
  await ensureKeyPair(folder, masterKeyName(opts), bits, log);
  if (opts.get('master_sign_pubkey') && !opts.get('master_use_pubkey_signature')) {
    const name = opts.get('master_sign_key_name');
    await ensureKeyPair(folder, name, bits, log);
    await checkKeyPair(readKeyPair(join(folder, `${name}.pem`)), folder, name, log);
  }
  await checkKeyPair(loadMasterKeys(opts).pair, folder, masterKeyName(opts), log);
}

export function signPublicKey(signingKey: KeyObject, publicPem: string, algorithm: SigAlgorithm): string {
  return `${signSync(signingKey, Buffer.from(normalisePem(publicPem)), algorithm).toString('base64')}\n`;
}

export function signatureFileName(opts: Opts): string {
  return opts.get('master_pubkey_signature') ?? 'master_pubkey_signature';
}

export function readKeySigner(opts: Opts): KeySigner {
  if (!opts.get('master_sign_pubkey')) return undefined;
  const folder = opts.get('pki_dir');
  if (!opts.get('master_use_pubkey_signature')) {
    return readKeyPair(join(folder, `${opts.get('master_sign_key_name')}.pem`)).privateKey;
  }
  const path = join(folder, signatureFileName(opts));
  const signature = existsSync(path) ? readKeyText(path).trim() : undefined;
  if (signature && SIGNATURE.test(signature)) return signature;
  const fault = signature === undefined ? 'does not exist. Make it' : 'holds no signature. Move it away, and make it';
  throw new ConfigError(`'master_use_pubkey_signature' is set, but ${path} ${fault} with 'salt-key --gen-signature'.`);
}
