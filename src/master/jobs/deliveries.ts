import { LONGEST_TIMER_MS } from '../../core/lifecycle.js';
import { DEADLINE_FIELD } from '../../protocol/extensions.js';
import type { Capabilities, PublishServer } from '../../protocol/transport.js';
import { Dict } from '../../value/value.js';
import type { PublishSealer } from '../auth/keys/broadcast.js';
import type { NewerKey } from '../auth/keys/master-keys.js';
import type { Presence } from '../presence/presence.js';
import type { Relay } from './relay.js';
import { narrowed } from './targets.js';

/** How many jobs a late minion can catch up with. Past this the oldest closes early, as if its timeout had passed. */
const MAX_OPEN = 10_000;
/** With Salt's defaults, a stock minion has reconnected well within this time. */
const STOCK_RECONNECT_MS = 20_000;
/** Half of the job IDs that a stock minion remembers by default. */
const STOCK_JOB_MEMORY = 50;
/** A job is not published again sooner than this, as the minions that got it are still answering. */
const FIRST_REPEAT_MS = 500;
/** A job with no timeout at all still needs time to arrive. */
export const SHORTEST_WINDOW_MS = 1000;

/** How long a job may still be started. */
export interface DeliveryWindow {
  /** Any minion that the job names may start it within this time. */
  readonly windowMs: number;
  /** A slow minion that was sent the job in time has this much longer, since the command still waits for it. */
  readonly graceMs: number;
}

interface Delivery {
  readonly jid: string;
  readonly load: Dict;
  /** The minions that have not returned the job. */
  readonly outstanding: Set<string>;
  /** The minions that were connected when it was sent, or pulled it. The caller of `open` shares this set. */
  readonly reached: Set<string>;
  readonly opened: number;
  readonly deadline: number;
  readonly graceMs: number;
  readonly timer: NodeJS.Timeout;
}

/** The one path by which a load leaves the master, and the memory that lets a late minion catch up with it. */
export class Deliveries {
  readonly #open = new Map<string, Delivery>();
  /** The minions that have answered a publish since the start, which shows that they have subscribed again. */
  readonly #answered = new Set<string>();
  #server: PublishServer | undefined;
  #jobsSent = 0;

  constructor(
    private readonly sealer: PublishSealer,
    private readonly transport: Capabilities,
    private readonly presence: Presence,
    private readonly relay?: Relay,
  ) {}

  attach(server: PublishServer): void {
    this.#server = server;
  }

  /** Seals the load once, and returns the minions that are known to have had a connection for it. */
  send(load: Dict, ids: readonly string[]): readonly string[] {
    this.#jobsSent++;
    return this.#publish(load, ids);
  }

  /** Adds a deadline, past which our minion does not start the job without asking. Stock minions have no use for it. */
  sendWithin(windowMs: number, load: Dict, ids: readonly string[]): readonly string[] {
    const understood = ids.some((id) => this.presence.isExtended(id));
    return this.send(understood ? dated(load, performance.now() + Math.max(windowMs, SHORTEST_WINDOW_MS)) : load, ids);
  }

