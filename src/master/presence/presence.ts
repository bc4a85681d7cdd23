import { PRESENCE_TOPIC_PREFIX } from '../../protocol/extensions.js';
import type { Capabilities } from '../../protocol/transport.js';
import type { MinionStore } from '../../store/tables/minions.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import { Clones } from './clones.js';

/** `unknown` is a stock minion on a transport that shows nothing of its subscription. */
type PresenceStatus = 'connected' | 'gone' | 'unknown';

/** How a minion is connected: as ours, as a stock one, or as a stock one that signed in and whose subscription is unseen. */
export type ConnectionKind = 'ours' | 'stock' | 'unseen';

/** The presence that the other masters of a cluster report. */
export interface OtherMasters {
  connectionOf(id: string): ConnectionKind | undefined;
  /** A master has just died, so its minions may be on their way to another. */
  readonly failingOver: boolean;
  /** Notes that the minion's connection to this master may have changed. */
  changed(id: string): void;
  cloned(id: string, machines: readonly string[]): void;
}

interface KnownMinion {
  lastSeen: number;
  /** The minion's daemon has proved, by a sealed request, that it speaks our extensions. */
  extended: boolean;
  /** Its last sealed request, which may have been `salt-call`'s, announced our extensions. */
  announced?: boolean;
  signIns?: number;
  lastSignIn?: number;
  /** A daemon has announced its start to this master, and has not been seen to leave. */
  started?: boolean;
  /** A minion has several topics while a clone or a successor of its machine is connected too. */
  topics?: readonly string[];
}

/** How long after the master starts an absent minion may simply be reconnecting. */
export const GRACE_MS = 10_000;

const MOST_TOPICS = 16;
const NAMING_TOPIC = new RegExp(`^(${PRESENCE_TOPIC_PREFIX}[0-9a-f]{32}|[0-9a-f]{40})$`);

/** Who is connected, who is known to be gone, and when each was last seen. */
export class Presence {
  otherMasters: OtherMasters | undefined;
  readonly clones: Clones = new Clones();
  readonly #minions = new Map<string, KnownMinion>();
  /** The subscribers that the transport has named, and whether each is a stock minion. */
  readonly #subscribers = new Map<string, { readonly stock: boolean }>();
  /** The topics that have a subscriber, and the minion that has claimed each. */
  readonly #topics = new Map<string, string | undefined>();
  readonly #unsaved = new Set<string>();
  readonly #started = performance.now();

  private constructor(
    private readonly transport: Capabilities,
    private readonly accepted: AcceptedMinions,
    private readonly store: MinionStore,
  ) {}

  /** Starts from the stored sightings. `keepData` is Salt's `preserve_minion_cache`. */
  static async load(
    transport: Capabilities,
    accepted: AcceptedMinions,
    store: MinionStore,
    keepData: boolean,
  ): Promise<Presence> {
    const presence = new Presence(transport, accepted, store);
    const revoked: string[] = [];
    for (const { id, lastSeen, extended } of await store.sightings()) {
      if (accepted.has(id)) presence.#minions.set(id, { lastSeen, extended });
      else revoked.push(id);
    }
    // Keys can be deleted while the master is down.
    if (!keepData) await Promise.all(revoked.map((id) => store.forget(id)));
    return presence;
  }

  get uptimeMs(): number {
    return performance.now() - this.#started;
  }

  get inGrace(): boolean {
    return this.uptimeMs < GRACE_MS || (this.otherMasters?.failingOver ?? false);
  }

