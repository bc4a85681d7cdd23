import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { ensureKeyPair, type KeyPair, readKeyPair } from '../../protocol/crypto/keys.js';
import { type EncAlgorithm, isEncAlgorithm, isSigAlgorithm, type SigAlgorithm } from '../../protocol/crypto/rsa.js';
import { signX931, TOKEN_MESSAGE } from '../../protocol/crypto/x931.js';

/** This minion's ID, and the means to prove it. */
export interface Identity {
  readonly id: string;
  readonly keys: KeyPair;
  readonly token: Buffer;
  readonly encAlgorithm: EncAlgorithm;
  readonly sigAlgorithm: SigAlgorithm;
}

/** Loads the identity, and makes the key pair on first use. */
export async function loadIdentity(opts: Opts): Promise<Identity> {
  const [encAlgorithm, sigAlgorithm] = [opts.get('encryption_algorithm'), opts.get('signing_algorithm')];
  if (!isEncAlgorithm(encAlgorithm)) {
    throw new ConfigError(`'encryption_algorithm' must be OAEP-SHA1 or OAEP-SHA224, not '${encAlgorithm}'.`);
  }
  if (!isSigAlgorithm(sigAlgorithm)) {
    throw new ConfigError(`'signing_algorithm' must be PKCS1v15-SHA1 or PKCS1v15-SHA224, not '${sigAlgorithm}'.`);
  }
  await ensureKeyPair(opts.get('pki_dir'), 'minion', opts.get('keysize'));
  const keys = await readKeyPair(opts.get('pki_dir'), 'minion');
  return { id: opts.get('id'), keys, token: signX931(keys.privateKey, TOKEN_MESSAGE), encAlgorithm, sigAlgorithm };
}
