import { DEAD_MS } from '../../store/postgres/members.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import { type Attendance, type Elsewhere, GRACE_MS, type Presence } from '../presence/presence.js';
import type { RosterEntry } from './message.js';
import type { Outbox } from './outbox.js';

/** Tells the other masters which minions are with this one, and keeps what they say of theirs. */
export class Roster implements Elsewhere {
  readonly #theirs = new Map<string, Map<string, Attendance>>();
  readonly #told = new Map<string, Attendance>();
  readonly #touched = new Set<string>();
  #lastLoss = Number.NEGATIVE_INFINITY;

  constructor(
    private readonly presence: Presence,
    private readonly accepted: AcceptedMinions,
    private readonly outbox: Outbox,
    /** A master that is stopping says nothing of the minions that it drops, so that the others expect them. */
    private readonly stopping: AbortSignal,
  ) {}

  get settling(): boolean {
    return performance.now() - this.#lastLoss < GRACE_MS;
  }

  attendance(id: string): Attendance | undefined {
    let found: Attendance | undefined;
    for (const minions of this.#theirs.values()) {
      found = minions.get(id) ?? found;
      if (found !== undefined && found !== 'unseen') break;
    }
    return found;
  }

  touched(id: string): void {
    if (this.#touched.size === 0) setImmediate(() => this.#tellChanges(this.#touched));
    this.#touched.add(id);
  }

  /** Drops the minions of masters that have died, and finds changes here that touched no minion by name. */
  review(living: ReadonlySet<string>): void {
    for (const [master, minions] of this.#theirs) {
      if (living.has(master)) continue;
      this.#theirs.delete(master);
      if (minions.size > 0) this.#lastLoss = performance.now();
      for (const [id, attendance] of minions) {
        if (attendance !== 'unseen') this.presence.heardOf(id, Date.now() - DEAD_MS, undefined);
      }
    }
    for (const id of this.accepted.ids()) {
      // A master that hears late of a replaced key forgets what it was told of the new minion.
      if (this.presence.lastSeen(id) === undefined) this.presence.heardOf(id, Date.now(), this.attendance(id));
    }
    this.#tellChanges(new Set([...this.accepted.ids(), ...this.#told.keys()]));
  }

  tellAll(): void {
    void this.outbox.send({ kind: 'roster', whole: true, entries: [...this.#told] });
  }

  hear(master: string, entries: readonly RosterEntry[], whole: boolean, ageMs: number): void {
    const before = this.#theirs.get(master);
    const minions = (whole ? undefined : before) ?? new Map<string, Attendance>();
    this.#theirs.set(master, minions);
    for (const [id, attendance] of entries) {
      if ((before?.get(id) ?? null) !== attendance) {
        this.presence.heardOf(id, Math.round(Date.now() - ageMs), attendance ?? undefined);
      }
      if (attendance === null) minions.delete(id);
      else minions.set(id, attendance);
    }
  }

  /** Empties the set. */
  #tellChanges(ids: Set<string>): void {
    const entries: RosterEntry[] = [];
    for (const id of ids) {
      const attendance = this.presence.attendance(id);
      if (attendance === this.#told.get(id)) continue;
      entries.push([id, attendance ?? null]);
      if (attendance === undefined) this.#told.delete(id);
      else this.#told.set(id, attendance);
    }
    ids.clear();
    if (entries.length > 0 && !this.stopping.aborted) void this.outbox.send({ kind: 'roster', whole: false, entries });
  }
}
