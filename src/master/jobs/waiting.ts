import { setTimeout as sleep } from 'node:timers/promises';
import { RefusedError } from '../../core/errors.js';
import type { Logger } from '../../core/logger.js';
import { KEPT_FIELD, type Pull } from '../../protocol/extensions.js';
import type { Capabilities } from '../../protocol/transport.js';
import type { KeyStore } from '../../store/key-store.js';
import { keyDigestOf } from '../../store/tables/key-history.js';
import type { Store } from '../../store/tables/store.js';
import type { WaitingJob } from '../../store/tables/waiting.js';
import { str } from '../../value/repr.js';
import type { Dict } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import type { Refusals } from '../auth/refusals.js';
import type { Presence } from '../presence/presence.js';
import { type Authoriser, type Caller, readCaller, writeCaller } from './caller.js';
import { callsOf } from './calls.js';
import type { Deliveries } from './deliveries.js';
import type { Probes } from './probes.js';

/** How long a stock minion has to start a waiting job, and then to say whether it is still running it. */
const STALL_CHECK_MS = 10_000;
const EXPIRED = 'its time has passed';
const MOST_LOGGED_IDS = 10;

interface WaitingParts {
  readonly log: Logger;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly store: Pick<Store, 'jobs' | 'waiting' | 'keyHistory'>;
  readonly transport: Capabilities;
  readonly presence: Presence;
  readonly deliveries: Deliveries;
  readonly probes: Probes;
  readonly authoriser: Authoriser;
  readonly refusals: Refusals;
}

/** Jobs sent with `deliverWithin`. Each minion has a queue of them, and gets the next only when the last has returned. */
export class WaitingJobs {
  constructor(private readonly parts: WaitingParts) {}

  hasAny(id: string): Promise<boolean> {
    return this.parts.store.waiting.hasAny(id);
  }

  /** A stock minion forgets job IDs, so it needs a transport that shows what never reached it. */
  canWaitFor(id: string): boolean {
    return this.parts.transport.confirmsDelivery || this.parts.presence.isExtended(id);
  }

