import type { Opts } from '../../../config/opts.js';
import { ConfigError } from '../../../core/errors.js';
import { Cipher, newKeyString } from '../../../protocol/crypto/cipher.js';
import { isSigAlgorithm, type SigAlgorithm, signSync } from '../../../protocol/crypto/rsa.js';
import { keyDigest, signX931 } from '../../../protocol/crypto/x931.js';
import { packEnvelope } from '../../../protocol/envelope.js';
import { NEWEST_SIGNATURE_FIELD } from '../../../protocol/extensions.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import type { LazyMasterKeys, MasterKey, NewerKey } from './master-keys.js';

/** The holder of the broadcast key and its serial. */
export type PublishSealer = Pick<BroadcastKey, 'seal' | 'movedStockMinions'>;

/** One broadcast key. Its serial starts afresh with it, and neither outlives the process. */
class Generation {
  readonly keyString = newKeyString();
  readonly cipher = new Cipher(this.keyString);
  serial = 0;
  readonly signatures = new Map<MasterKey, Buffer>();
}

export function publishSigningAlgorithm(opts: Opts): SigAlgorithm {
  const name = opts.get('publish_signing_algorithm');
  if (isSigAlgorithm(name)) return name;
  throw new ConfigError(`'publish_signing_algorithm' must be PKCS1v15-SHA1 or PKCS1v15-SHA224, not '${name}'.`);
}

/** The key that all minions share, for publishes. */
export class BroadcastKey {
  /** A publish has one signature that Salt reads, so stock minions that trust a newer key need a copy. Here is whose. */
  readonly movedStockMinions = new Map<string, string>();
  #current = new Generation();
  /** The last key that any minion was given before the current one. */
  #previous: Generation | undefined;

  constructor(
    private readonly keys: LazyMasterKeys,
    /** Without an algorithm, publishes are not signed. */
    private readonly algorithm: SigAlgorithm | undefined,
  ) {}

  /**
   * Returns the packed and signed envelope of a publish load, which gets the next `serial`. Minions drop a serial that
   * does not rise, so send envelopes in the order they were sealed. With `copyFor`, it is for the stock minions on that key.
   */
  seal(load: Dict, copyFor?: NewerKey): Buffer {
    const sealed = this.#current.cipher.seal(new Dict(load).set('serial', ++this.#current.serial));
    const { algorithm } = this;
    const envelope = dict({ enc: 'aes', load: sealed });
    if (algorithm) {
      const keys = this.keys();
      const signedBy = ({ pair }: MasterKey): Buffer => signSync(pair.privateKey, sealed, algorithm);
      envelope.set('sig', signedBy(keys.named(copyFor))).set('sig_algo', algorithm);
      if (!copyFor && keys.rotating) envelope.set(NEWEST_SIGNATURE_FIELD, signedBy(keys.newest));
    }
    return packEnvelope(copyFor ? envelope.set(NEWEST_SIGNATURE_FIELD, false) : envelope);
  }

  /** Returns the key and the master's signature of it, for a minion that has signed in. */
  grant(masterKey: MasterKey): { readonly keyString: string; readonly signature: Buffer } {
    const { keyString, signatures } = this.#current;
    const signature = signatures.get(masterKey) ?? signX931(masterKey.pair.privateKey, keyDigest(keyString));
    signatures.set(masterKey, signature);
    return { keyString, signature };
  }

  get cipher(): Cipher {
    return this.#current.cipher;
  }

  /** Opens a subscriber's greeting, which a rotation may have overtaken. The key proves nothing about who sent it. */
  openGreeting(sealed: Uint8Array): Value | undefined {
    return this.#current.cipher.open(sealed) ?? this.#previous?.cipher.open(sealed);
  }

  /** Nothing is announced: a minion signs in again when it cannot open the next publish. */
  rotate(): void {
    if (this.#current.signatures.size > 0) this.#previous = this.#current;
    this.#current = new Generation();
  }
}
