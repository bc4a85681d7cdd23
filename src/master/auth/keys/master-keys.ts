import { existsSync, realpathSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { Opts } from '../../../config/opts.js';
import { writeAtomic } from '../../../core/atomic-write.js';
import type { Logger } from '../../../core/logger.js';
import type { KeyLink } from '../../../protocol/crypto/key-chain.js';
import {
  checkKeyPair,
  ensureKeyPair,
  fingerprint,
  type KeyPair,
  readKeyFile,
  readKeyPair,
} from '../../../protocol/crypto/keys.js';
import { type Decrypter, type EncAlgorithm, pooledDecrypter, type SigAlgorithm } from '../../../protocol/crypto/rsa.js';
import { makeTicket, type Ticket, ticketKeyOf } from '../../../protocol/crypto/ticket.js';
import { masterKeyName, NEXT_PUBLIC_KEY } from '../../../store/keys/master-key-name.js';
import { type KeySigner, readKeySigner, signatureFileName, signPublicKey } from './key-signature.js';
import { pairsFrom, type Rotations, readRotations, rotationsPath } from './rotations.js';

/** One of the master's keys, parsed. */
export class MasterKey {
  /** This is always by SHA-256, whatever `hash_type` says. */
  readonly fingerprint: string;
  readonly #signatures = new Map<SigAlgorithm, string>();
  #decrypter: Promise<Decrypter> | undefined;
  #ticketKey: Buffer | undefined;

  constructor(
    readonly pair: KeyPair,
    /** The keys that led to this one, and itself. It is empty if the master has never had another. */
    readonly chain: readonly KeyLink[],
    private readonly keySigner: KeySigner,
  ) {
    this.fingerprint = fingerprint(pair.publicPem);
  }

  async decrypt(block: Uint8Array, algorithm: EncAlgorithm): Promise<Buffer | undefined> {
    this.#decrypter ??= pooledDecrypter(this.pair.privateKey);
    return (await this.#decrypter)(block, algorithm);
  }

  ticket(seed: string, id: string, pem: string, issued: number): Ticket {
    this.#ticketKey ??= ticketKeyOf(this.pair.privateKey);
    return makeTicket(this.#ticketKey, seed, id, pem, issued);
  }

  /** Returns the `pub_sig` of a sign-in reply, if the master is set to send one. */
  publicKeySignature(algorithm: SigAlgorithm): string | undefined {
    if (typeof this.keySigner !== 'object') return this.keySigner;
    const signature = this.#signatures.get(algorithm) ?? signPublicKey(this.keySigner, this.pair.publicPem, algorithm);
    this.#signatures.set(algorithm, signature);
    return signature;
  }
}

/** The fingerprint of a key in service, or undefined for the oldest, which is the only one outside a rotation. */
export type NewerKey = string | undefined;

/** The keys that the master serves. The oldest is `master.pem`, so all that knows nothing of rotations still works. */
export class MasterKeys {
  readonly oldest: MasterKey;
  readonly newest: MasterKey;

  constructor(
    readonly served: readonly MasterKey[],
    readonly rotations: Rotations,
  ) {
    [this.oldest, this.newest] = [served[0] as MasterKey, served.at(-1) as MasterKey];
  }

  get rotating(): boolean {
    return this.oldest !== this.newest;
  }

  named(name: NewerKey): MasterKey {
    return this.served.find((key) => key.fingerprint === name) ?? this.oldest;
  }

  /** Returns the plain text and the key that opened it, or undefined if none does. */
  async decrypt(block: Uint8Array, algorithm: EncAlgorithm): Promise<{ plain: Buffer; key: MasterKey } | undefined> {
    for (const key of this.served) {
      const plain = await key.decrypt(block, algorithm);
      if (plain) return { plain, key };
    }
    return undefined;
  }
}

/** Returns the keys, which are read and parsed on the first call. Only a rotation replaces them. */
export interface LazyMasterKeys {
  (): MasterKeys;
  replace(keys: MasterKeys): void;
}

export function lazily(load: () => MasterKeys): LazyMasterKeys {
  let keys: MasterKeys | undefined;
  const get = (): MasterKeys => {
    keys ??= load();
    return keys;
  };
  const replace = (next: MasterKeys): void => {
    keys = next;
  };
  return Object.assign(get, { replace });
}

/** A record that lacks `master.pem` is from before that was replaced by hand, and is left aside. */
export function loadMasterKeys(opts: Opts, recorded: Rotations | undefined = readRotations(opts)): MasterKeys {
  const own = readKeyPair(join(opts.get('pki_dir'), `${masterKeyName(opts)}.pem`));
  const rotations = recorded?.keys.some(({ pem }) => pem === own.publicPem)
    ? recorded
    : { retired: 0, keys: [{ pem: own.publicPem, signature: '' }] };
  const signer = readKeySigner(opts);
  const served = pairsFrom(rotations, own, rotationsPath(opts)).flatMap((pair) => {
    const at = rotations.keys.findIndex(({ pem }) => pem === pair.publicPem);
    const chain = rotations.keys.length > 1 ? rotations.keys.slice(0, at + 1) : [];
    const stored = typeof signer === 'string' && pair !== own ? rotations.keys[at]?.pubSig : undefined;
    return at < rotations.retired ? [] : [new MasterKey(pair, chain, stored ?? signer)];
  });
  return new MasterKeys(served, rotations);
}

/** Makes Salt's key files those of the oldest key in service, and `master_next.pub` that of a newer one. */
export async function settleKeyFiles(opts: Opts, { oldest, newest, rotations }: MasterKeys): Promise<void> {
  const folder = opts.get('pki_dir');
  const write = async (name: string, text: string, mode: number): Promise<void> => {
    const path = join(folder, name);
    if ((await readKeyFile(path)) === text.trim()) return;
    // Salt 3008 makes `master.pem` and `master.pub` links to the pair that it names after the host.
    await writeAtomic(existsSync(path) ? realpathSync.native(path) : path, `${text.trim()}\n`, {
      mode,
      durable: true,
    });
  };
  if (oldest === newest) await rm(join(folder, NEXT_PUBLIC_KEY), { force: true });
  else await write(NEXT_PUBLIC_KEY, newest.pair.publicPem, 0o644);
  const retired = rotations.keys.slice(0, rotations.retired).map(({ pem }) => pem);
  // The file that the keys are loaded from goes last, so that all of this is done again after a crash.
  for (const name of ['master', masterKeyName(opts)]) {
    const path = join(folder, `${name}.pem`);
    if (!existsSync(path) || !retired.includes(readKeyPair(path).publicPem)) continue;
    const pubSig = rotations.keys[rotations.retired]?.pubSig;
    if (pubSig) await write(signatureFileName(opts), pubSig, 0o644);
    await write(`${name}.pub`, oldest.pair.publicPem, 0o644);
    await write(`${name}.pem`, String(oldest.pair.privateKey.export({ type: 'pkcs1', format: 'pem' })), 0o400);
  }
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
  const recorded = readRotations(opts);
  const keys = loadMasterKeys(opts, recorded);
  if (keys.rotations === recorded) await settleKeyFiles(opts, keys);
  else if (recorded) log.warn(`${rotationsPath(opts)} is not used, as the master's key is none of those in it.`);
  await checkKeyPair(keys.oldest.pair, folder, masterKeyName(opts), log);
}
