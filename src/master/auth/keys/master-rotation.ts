import { existsSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Actor, AuditLog } from '../../../client/audit.js';
import type { Opts } from '../../../config/opts.js';
import { writeAtomic } from '../../../core/atomic-write.js';
import { CommandError, messageOf } from '../../../core/errors.js';
import { KeyedQueue } from '../../../core/keyed-queue.js';
import type { Logger } from '../../../core/logger.js';
import { fingerprint, newPrivatePem, parseKeyPair } from '../../../protocol/crypto/keys.js';
import type { EventBus } from '../../../protocol/events/bus.js';
import type { MasterKeyStatus } from '../../../protocol/operator/commands.js';
import type { SharedRotations } from '../../../store/postgres/key-pair.js';
import { StoreError } from '../../../store/store-error.js';
import type { Store } from '../../../store/tables/store.js';
import { dict } from '../../../value/value.js';
import type { AcceptedMinions } from './accepted-keys.js';
import type { BroadcastKey } from './broadcast.js';
import { nextStoredSignature } from './key-signature.js';
import { type LazyMasterKeys, loadMasterKeys, type NewerKey, settleKeyFiles } from './master-keys.js';
import { goesBeyond, parseRotations, type Rotations, rotationsPath, rotationsText, withKey } from './rotations.js';

const CHECK_MS = 1000;
/** A stock minion's sign-in is tried with each key in service. */
const MOST_KEYS_IN_SERVICE = 8;

interface RotationParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly keys: LazyMasterKeys;
  readonly broadcast: BroadcastKey;
  readonly accepted: AcceptedMinions;
  readonly store: Pick<Store, 'keyHistory' | 'minions'>;
  readonly shared: SharedRotations | undefined;
}

/** Adds a key to those that the master serves, retires the old ones, and knows which minion is on which. */
export class MasterRotation {
  readonly #queue = new KeyedQueue();
  readonly #listeners: (() => void)[] = [];
  #sharedText: string | undefined;
  #rotating = false;

  private constructor(private readonly parts: RotationParts) {}

  /** A master of a cluster first catches up with what the others did while it was down. */
  static async open(parts: RotationParts): Promise<MasterRotation> {
    const rotation = new MasterRotation(parts);
    await rotation.#share();
    if (existsSync(rotationsPath(parts.opts))) await rotation.#loadUses();
    return rotation;
  }

