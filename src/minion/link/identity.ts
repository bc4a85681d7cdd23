import { join } from 'node:path';
import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { type Logger, silentLogger } from '../../core/logger.js';
import { checkKeyPair, ensureKeyPair, type KeyPair, parseKeyPair, readKeyText } from '../../protocol/crypto/keys.js';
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

/** Loads the identity, makes the key pair on first use, and throws if the key is unusable. */
export async function loadIdentity(opts: Opts, log: Logger = silentLogger): Promise<Identity> {
  const identity = await readIdentity(opts, log);
  await checkKeyPair(identity.keys, opts.get('pki_dir'), 'minion', log);
  return { ...identity, keys: identity.keys, token: identity.token };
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
  const path = join(opts.get('pki_dir'), 'minion.pem');
  const pem = readKeyText(path);
  let keys: KeyPair | undefined;
  let token: Buffer | undefined;
  const identity: Identity = {
    id: opts.get('id'),
    encAlgorithm,
    sigAlgorithm,
    get keys(): KeyPair {
      keys ??= parseKeyPair(pem, path);
      return keys;
    },
    get token(): Buffer {
      token ??= signX931(identity.keys.privateKey, TOKEN_MESSAGE);
      return token;
    },
  };
  return identity;
}
