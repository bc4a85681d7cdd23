import { createHash } from 'node:crypto';
import { BoundedCache } from '../../core/bounded-cache.js';
import { RefusedError } from '../../core/errors.js';
import { isJid, type JidSource, jidAt } from '../../core/jid.js';
import { KeyedQueue } from '../../core/keyed-queue.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { eventStamp } from '../../protocol/events/bus.js';
import { INTERRUPTED_FIELD, OWN_JOB_FIELD, RENDERS_FIELD, writeAcknowledgement } from '../../protocol/extensions.js';
import type { Capabilities } from '../../protocol/transport.js';
import { StoreError } from '../../store/store-error.js';
import type { JobStore, StoredJob, StoredReturn } from '../../store/tables/jobs.js';
import { str } from '../../value/repr.js';
import { textField } from '../../value/shape.js';
import { Dict, dict, sequenceOf, type Value } from '../../value/value.js';
import type { Refusals } from '../auth/refusals.js';
import type { MinionPrincipal } from '../auth/route.js';
import type { Presence } from '../presence/presence.js';
import type { Deliveries } from './deliveries.js';
import { isProbe, type Probes } from './probes.js';
import type { Relay } from './relay.js';
import { readReturn, verdictOf } from './return-load.js';
import type { Targets } from './targets.js';
import type { Tracker } from './tracker.js';
import type { WaitingJobs } from './waiting.js';

/** The `jid` of a job that the minion ran by itself, as with `salt-call`. */
const OWN_JOB = 'req';
const STORED_FIELDS = ['return', 'retcode', 'success', 'out', INTERRUPTED_FIELD, RENDERS_FIELD];
/** The cache of each job's targeted minions holds this many IDs in all. */
const TARGETED_IDS_CACHED = 50_000;
const LONGEST_FUNCTION_NAME = 1000;
/** How far ahead of ours another master's clock may be. */
const CLOCK_SKEW_MS = 3_600_000;

interface ReturnsParts {
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: JobStore;
  readonly transport: Capabilities;
  readonly targets: Targets;
  readonly presence: Presence;
  readonly deliveries: Deliveries;
  readonly probes: Probes;
  readonly waiting: WaitingJobs;
  readonly jids: JidSource;
  readonly relay: Relay | undefined;
  readonly refusals: Refusals;
  readonly trackers: ReadonlyMap<string, Tracker>;
}

/** Receives `_return`. A result is acknowledged only once it is on disk, and is stored and announced once. */
export class Returns {
  readonly #targeted = new BoundedCache<string, ReadonlySet<string>>(TARGETED_IDS_CACHED);
  /** Of many returns that arrive together, only the first reads the job. */
  readonly #lookups = new KeyedQueue();

  constructor(private readonly parts: ReturnsParts) {}

  async receive({ id, extended }: MinionPrincipal, load: Dict): Promise<Value> {
    const { waiting, log } = this.parts;
    try {
      await this.#take(id, load, extended);
    } catch (error) {
      if (!extended || !(error instanceof RefusedError || error instanceof StoreError)) throw error;
      log.child({ jid: textField(load, 'jid'), minion: id }).error(`A return from '${id}' was not stored.`, error);
      return error instanceof RefusedError
        ? writeAcknowledgement({ outcome: 'refused', reason: error.message })
        : writeAcknowledgement({
            outcome: 'failed',
            reason: "the master cannot write to its store; see the master's log",
          });
    }
    if (extended) return writeAcknowledgement({ outcome: 'stored', more: await waiting.hasAny(id) });
    await waiting.push(id);
    return null;
  }

  /** Pruning can remove a job whose targeted minions are cached. */
  forgetJobs(): void {
    this.#targeted.clear();
  }

