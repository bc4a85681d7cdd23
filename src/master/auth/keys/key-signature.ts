/** Under `master_sign_pubkey` a second key signs the master's public key. */

import type { KeyObject } from 'node:crypto';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { CommandError, ConfigError } from '../../../core/errors.js';
import { type KeyPair, normalisePem, readKeyPair, readKeyText } from '../../../protocol/crypto/keys.js';
import { type SigAlgorithm, signSync } from '../../../protocol/crypto/rsa.js';

/** The smallest key's signature takes 344 characters of base64. */
const SIGNATURE = /^[A-Za-z0-9+/=\s]{344,}$/;

/** The source of `pub_sig` under `master_sign_pubkey`: a second key, or a signature made with it elsewhere. */
export type KeySigner = KeyObject | string | undefined;

interface SignedKey {
  readonly pair: KeyPair;
  publicKeySignature(algorithm: SigAlgorithm): string | undefined;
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

/** Under `master_use_pubkey_signature` the signing key may be kept elsewhere, and is needed only for this. */
export function nextStoredSignature(
  opts: Opts,
  newest: SignedKey,
  publicPem: string,
  signingKey: string | undefined,
): string | undefined {
  if (!opts.get('master_sign_pubkey') || !opts.get('master_use_pubkey_signature')) {
    if (signingKey === undefined) return undefined;
    throw new CommandError("signing_key is only for a master with 'master_use_pubkey_signature'.");
  }
  const path = signingKey ?? join(opts.get('pki_dir'), `${opts.get('master_sign_key_name')}.pem`);
  if (!existsSync(path)) {
    throw new CommandError(`The new key needs a signature, and ${path} does not exist. Give signing_key=PATH.`);
  }
  const { privateKey } = readKeyPair(path);
  const bare = (signature = ''): string => signature.replace(/\s/g, '');
  // A signature of this kind is the same each time, so signing the present key again shows who signed it, and how.
  const algorithm = (['PKCS1v15-SHA1', 'PKCS1v15-SHA224'] as const).find(
    (one) => bare(signPublicKey(privateKey, newest.pair.publicPem, one)) === bare(newest.publicKeySignature(one)),
  );
  if (algorithm) return signPublicKey(privateKey, publicPem, algorithm).trim();
  throw new CommandError(`${path} is not the key that made the master's stored signature.`);
}