  /** Returns the queue entries for a new job. Each is tied to the minion's present key. */
  async entriesFor(ids: readonly string[], caller: Caller, expires: number): Promise<Omit<WaitingJob, 'jid'>[]> {
    const entries = [];
    for (const id of ids.filter((candidate) => this.canWaitFor(candidate))) {
      entries.push({
        id,
        expires,
        delivered: false,
        caller: writeCaller(caller).set('key', await this.#keyDigest(id)),
      });
    }
    return entries;
  }

  /**
   * Returns the job that our minion should run now, if any. A job that it was sent before and does not know is sent
   * again.
   */
  async pull(id: string, { unfinished, passed }: Pull): Promise<Dict | undefined> {
    const { waiting } = this.parts.store;
    for (const { jid, delivered } of await waiting.list({ id })) {
      if (delivered && passed.includes(jid)) await waiting.remove(jid, id);
    }
    return this.#takeNext(id, (jid) => unfinished.includes(jid));
  }

  /** Sends a connected stock minion its next job. That is recorded first, so a crash can lose it but never repeat it. */
  async push(id: string): Promise<void> {
    const { presence, deliveries, store } = this.parts;
    if (!presence.isStockSubscriber(id)) return;
    const load = await this.#takeNext(id, () => true);
    if (!load) return;
    load.delete(KEPT_FIELD);
    if (deliveries.send(load, [id]).length > 0) return;
    await store.waiting.putBack(str(load.get('jid') ?? ''), id);
  }

  /** Starts a `push`, and logs its failure. `unblock` tries again. */
  pushSoon(id: string): void {
    this.push(id).catch((error) =>
      this.parts.log.child({ minion: id }).error(`Cannot send '${id}' its waiting job.`, error),
    );
  }

  /** Drops the jobs that were handed to a minion whose journal cannot say whether it has run them. */
  async dropDelivered(id: string, { unfinished }: Pull): Promise<void> {
    for (const entry of await this.parts.store.waiting.list({ id })) {
      if (entry.delivered && !unfinished.includes(entry.jid))
        await this.#drop(entry, 'the minion was handed it and has no record of that, so it may have run');
    }
  }

  async dropExpired(now: number): Promise<void> {
    for (const [jid, ids] of await this.parts.store.waiting.removeExpired(now)) this.#noteDropped(jid, ids, EXPIRED);
  }

  /** Advances the queues of stock minions whose current job will never return, as after their restart. */
  async unblock(signal: AbortSignal): Promise<void> {
    const { store, transport, presence, probes } = this.parts;
    if (!transport.confirmsDelivery) return;
    const entries = async (): Promise<WaitingJob[]> =>
      (await store.waiting.list({})).filter(({ id }) => presence.isStockSubscriber(id));
    const byJob = new Map<string, string[]>();
    for (const { jid, id, delivered } of await entries()) {
      // Pushing again makes up for one that failed, as on a full disk.
      if (!delivered) await this.push(id);
      else byJob.get(jid)?.push(id) ?? byJob.set(jid, [id]);
    }
    if (byJob.size === 0) return;
    await sleep(STALL_CHECK_MS, undefined, { signal });
    const asked = new Map([...byJob].map(([jid, ids]) => [jid, probes.ask(jid, ids, STALL_CHECK_MS)]));
    await sleep(STALL_CHECK_MS, undefined, { signal }).finally(() => {
      for (const probe of asked.values()) probe.close();
    });
    for (const entry of await entries()) {
      const { jid, id } = entry;
      if (asked.get(jid)?.answers.get(id) !== false) continue;
      await this.#drop(entry, 'the minion is no longer running it');
      await this.push(id);
    }
  }

  async #takeNext(id: string, isRunning: (jid: string) => boolean): Promise<Dict | undefined> {
    const { waiting, jobs } = this.parts.store;
    for (;;) {
      const queue = await waiting.list({ id });
      const head = queue.find(({ delivered }) => delivered) ?? queue[0];
      if (!head || (head.delivered && isRunning(head.jid))) return undefined;
      const load = (await jobs.get(head.jid))?.load;
      const obstacle = load ? await this.#obstacle(head, load) : 'the job is no longer in the store';
      if (obstacle !== undefined) await this.#drop(head, obstacle);
      else if (head.delivered || (await waiting.markDelivered(head.jid, id))) return load;
    }
  }

  async #obstacle({ id, expires, caller }: WaitingJob, load: Dict): Promise<string | undefined> {
    if (expires <= Date.now()) return EXPIRED;
    const [former, present] = [str(caller.get('key') ?? null), await this.#keyDigest(id)];
    const sameMinion = former === present || (await this.parts.store.keyHistory.wasRotated(id, former, present));
    if (!this.parts.accepted.has(id) || !sameMinion) return "the minion's key has changed";
    try {
      await this.parts.authoriser.authorise(readCaller(caller), callsOf(load), { expression: [id], type: 'list' });
      return undefined;
    } catch (error) {
      if (error instanceof RefusedError) return error.message;
      throw error;
    }
  }

  async #drop({ jid, id, delivered }: WaitingJob, reason: string): Promise<void> {
    const { waiting } = this.parts.store;
    if (delivered) await waiting.remove(jid, id);
    // Another master, whose clock or ACL differs, may have handed the job over meanwhile.
    else if ((await waiting.cancel({ jid, id })).length === 0) return;
    this.#noteDropped(jid, [id], reason);
  }

  #noteDropped(jid: string, ids: readonly string[], reason: string): void {
    const { log, refusals } = this.parts;
    for (const _ of ids) refusals.note('kept-job-dropped');
    const named = ids.slice(0, MOST_LOGGED_IDS).map((id) => `'${id}'`);
    const others = ids.length > named.length ? ` and ${ids.length - named.length} more` : '';
    log
      .child({ jid, minion: ids.length === 1 ? ids[0] : undefined })
      .warn(`Job ${jid} no longer waits for ${named.join(', ')}${others}: ${reason}`);
  }

  async #keyDigest(id: string): Promise<string> {
    return keyDigestOf((await this.parts.keyStore.read('accepted', id)) ?? '');
  }
}