  /** Within the window, sends the load to any of `ids` that connects without it, and adds that one to `reached`. */
  open(
    jid: string,
    load: Dict,
    ids: readonly string[],
    reached: Set<string>,
    { windowMs, graceMs }: DeliveryWindow,
  ): void {
    if (ids.length === 0 || windowMs + graceMs <= 0) return;
    const timer = setTimeout(() => this.close(jid), Math.min(windowMs + graceMs, LONGEST_TIMER_MS)).unref();
    const opened = performance.now();
    const deadline = opened + windowMs;
    this.#open.set(jid, { jid, load, outstanding: new Set(ids), reached, opened, deadline, graceMs, timer });
    const [oldest] = this.#open.keys();
    if (oldest !== undefined && this.#open.size > MAX_OPEN) this.close(oldest);
  }

  close(jid: string): void {
    clearTimeout(this.#open.get(jid)?.timer);
    this.#open.delete(jid);
  }

  returned(jid: string, id: string): void {
    const outstanding = this.#open.get(jid)?.outstanding;
    if (!outstanding?.delete(id)) return;
    if (this.presence.uptimeMs <= STOCK_RECONNECT_MS) this.#answered.add(id);
    if (outstanding.size === 0) this.close(jid);
  }

  reachedByOtherMaster(jid: string, ids: readonly string[]): void {
    for (const id of ids) this.#open.get(jid)?.reached.add(id);
  }

  revoke(id: string): void {
    for (const jid of this.#open.keys()) this.returned(jid, id);
    this.#answered.delete(id);
  }

  /** Returns the jobs from before this time that the minion was sent and has not returned. */
  sentBefore(time: number, id: string): string[] {
    return [...this.#open.values()]
      .filter(({ opened, outstanding, reached }) => opened < time && outstanding.has(id) && reached.has(id))
      .map(({ jid }) => jid);
  }

  /** Returns all that our minion may have missed, even on a link that looked alive. Its journal drops repeats. */
  pull(id: string, unfinished: ReadonlySet<string>): Dict[] {
    const now = performance.now();
    return [...this.#open.values()]
      .filter(
        ({ outstanding, reached, deadline, graceMs }) =>
          outstanding.has(id) && now < deadline + (reached.has(id) ? graceMs : 0),
      )
      .flatMap((delivery) => {
        this.#caughtUp(delivery, id);
        return unfinished.has(delivery.jid) ? [] : [dated(delivery.load, delivery.deadline + delivery.graceMs)];
      });
  }

  /** Sends a stock minion that has just subscribed only the jobs that certainly never reached it. */
  catchUp(id: string): void {
    for (const delivery of this.#due()) {
      const { load, outstanding, reached } = delivery;
      if (outstanding.has(id) && !reached.has(id) && this.send(load, [id]).length > 0) this.#caughtUp(delivery, id);
    }
  }

  /**
   * Publishes again for stock minions that reconnect unseen after the master starts. The broadcast key is new, so one
   * that has not signed in cannot have run a job. One that has signed in once has not restarted since, so it still
   * drops a job ID that it has seen. Naming just those again never runs a job twice.
   */
  repeatForUnseen(): void {
    const { presence } = this;
    if (this.transport.namesSubscribers || presence.uptimeMs > STOCK_RECONNECT_MS) return;
    const safeSignIns = this.#jobsSent < STOCK_JOB_MEMORY ? 1 : 0;
    for (const { load, outstanding, reached, opened } of this.#due()) {
      if (performance.now() - opened < FIRST_REPEAT_MS) continue;
      const unseen = [...outstanding].filter(
        (id) =>
          !reached.has(id) &&
          !this.#answered.has(id) &&
          !presence.isExtended(id) &&
          !presence.isOnOtherMaster(id) &&
          presence.signIns(id) <= safeSignIns,
      );
      if (unseen.length > 0) this.#publish(narrowed(load, unseen), unseen);
    }
  }

  #caughtUp({ jid, reached }: Delivery, id: string): void {
    if (!reached.has(id)) this.relay?.reached(jid, [id]);
    reached.add(id);
  }

  #publish(load: Dict, ids: readonly string[]): readonly string[] {
    const server = this.#server;
    if (!server || ids.length === 0) return [];
    return [...this.#bySigningKey(ids)].flatMap(([key, group]) => {
      const taken = server.publish(this.sealer.seal(load, key), this.transport.filtersByMinion ? group : undefined);
      return taken ?? group.filter((id) => this.presence.localStatus(id) === 'connected');
    });
  }

  /** The usual envelope is always among them, as a broadcast may be for minions that are not named. */
  #bySigningKey(ids: readonly string[]): Map<NewerKey, readonly string[]> {
    const moved = this.sealer.movedStockMinions;
    if (moved.size === 0) return new Map([[undefined, ids]]);
    const groups = new Map<NewerKey, string[]>([[undefined, []]]);
    for (const id of ids) {
      const key = this.presence.isExtended(id) ? undefined : moved.get(id);
      groups.get(key)?.push(id) ?? groups.set(key, [id]);
    }
    return groups;
  }

  #due(): Delivery[] {
    // A timer can be late, as when the master was suspended.
    const now = performance.now();
    return [...this.#open.values()].filter(({ deadline }) => deadline > now);
  }
}

function dated(load: Dict, deadline: number): Dict {
  return new Dict(load).set(DEADLINE_FIELD, Math.floor(Math.min(deadline, Number.MAX_SAFE_INTEGER)));
}
