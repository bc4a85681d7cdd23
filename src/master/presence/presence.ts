import { createHash } from 'node:crypto';
import { PRESENCE_TOPIC_PREFIX } from '../../protocol/extensions.js';
import type { Sighting } from '../../store/store.js';

/** `unknown` is a stock minion on zeromq, whose subscription has no name. */
export type PresenceStatus = 'connected' | 'gone' | 'unknown';

/** What tells one subscriber from another: tcp's handshake, `zmq_filtering`'s topics, or only our own extension. */
export type Visibility = 'tcp' | 'filtered' | 'anonymous';

/** How a minion is with a master: connected, as ours or a stock one, or signed in with a subscription that has no name. */
export type Attendance = 'ours' | 'stock' | 'unseen';

/** The other masters of a cluster. */
export interface Elsewhere {
  attendance(id: string): Attendance | undefined;
  /** One has just died, so its minions may be on their way to another. */
  readonly settling: boolean;
  /** The minion's attendance here may have changed. */
  touched(id: string): void;
}

interface Minion {
  lastSeen: number;
  /** Its daemon has proved, by a sealed request, that it speaks our extensions. */
  extended: boolean;
  /** Whether its last sealed request, which may have been `salt-call`'s, was ours. */
  announced?: boolean;
  signIns?: number;
  /** Several while a clone or a successor of its machine is connected too. */
  topics?: readonly string[];
}

/** How long after the master starts an absent minion may simply be reconnecting. */
export const GRACE_MS = 10_000;

const MOST_TOPICS = 16;
const NAMING_TOPIC = new RegExp(`^(${PRESENCE_TOPIC_PREFIX}[0-9a-f]{32}|[0-9a-f]{40})$`);

/** Who is connected, who is known to be gone, and when each was last seen. */
export class Presence {
  elsewhere: Elsewhere | undefined;
  readonly #minions = new Map<string, Minion>();
  /** tcp: identified subscribers, and whether each is a stock minion. */
  readonly #subscribers = new Map<string, { readonly stock: boolean }>();
  /** zeromq: the topics that have a subscriber, and the minion that has claimed each. */
  readonly #topics = new Map<string, string | undefined>();
  readonly #unsaved = new Set<string>();
  readonly #started = performance.now();

  constructor(
    readonly visibility: Visibility,
    sightings: readonly Sighting[],
  ) {
    for (const { id, lastSeen, extended } of sightings) this.#minions.set(id, { lastSeen, extended });
  }

  get uptimeMs(): number {
    return performance.now() - this.#started;
  }

  get inGrace(): boolean {
    return this.uptimeMs < GRACE_MS || (this.elsewhere?.settling ?? false);
  }

  status(id: string): PresenceStatus {
    const attendance = this.elsewhere?.attendance(id);
    return attendance === 'ours' || attendance === 'stock' ? 'connected' : this.here(id);
  }

  isElsewhere(id: string): boolean {
    return this.elsewhere?.attendance(id) !== undefined;
  }

  attendance(id: string): Attendance | undefined {
    const [here, minion] = [this.here(id), this.#minions.get(id)];
    if (here === 'connected') return minion?.extended ? 'ours' : 'stock';
    return here === 'unknown' && minion?.announced === false ? 'unseen' : undefined;
  }

  /** Another master saw the minion come, or without `attendance`, go. That one stores the sighting. */
  heardOf(id: string, time: number, attendance: Attendance | undefined): void {
    const minion = this.#minions.get(id) ?? (attendance && { lastSeen: 0, extended: false });
    if (!minion) return;
    minion.lastSeen = Math.max(minion.lastSeen, time);
    if (attendance && this.here(id) !== 'connected') minion.extended = attendance === 'ours';
    this.#minions.set(id, minion);
  }

  /** As far as this master's own connections show. */
  here(id: string): PresenceStatus {
    if (this.visibility === 'tcp') return this.#subscribers.has(id) ? 'connected' : 'gone';
    const minion = this.#minions.get(id);
    if (minion?.topics?.some((topic) => this.#topics.has(topic))) return 'connected';
    if (minion?.extended) return 'gone';
    if (this.visibility === 'anonymous') return 'unknown';
    return this.#topics.has(createHash('sha1').update(id).digest('hex')) ? 'connected' : 'gone';
  }

  lastSeen(id: string): number | undefined {
    return this.#minions.get(id)?.lastSeen;
  }

  isExtended(id: string): boolean {
    return this.#minions.get(id)?.extended ?? false;
  }

  /** It is connected over tcp and will not pull, so what it missed must be sent to it. */
  isStockSubscriber(id: string): boolean {
    return this.#subscribers.get(id)?.stock ?? false;
  }

  /** Since the master started. */
  signIns(id: string): number {
    return this.#minions.get(id)?.signIns ?? 0;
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
  }

  provedStock(id: string): void {
    if (this.isExtended(id)) this.#touch(id).extended = false;
  }

  /** Our minion has named its subscription. False if the master does not see that yet. */
  claim(id: string, topic: string | undefined): boolean {
    if (this.visibility === 'tcp') {
      if (!this.#subscribers.has(id)) return false;
      this.#subscribers.set(id, { stock: false });
    } else {
      if (!topic?.startsWith(PRESENCE_TOPIC_PREFIX) || !this.#topics.has(topic)) return false;
      if ((this.#topics.get(topic) ?? id) !== id) return false;
      this.#topics.set(topic, id);
    }
    const minion = this.#touch(id);
    const others = minion.topics?.filter((other) => other !== topic && this.#topics.has(other)) ?? [];
    minion.topics = topic === undefined ? undefined : [topic, ...others].slice(0, MOST_TOPICS);
    minion.extended = true;
    return true;
  }

  onSubscriber(id: string, connected: boolean): void {
    if (connected) {
      const minion = this.#touch(id);
      if (!minion.announced) minion.extended = false;
      this.#subscribers.set(id, { stock: !minion.announced });
    } else if (this.#subscribers.delete(id) && this.#minions.has(id)) this.#touch(id);
  }

  onTopic(topic: string, subscribed: boolean): void {
    const owner = this.#topics.get(topic);
    if (subscribed && NAMING_TOPIC.test(topic)) this.#topics.set(topic, owner);
    else if (this.#topics.delete(topic) && owner !== undefined && this.#minions.has(owner)) this.#touch(owner);
  }

  forget(id: string): void {
    this.#minions.delete(id);
    this.#unsaved.delete(id);
  }

  /** Notes that every connected minion is here now, so that an idle one has a recent sighting too. */
  refresh(): void {
    for (const id of this.#minions.keys()) if (this.here(id) === 'connected') this.#touch(id);
  }

  /** What has changed since the last call. */
  takeUnsaved(): Sighting[] {
    const ids = [...this.#unsaved];
    this.#unsaved.clear();
    return ids.map((id) => ({ id, lastSeen: this.lastSeen(id) ?? 0, extended: this.isExtended(id) }));
  }

  #touch(id: string): Minion {
    const minion = this.#minions.get(id) ?? { lastSeen: 0, extended: false };
    minion.lastSeen = Date.now();
    this.#minions.set(id, minion);
    this.#unsaved.add(id);
    this.elsewhere?.touched(id);
    return minion;
  }
}
