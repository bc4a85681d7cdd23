import { setTimeout as sleep } from 'node:timers/promises';
import type { Logger } from '../../core/logger.js';
import { bytesOf } from '../../protocol/codec.js';
import { DEFAULT_SIG_ALGORITHM, isSigAlgorithm, verify } from '../../protocol/crypto/rsa.js';
import { NEWEST_SIGNATURE_FIELD } from '../../protocol/extensions.js';
import { Dict, type Value } from '../../value/value.js';
import type { Credentials } from './channel.js';

/** Publishes that no key of ours opens cause a sign-in no more often than this. */
const RENEWAL_GAP_MS = 1000;

interface BroadcastKey {
  readonly credentials: Credentials;
  readonly counter: { lastSerial: number };
}

/** Turns one master's publish envelopes into loads that it really sent, and sent now. */
export class PublishReader {
  /** The newest key comes first. The one before it is kept for publishes that were already on their way. */
  #keys: BroadcastKey[] = [];
  #nextRenewal = 0;

  constructor(
    private readonly requireSignature: boolean,
    private readonly log: Logger,
    /** This function signs in, which leads to a call of `adopt`. */
    private readonly renew: () => Promise<unknown>,
  ) {}

  adopt(credentials: Credentials): void {
    const same = this.#keys.find((key) => key.credentials.grant.broadcastKey === credentials.grant.broadcastKey);
    const others = this.#keys.filter((key) => key !== same).slice(0, 1);
    this.#keys = [{ credentials, counter: same?.counter ?? { lastSerial: -1 } }, ...others];
  }

  /** Returns undefined for what must be ignored, and throws if it had to sign in and could not. */
  async read(envelope: Value, signal: AbortSignal): Promise<Dict | undefined> {
    const sealed = envelope instanceof Dict && envelope.get('enc') === 'aes' && bytesOf(envelope.get('load'));
    if (!sealed) return this.#ignore('is malformed');
    if (envelope.get(NEWEST_SIGNATURE_FIELD) === false) return undefined;
    if (
      this.requireSignature &&
      !this.#isSigned(envelope, sealed) &&
      !(await this.#isSignedByNewKey(envelope, sealed, signal))
    ) {
      return this.#ignore("the master did not sign. The master needs 'sign_pub_messages: True'");
    }
    const { key, load } = this.#open(sealed) ?? (await this.#openAfterRotation(sealed, signal)) ?? {};
    if (!key || !(load instanceof Dict)) return this.#ignore('is not sealed with the current key');
    if (key === this.#keys[0]) this.#keys = [key];
    const serial = load.get('serial');
    if (typeof serial !== 'number') return load;
    if (serial <= key.counter.lastSerial) return this.#ignore('is a replay: its serial number is not a new one');
    key.counter.lastSerial = serial;
    load.delete('serial');
    return load;
  }

  #isSigned(envelope: Dict, sealed: Buffer): boolean {
    const algorithm = envelope.get('sig_algo') ?? DEFAULT_SIG_ALGORITHM;
    const masterKey = this.#keys[0]?.credentials.masterKey;
    if (!masterKey || !isSigAlgorithm(algorithm)) return false;
    return [NEWEST_SIGNATURE_FIELD, 'sig'].some((field) => {
      const signature = bytesOf(envelope.get(field));
      return signature && verify(masterKey, sealed, signature, algorithm);
    });
  }

  /** The master may have rotated its own key since the last sign-in. */
  async #isSignedByNewKey(envelope: Dict, sealed: Buffer, signal: AbortSignal): Promise<boolean> {
    if (!envelope.has('sig') || !this.#keys[0]?.credentials.grant.rotates) return false;
    await this.#signInAgain(signal);
    return this.#isSigned(envelope, sealed);
  }

  #open(sealed: Buffer): { key: BroadcastKey; load: Value } | undefined {
    for (const key of this.#keys) {
      const load = key.credentials.broadcast.open(sealed);
      if (load !== undefined) return { key, load };
    }
    return undefined;
  }

  /** The master does not announce a new key: the first publish under it is the only sign. */
  async #openAfterRotation(
    sealed: Buffer,
    signal: AbortSignal,
  ): Promise<{ key: BroadcastKey; load: Value } | undefined> {
    await this.#signInAgain(signal);
    return this.#open(sealed);
  }

  async #signInAgain(signal: AbortSignal): Promise<void> {
    await sleep(Math.max(0, this.#nextRenewal - performance.now()), undefined, { signal });
    this.#nextRenewal = performance.now() + RENEWAL_GAP_MS;
    await this.renew();
  }

  #ignore(why: string): undefined {
    this.log.warn(`Ignored a publish that ${why}.`);
    return undefined;
  }
}