  async #take(id: string, load: Dict, extended: boolean): Promise<void> {
    const { probes, deliveries, transport, presence, relay } = this.parts;
    const jid = str(load.get('jid') ?? null);
    if (jid === OWN_JOB) return this.#store(await this.#recordOwnJob(id, load), id, load);
    if (!isJid(jid)) throw new RefusedError('The return has no valid job ID.');
    if (probes.answer(jid, id, load.get('return'))) return deliveries.returned(jid, id);
    if (!this.#targeted.get(jid)?.has(id) && !(await this.#lookups.run(jid, () => this.#admit(jid, id, load)))) {
      deliveries.returned(jid, id);
      return relay?.answered(jid, id, load.get('return') ?? null);
    }
    if (!extended && !transport.namesSubscribers) presence.provedStock(id);
    deliveries.returned(jid, id);
    await this.#store(jid, id, load);
  }

  async #store(jid: string, id: string, load: Dict): Promise<void> {
    const { store, bus, trackers, relay, refusals } = this.parts;
    const { retcode, success } = readReturn(id, load);
    const result = dict(Object.fromEntries(STORED_FIELDS.map((name) => [name, load.get(name)])));
    const record = { jid, id, failed: retcode !== 0 || !success, load: result };
    const event = {
      tag: `salt/job/${jid}/ret/${id}`,
      data: load.set('jid', jid).set('id', id).set('_stamp', eventStamp()),
    };
    let first: boolean;
    try {
      first = await (relay ? relay.addReturn(record, event) : store.addReturn(record));
      if (!first) await this.#correctVerdict(record);
    } catch (error) {
      // The operator who is waiting can still be shown the result.
      trackers.get(jid)?.returned(id, result, false);
      throw error;
    }
    // The answer to an earlier commit may have been lost.
    if (!first && relay) await trackers.get(jid)?.collect(id);
    if (!first) return this.parts.presence.clones.suspect(id);
    trackers.get(jid)?.returned(id, result, true);
    this.parts.log.child({ jid, minion: id }).at('info')?.(
      `Got the result of job ${jid} from ${id}, with status ${retcode}`,
    );
    bus.forward(event);
    const verdict = verdictOf(result);
    if (verdict)
      refusals.note(`job-${verdict}`, `Job ${jid} on '${id}': ${str(result.get('return') ?? null)}`, { minion: id });
  }

  /**
   * A clone, or a minion of an earlier release, can run a job that is stored as not run or interrupted. The store is
   * put right, but no event is fired, since reactions to the first have already run.
   */
  async #correctVerdict(record: StoredReturn): Promise<void> {
    const { store, log } = this.parts;
    const { jid, id, load } = record;
    const verdict = verdictOf(load);
    const stored = verdict === 'refused' ? undefined : (await store.getReturn(jid, id))?.load;
    const earlier = stored && verdictOf(stored);
    if (!earlier || earlier === verdict || !(await store.addReturn({ ...record, replaces: stored }))) return;
    log
      .child({ jid, minion: id })
      .warn(`Job ${jid} was stored as ${earlier} on '${id}'. A later result replaces that.`);
  }

  /**
   * Returns false for an answer to a probe that has ended or is another master's. Throws if the job did not target this
   * minion.
   */
  async #admit(jid: string, id: string, load: Dict): Promise<boolean> {
    const { store, targets } = this.parts;
    if (this.#targeted.get(jid)?.has(id)) return true;
    const job = await store.get(jid);
    if (!job) {
      if (isProbe(load.get('fun'))) return false;
      await this.#adopt(jid, load);
      return true;
    }
    const minions = new Set(job.minions);
    this.#targeted.set(jid, minions, minions.size + 1);
    if (minions.has(id) || (job.openEnded && targets.couldMatch(job.load, id))) return true;
    throw new RefusedError(`Job ${jid} was not sent to this minion.`);
  }

  /**
   * Records an unknown job: one of Salt's master before a swap, of another master before a failover, or one that was
   * pruned.
   */
  async #adopt(jid: string, load: Dict): Promise<void> {
    if (jid > jidAt(Date.now() + CLOCK_SKEW_MS)) throw new RefusedError(`There is no job ${jid}.`);
    await this.parts.store.add({ ...describedBy(jid, load), minions: [], openEnded: true });
  }

  /** Our minion names its own jobs, so a result that it sends again finds the record that the first try made. */
  async #recordOwnJob(id: string, load: Dict): Promise<string> {
    const { store, jids } = this.parts;
    const named = str(load.get(OWN_JOB_FIELD) ?? null);
    const origin = isJid(named) && named <= jidAt(Date.now() + CLOCK_SKEW_MS) ? named : undefined;
    load.delete(OWN_JOB_FIELD);
    for (let attempt = 0; ; attempt++) {
      const job = describedBy(origin ? jidNear(origin, id, attempt) : jids.next(), load);
      job.load.update(dict({ tgt: id, tgt_type: 'glob', [OWN_JOB_FIELD]: origin }));
      if (await store.add({ ...job, minions: [id], openEnded: false })) return job.jid;
      const taken = origin ? (await store.get(job.jid))?.load : undefined;
      if (taken?.get('tgt') === id && taken.get(OWN_JOB_FIELD) === origin) return job.jid;
    }
  }
}

/** Returns the minion's own job ID and then, as minions share a schedule, a fixed series of others in that second. */
function jidNear(origin: string, id: string, attempt: number): string {
  if (attempt === 0) return origin;
  const microseconds = createHash('sha256').update(`${origin} ${attempt} ${id}`).digest().readUInt32BE() % 1e6;
  return origin.slice(0, 14) + String(microseconds).padStart(6, '0');
}

/** The record of a job that is known only from a minion's word. It belongs to no user. */
function describedBy(jid: string, load: Dict): Pick<StoredJob, 'jid' | 'fun' | 'user' | 'load'> {
  const fun = load.get('fun') ?? 'unknown-function';
  const arg = sequenceOf(load.get('fun_args') ?? load.get('arg')) ?? [];
  const metadata = load.get('metadata');
  return {
    jid,
    fun: (sequenceOf(fun) ?? [fun]).map(str).join().slice(0, LONGEST_FUNCTION_NAME),
    user: '',
    load: dict({ jid, fun, arg: [...arg], metadata: metadata instanceof Dict ? metadata : undefined }),
  };
}
