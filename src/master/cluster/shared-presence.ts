import { DEAD_MS } from '../../store/postgres/members.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import { type ConnectionKind, GRACE_MS, type OtherMasters, type Presence } from '../presence/presence.js';
import type { PresenceEntry } from './message.js';
import type { ClusterOutbox } from './outbox.js';

/** Tells the other masters which minions are connected to this one, and records what they report of theirs. */
export class SharedPresence implements OtherMasters {
  readonly #theirs = new Map<string, Map<string, ConnectionKind>>();
  readonly #sent = new Map<string, ConnectionKind>();
  readonly #unsent = new Set<string>();
  #lastLoss = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly presence: Presence,
    private readonly accepted: AcceptedMinions,
    private readonly outbox: ClusterOutbox,
    /** A master that is stopping says nothing of the minions that it drops, so that the others expect them. */
    private readonly stopping: AbortSignal,
  ) {}

  get failingOver(): boolean {
    return performance.now() - this.#lastLoss < GRACE_MS;
  }

  connectionOf(id: string): ConnectionKind | undefined {
    let found: ConnectionKind | undefined;
    for (const minions of this.#theirs.values()) {
      found = minions.get(id) ?? found;
      if (found !== undefined && found !== 'unseen') break;
    }
    return found;
  }

  changed(id: string): void {
    if (this.#unsent.size === 0) setImmediate(() => this.#sendChanges(this.#unsent));
    this.#unsent.add(id);
  }

  cloned(id: string, machines: readonly string[]): void {
    void this.outbox.send({ kind: 'clones', id, machines });
  }

  /** Drops the minions of masters that have died, and finds the changes here that `changed` was not told of. */
  review(living: ReadonlySet<string>): void {
    for (const [master, minions] of this.#theirs) {
      if (living.has(master)) continue;
      this.#theirs.delete(master);
      if (minions.size > 0) this.#lastLoss = performance.now();
      for (const [id, kind] of minions) {
        if (kind !== 'unseen') this.presence.seenByOtherMaster(id, Date.now() - DEAD_MS, undefined);
      }
    }
    for (const id of this.accepted.ids()) {
      // A master that learns late of a replaced key forgets what it was told of the new minion.
      if (this.presence.lastSeen(id) === undefined)
        this.presence.seenByOtherMaster(id, Date.now(), this.connectionOf(id));
    }
    this.#sendChanges(new Set([...this.accepted.ids(), ...this.#sent.keys()]));
  }

  sendAll(): void {
    void this.outbox.send({ kind: 'roster', whole: true, entries: [...this.#sent] });
  }

  receive(master: string, entries: readonly PresenceEntry[], whole: boolean, ageMs: number): void {
    const before = this.#theirs.get(master);
    const minions = (whole ? undefined : before) ?? new Map<string, ConnectionKind>();
    this.#theirs.set(master, minions);
    for (const [id, kind] of entries) {
      if ((before?.get(id) ?? null) !== kind) {
        this.presence.seenByOtherMaster(id, Math.round(Date.now() - ageMs), kind ?? undefined);
      }
      if (kind === null) minions.delete(id);
      else minions.set(id, kind);
    }
  }

  /** Sends the changes of these minions, and empties the set. */
  #sendChanges(ids: Set<string>): void {
    const entries: PresenceEntry[] = [];
    for (const id of ids) {
      const kind = this.presence.connectionOf(id);
      if (kind === this.#sent.get(id)) continue;
      entries.push([id, kind ?? null]);
      if (kind === undefined) this.#sent.delete(id);
      else this.#sent.set(id, kind);
    }
    ids.clear();
    if (entries.length > 0 && !this.stopping.aborted) void this.outbox.send({ kind: 'roster', whole: false, entries });
  }
}