  /** Calls back once the keys in service have changed. */
  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  /** Notes the key under which a minion has made a request. */
  async noteUse(id: string, masterKey: NewerKey, extended: boolean): Promise<void> {
    if (!this.#rotating) return;
    const { keys, broadcast, store } = this.parts;
    if (masterKey === undefined || extended) broadcast.movedStockMinions.delete(id);
    else broadcast.movedStockMinions.set(id, masterKey);
    await store.keyHistory.saveMasterKeyUse({ id, fingerprint: keys().named(masterKey).fingerprint, extended });
  }

  async status(): Promise<MasterKeyStatus> {
    const { keys, accepted, store } = this.parts;
    const { served, newest, rotating } = keys();
    const behind = new Map<string, 'stock' | 'ours' | 'unseen'>();
    for (const id of rotating ? accepted.ids() : []) behind.set(id, 'unseen');
    const uses = await store.keyHistory.masterKeyUses();
    for (const { id, extended } of [...uses, ...(await store.minions.sightings())]) {
      if (behind.get(id) === 'unseen') behind.set(id, extended ? 'ours' : 'stock');
    }
    for (const use of uses) if (use.fingerprint === newest.fingerprint) behind.delete(use.id);
    return { keys: served.map(({ pair }) => pair.publicPem), behind };
  }

  /** Returns the new public key. */
  rotate(caller: Actor, signingKey: string | undefined): Promise<string> {
    return this.#exclusively(async () => {
      const { opts, keys } = this.parts;
      const { served, newest, rotations } = keys();
      if (served.length >= MOST_KEYS_IN_SERVICE) {
        throw new CommandError(`The master already serves ${served.length} keys. Run master_key.retire first.`);
      }
      const privatePem = await newPrivatePem(opts.get('keysize'));
      const { publicPem } = parseKeyPair(privatePem, 'The new key');
      const pubSig = nextStoredSignature(opts, newest, publicPem, signingKey);
      await this.#commit(withKey(rotations, newest.pair, privatePem, pubSig));
      this.#announce(caller, 'rotate_master', publicPem);
      return publicPem;
    });
  }

  /** Returns the keys that were retired, and the minions that had not moved. */
  retire(caller: Actor, force: boolean): Promise<MasterKeyStatus> {
    return this.#exclusively(async () => {
      const { keys, behind } = await this.status();
      if (keys.length === 1) throw new CommandError('The master serves only one key, so there is none to retire.');
      if (behind.size > 0 && !force) {
        throw new CommandError(
          `Nothing was retired, as ${behind.size} of the minions may still depend on an old key. ` +
            'See salt-run master_key.status, or add force=True.',
        );
      }
      const { rotations } = this.parts.keys();
      await this.#commit({ ...rotations, retired: rotations.keys.length - 1 });
      for (const pem of keys.slice(0, -1)) this.#announce(caller, 'retire_master', pem);
      return { keys: keys.slice(0, -1), behind };
    });
  }

  /** Takes over what the other masters of a cluster do, until the signal aborts. */
  async follow(signal: AbortSignal): Promise<void> {
    for (let complaint = ''; this.parts.shared; ) {
      await sleep(CHECK_MS, undefined, { signal });
      await this.#exclusively(async () => {}).catch((error) => {
        // The heartbeat logs an outage.
        if (error instanceof StoreError || messageOf(error) === complaint) return;
        complaint = messageOf(error);
        this.parts.log.error(`This master cannot follow the rotation of the cluster's key: ${complaint}`);
      });
    }
  }

  #exclusively<T>(work: () => Promise<T>): Promise<T> {
    return this.#queue.run('', () => this.#share().then(work));
  }

  /** Brings this master's record or the cluster's up to the other. */
  async #share(): Promise<void> {
    const { opts, keys, shared } = this.parts;
    const text = await shared?.read();
    if (text === undefined || text === this.#sharedText) return;
    if (text || existsSync(rotationsPath(opts))) {
      const [ours, theirs] = [keys().rotations, text ? parseRotations(text, 'the store') : undefined];
      if (theirs && goesBeyond(theirs, ours)) await this.#adopt(theirs);
      else if (!theirs || goesBeyond(ours, theirs)) await this.#publish(text, ours);
      else if (text !== rotationsText(ours)) {
        throw new CommandError(
          `${rotationsPath(opts)} and the store have different keys. Copy pki_dir from a master that agrees with it.`,
        );
      }
    }
    this.#sharedText = text;
  }

  async #commit(rotations: Rotations): Promise<void> {
    const { shared } = this.parts;
    if (await shared?.olderMasters()) {
      throw new CommandError('A master of this cluster runs a release that cannot rotate its key. Upgrade it first.');
    }
    if (shared && !(await this.#publish(this.#sharedText ?? '', rotations))) {
      throw new CommandError('Another master has just changed the keys. See salt-run master_key.status.');
    }
    await this.#adopt(rotations);
  }

  async #publish(before: string, rotations: Rotations): Promise<boolean | undefined> {
    const all = rotations.keys.map(({ pem }) => fingerprint(pem));
    return this.parts.shared?.write(before, rotationsText(rotations), all[rotations.retired] ?? '', all);
  }

  /** Once the record is written the change is made, and the next start finishes what a crash leaves of the rest. */
  async #adopt(rotations: Rotations): Promise<void> {
    const { opts, log, keys, broadcast } = this.parts;
    const next = loadMasterKeys(opts, rotations);
    if (next.rotations !== rotations) throw new CommandError('master.pem was replaced. Restart the master first.');
    await writeAtomic(rotationsPath(opts), rotationsText(rotations), { mode: 0o600, durable: true });
    keys.replace(next);
    this.#rotating = next.rotating;
    broadcast.rotate();
    for (const listener of this.#listeners) listener();
    log.warn(`The master's keys have changed. It serves ${next.served.map((key) => key.fingerprint).join(' and ')}.`);
    await settleKeyFiles(opts, next);
    await this.#loadUses();
  }

  async #loadUses(): Promise<void> {
    const { keys, broadcast, store } = this.parts;
    const { served, rotating } = keys();
    this.#rotating = rotating;
    const uses = rotating ? await store.keyHistory.masterKeyUses() : [];
    const newer = served.slice(1).map((key) => key.fingerprint);
    broadcast.movedStockMinions.clear();
    for (const use of uses) {
      if (!use.extended && newer.includes(use.fingerprint)) broadcast.movedStockMinions.set(use.id, use.fingerprint);
    }
  }

  #announce(caller: Actor, act: string, pem: string): void {
    const { opts, log, bus } = this.parts;
    new AuditLog(opts, log).key(caller, act, opts.get('id'), pem);
    bus.fire('salt/key', dict({ result: true, act, id: opts.get('id') }));
  }
}
