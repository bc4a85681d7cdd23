import { join } from 'node:path';
import { writeAtomic } from '../../core/atomic-write.js';
import { CommandError, isExplained, messageOf } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { Lock } from '../../core/lock.js';
import { nextLink } from '../../protocol/crypto/key-chain.js';
import { newPrivatePem, parseKeyPair } from '../../protocol/crypto/keys.js';
import type { Host } from '../../runtime/local.js';
import type { Dict } from '../../value/value.js';
import { Channel } from './channel.js';
import { type Identity, loadIdentity, writeChain, writePublicKey } from './identity.js';
import { configuredMasters } from './masters.js';

/** A master that has missed more rotations than this denies the minion. Each sign-in carries the whole chain. */
const MOST_FORMER_KEYS = 8;

/**
 * Gives this minion a new key, and returns its public half. The old key signs the new one before it is replaced, and
 * each later sign-in carries that signature. So no step needs an answer, and a master that missed one catches up.
 */
export function rotateKey(host: Host, grains: Dict): Promise<string> {
  const { opts, log, signal } = host;
  const folder = opts.get('pki_dir');
  return new Lock(join(opts.get('cachedir'), '.key.lock')).hold({}, signal, async () => {
    const identity = await loadIdentity(opts, log);
    const obstacles = await signInToAll(host, identity, grains);
    if (obstacles.length > 0) throw new CommandError(['The key was not changed.', ...obstacles].join('\n'));
    const privatePem = await newPrivatePem(opts.get('keysize'));
    const { publicPem } = parseKeyPair(privatePem, 'The new key');
    const before = identity.chain.length > 0 ? identity.chain : [{ pem: identity.keys.publicPem, signature: '' }];
    const link = nextLink(`minion ${identity.id}`, identity.keys, publicPem);
    await writeChain(opts, [...before.slice(-MOST_FORMER_KEYS), link]);
    await writeAtomic(join(folder, 'minion.pem'), privatePem, { mode: 0o400, durable: true });
    await writePublicKey(opts, publicPem);
    log.info('This minion has a new key.');
    const untold = await signInToAll(host, identity, grains);
    if (untold.length === 0) return publicPem;
    throw new CommandError(['The key was changed. A master takes it at its next sign-in.', ...untold].join('\n'));
  });
}

/** Returns what stands in the way with each master. They all know this minion by one key, so all must take the next. */
async function signInToAll({ opts, signal }: Host, identity: Identity, grains: Dict): Promise<string[]> {
  const obstacles: string[] = [];
  for (const master of configuredMasters(opts)) {
    const channel = new Channel({ opts, identity, master, grains: () => grains });
    const release = onAbort(signal, () => channel.close());
    try {
      if ((await channel.signIn()).grant.rotates) continue;
      obstacles.push(`The master at ${master.name} cannot take a new key: it is Salt's, or an earlier Saltpan.`);
    } catch (error) {
      signal.throwIfAborted();
      if (!isExplained(error)) throw error;
      obstacles.push(`Cannot sign in to the master at ${master.name}: ${messageOf(error)}`);
    } finally {
      release();
      channel.close();
    }
  }
  return obstacles;
}