  /**
   * Returns the minions on this master. One whose status is unknown cannot be seen to leave, so it counts from its
   * sign-in.
   */
  connected(): string[] {
    return this.accepted.ids().filter((id) => this.#countsAsConnected(id));
  }

  /** Returns the minions on any master of the cluster. */
  present(): string[] {
    return this.accepted.ids().filter((id) => this.#countsAsConnected(id) || this.isOnOtherMaster(id));
  }

  status(id: string): PresenceStatus {
    const kind = this.otherMasters?.connectionOf(id);
    return kind === 'ours' || kind === 'stock' ? 'connected' : this.localStatus(id);
  }

  isOnOtherMaster(id: string): boolean {
    return this.otherMasters?.connectionOf(id) !== undefined;
  }

  connectionOf(id: string): ConnectionKind | undefined {
    const [status, minion] = [this.localStatus(id), this.#minions.get(id)];
    if (status === 'connected') return minion?.extended ? 'ours' : 'stock';
    return status === 'unknown' && minion?.announced === false ? 'unseen' : undefined;
  }

  /** Another master saw the minion come or, without `kind`, go. That master stores the sighting. */
  seenByOtherMaster(id: string, time: number, kind: ConnectionKind | undefined): void {
    const minion = this.#minions.get(id) ?? (kind && { lastSeen: 0, extended: false });
    if (!minion) return;
    minion.lastSeen = Math.max(minion.lastSeen, time);
    if (kind && this.localStatus(id) !== 'connected') minion.extended = kind === 'ours';
    this.#minions.set(id, minion);
  }

  /** Returns the status that this master's own connections show. */
  localStatus(id: string): PresenceStatus {
    if (this.transport.namesSubscribers) return this.#subscribers.has(id) ? 'connected' : 'gone';
    const minion = this.#minions.get(id);
    if (minion?.topics?.some((topic) => this.#topics.has(topic))) return 'connected';
    if (minion?.extended) return 'gone';
    const topic = this.transport.topicOf?.(id);
    if (topic === undefined) return 'unknown';
    return this.#topics.has(topic) ? 'connected' : 'gone';
  }

  lastSeen(id: string): number | undefined {
    return this.#minions.get(id)?.lastSeen;
  }

  isExtended(id: string): boolean {
    return this.#minions.get(id)?.extended ?? false;
  }

  /** Such a minion is named by the transport and will not pull, so what it missed must be sent to it. */
  isStockSubscriber(id: string): boolean {
    return this.#subscribers.get(id)?.stock ?? false;
  }

  /** Returns how often the minion has signed in since the master started. */
  signIns(id: string): number {
    return this.#minions.get(id)?.signIns ?? 0;
  }

  /** Returns the time by the steady clock, or zero if the minion has not signed in since the master started. */
  lastSignIn(id: string): number {
    return this.#minions.get(id)?.lastSignIn ?? 0;
  }

  /** A request may come from `salt-call`, so it never makes a minion count as extended. */
  seen(id: string, announced: boolean): void {
    this.#touch(id).announced = announced;
    if (!announced && this.status(id) !== 'connected') this.provedStock(id);
  }

  /** Anyone who has the public key can sign in, so this says nothing of what the minion is. */
  signedIn(id: string): void {
    const minion = this.#minions.get(id) ?? this.#touch(id);
    minion.signIns = this.signIns(id) + 1;
    minion.lastSignIn = performance.now();
  }

  /** A daemon, and never `salt-call`, says that it has started. An earlier one that is still here may be its clone. */
  started(id: string): void {
    const minion = this.#touch(id);
    if (minion.started || (minion.topics?.length ?? 0) > 1 || this.isOnOtherMaster(id))
      this.clones.suspectConnection(id);
    minion.started = true;
  }

  provedStock(id: string): void {
    if (this.isExtended(id)) this.#touch(id).extended = false;
  }

  /** Records the topic that our minion says it subscribed to. Returns false if the master does not see it yet. */
  claim(id: string, topic: string | undefined): boolean {
    if (this.transport.namesSubscribers) {
      if (!this.#subscribers.has(id)) return false;
      this.#subscribers.set(id, { stock: false });
    } else {
      if (!topic?.startsWith(PRESENCE_TOPIC_PREFIX) || !this.#topics.has(topic)) return false;
      if ((this.#topics.get(topic) ?? id) !== id) return false;
      this.#topics.set(topic, id);
    }
    const minion = this.#touch(id);
    const others = minion.topics?.filter((other) => other !== topic && this.#topics.has(other)) ?? [];
    // On zeromq a daemon that reconnects does not announce a start.
    const isNew = topic !== undefined && !minion.topics?.includes(topic);
    if (isNew && (others.length > 0 || this.isOnOtherMaster(id))) this.clones.suspectConnection(id);
    minion.topics = topic === undefined ? undefined : [topic, ...others].slice(0, MOST_TOPICS);
    minion.extended = true;
    return true;
  }

  onSubscriber(id: string, connected: boolean): void {
    if (connected) {
      const minion = this.#touch(id);
      if (!minion.announced) minion.extended = false;
      this.#subscribers.set(id, { stock: !minion.announced });
    } else if (this.#subscribers.delete(id) && this.#minions.has(id)) this.#touch(id).started = false;
  }

  onTopic(topic: string, subscribed: boolean): void {
    const owner = this.#topics.get(topic);
    if (subscribed && NAMING_TOPIC.test(topic)) this.#topics.set(topic, owner);
    else if (this.#topics.delete(topic) && owner !== undefined && this.#minions.has(owner))
      this.#touch(owner).started = false;
  }

  forget(id: string): void {
    this.#minions.delete(id);
    this.#unsaved.delete(id);
    this.clones.record(id, []);
  }

  /** Notes that every connected minion is here now, so that an idle one has a recent sighting too. */
  refresh(): void {
    for (const id of this.#minions.keys()) if (this.localStatus(id) === 'connected') this.#touch(id);
  }

  /** Stores the sightings that have changed since the last call. */
  async save(): Promise<void> {
    const sightings = Array.from(this.#unsaved, (id) => ({
      id,
      lastSeen: this.lastSeen(id) ?? 0,
      extended: this.isExtended(id),
    }));
    this.#unsaved.clear();
    if (sightings.length > 0) await this.store.saveSightings(sightings);
  }

  #countsAsConnected(id: string): boolean {
    const status = this.localStatus(id);
    return status === 'connected' || (status === 'unknown' && this.signIns(id) > 0);
  }

  #touch(id: string): KnownMinion {
    const minion = this.#minions.get(id) ?? { lastSeen: 0, extended: false };
    minion.lastSeen = Date.now();
    this.#minions.set(id, minion);
    this.#unsaved.add(id);
    this.otherMasters?.changed(id);
    return minion;
  }
}
