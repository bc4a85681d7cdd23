import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../../config/opts.js';
import type { JidSource } from '../../core/jid.js';
import { runTogether } from '../../core/lifecycle.js';
import type { Logger } from '../../core/logger.js';
import { pack, unpack } from '../../protocol/codec.js';
import { fingerprint } from '../../protocol/crypto/keys.js';
import type { BusEvent, EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import { KeyFiles } from '../../store/keys/key-files.js';
import type { Database } from '../../store/postgres/database.js';
import { SharedRotations } from '../../store/postgres/key-pair.js';
import { PostgresKeys } from '../../store/postgres/keys.js';
import { openDatabase, type PostgresStore, postgresStore } from '../../store/postgres/open.js';
import { StoreError } from '../../store/store-error.js';
import { Dict } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import { loadMasterKeys } from '../auth/keys/master-keys.js';
import type { Relay } from '../jobs/relay.js';
import { ClusterLink } from './link.js';
import type { ReceivedMessage } from './message.js';
import { Once } from './once.js';
import { type RelayedJobParts, receiveJobMessage, relayThrough, remindOfWaitingJobs } from './relayed-jobs.js';
import { SharedPresence } from './shared-presence.js';
import { SharedReactions } from './shared-reactions.js';

const REMIND_MS = 5000;

interface ClusterParts extends Omit<RelayedJobParts, 'relay'> {
  readonly bus: EventBus;
  readonly accepted: AcceptedMinions;
}

/** Throws unless the database is new, or belongs to masters with this one's key pair. */
export function openSharedDatabase(opts: Opts, url: string): Promise<Database> {
  const { oldest, rotations } = loadMasterKeys(opts);
  return openDatabase(
    url,
    oldest.fingerprint,
    rotations.keys.map(({ pem }) => fingerprint(pem)),
  );
}

/** All that a master shares with the others that use its PostgreSQL database. */
export class Cluster {
  readonly store: PostgresStore;
  readonly keyStore: KeyStore;
  readonly rotations: SharedRotations;
  readonly relay: Relay;
  readonly jids: JidSource;
  readonly once: Once;
  readonly reactions: SharedReactions;
  readonly #link: ClusterLink;
  /** Events that the other masters already have. */
  readonly #relayed = new WeakSet<BusEvent>();
  /** Those of them that began elsewhere. A result that this master stores is relayed in its commit, but began here. */
  readonly #received = new WeakSet<BusEvent>();

  private constructor(db: Database, opts: Opts, log: Logger) {
    this.#link = new ClusterLink(db, log);
    this.store = postgresStore(db, { pack, unpack });
    this.keyStore = new PostgresKeys(db, opts.get('preserve_minion_cache'));
    this.rotations = new SharedRotations(db);
    this.relay = relayThrough(this.#link.outbox, this.store, this.#relayed);
    this.once = new Once(this.#link.claims, log);
    this.reactions = new SharedReactions(this.#link, this.once);
    this.jids = this.#link.jids;
  }

  static async join(opts: Opts, url: string, log: Logger): Promise<Cluster> {
    const cluster = new Cluster(await openSharedDatabase(opts, url), opts, log);
    try {
      await cluster.#link.join();
      const [shared, local] = [cluster.keyStore, new KeyFiles(opts.get('pki_dir'))];
      if ((await shared.ids('accepted')).length === 0 && (await local.ids('accepted')).length > 0) {
        log.warn("With 'store_url', the minions' keys in pki_dir are not used. See 'salt-master --copy-to-postgres'.");
      }
      return cluster;
    } catch (error) {
      await cluster.close();
      throw error;
    }
  }

  get leads(): boolean {
    return this.#link.leads;
  }

  /** Joins this master's presence, events and jobs to the others', until the signal aborts. */
  async serve({ log, bus, accepted, transport, presence, jobs }: ClusterParts, signal: AbortSignal): Promise<void> {
    const parts = { log, transport, presence, jobs, relay: this.relay };
    const { outbox } = this.#link;
    const shared = new SharedPresence(presence, accepted, outbox, signal);
    presence.otherMasters = shared;
    const receive = (sender: string, received: ReceivedMessage): void => {
      const { message, payload, ageMs } = received;
      if (message.kind === 'roll-call') shared.sendAll();
      else if (message.kind === 'roster') shared.receive(sender, message.entries, message.whole, ageMs);
      else if (message.kind === 'clones') presence.clones.record(message.id, message.machines);
      else if (message.kind !== 'event') receiveJobMessage(parts, received);
      else if (payload instanceof Dict) {
        const event = { tag: message.tag, data: payload, cause: message.cause };
        this.#relayed.add(event);
        this.#received.add(event);
        bus.forward(event);
      }
    };
    // This subscription is never ended, as requests that finish while the master stops still fire events.
    bus.subscribe((event) => {
      if (!this.#relayed.has(event))
        void outbox.send({ kind: 'event', tag: event.tag, cause: event.cause }, event.data);
    });
    await runTogether(signal, [
      (stop) => this.#link.serve({ receive, beat: (living) => shared.review(living) }, stop),
      (stop) => this.#remind(parts, stop),
    ]);
  }

  /** Whether the event began on another master. */
  isRelayed(event: BusEvent): boolean {
    return this.#received.has(event);
  }

  async close(): Promise<void> {
    this.once.close();
    await this.#link.close();
    await this.store.close();
  }

  async #remind(parts: RelayedJobParts, signal: AbortSignal): Promise<void> {
    for (;;) {
      await sleep(REMIND_MS, undefined, { signal });
      await remindOfWaitingJobs(parts, this.store).catch((error) => {
        // The heartbeat logs an outage.
        if (!(error instanceof StoreError)) parts.log.error('Checking waiting jobs failed.', error);
      });
    }
  }
}
