import { AuditLog } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import { ArgumentError, RefusedError } from '../../core/errors.js';
import type { JidSource } from '../../core/jid.js';
import type { Logger } from '../../core/logger.js';
import type { JobEvent, JobRequest, SilenceCause } from '../../plugin/fleet.js';
import { pack } from '../../protocol/codec.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { KEPT_FIELD, LIVE_FIELD, PROFILE_FIELD } from '../../protocol/extensions.js';
import type { Capabilities } from '../../protocol/transport.js';
import type { KeyStore } from '../../store/key-store.js';
import { StoreError } from '../../store/store-error.js';
import type { StoredJob } from '../../store/tables/jobs.js';
import type { Store } from '../../store/tables/store.js';
import { repr, str } from '../../value/repr.js';
import { Dict, dict, numberOf, truthy } from '../../value/value.js';
import { deniedMinions } from '../auth/denials.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import type { Presence } from '../presence/presence.js';
import { auditedJob } from './audited-calls.js';
import { type Authorised, type Authoriser, type Caller, refusal } from './caller.js';
import { callsOf } from './calls.js';
import type { Deliveries } from './deliveries.js';
import type { Probes } from './probes.js';
import type { Relay } from './relay.js';
import { narrowed, targetFields } from './targets.js';
import { Tracker } from './tracker.js';
import type { WaitingJobs } from './waiting.js';

/** Fields of Salt's publish load that any caller may set, and those that choose what else a minion runs or writes. */
const PLAIN_EXTRAS = ['metadata', 'ret', 'ret_config', 'start_event', 'to'];
const PRIVILEGED_EXTRAS = ['module_executors', 'executor_opts', 'ret_kwargs'];
const GATHER_TIMEOUT = 'gather_job_timeout';
const LONGEST_WAIT_SECONDS = 366 * 86_400;
/** Room for the envelope around a load. */
const ENVELOPE_BYTES = 4096;

interface PublisherParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly store: Pick<Store, 'jobs' | 'waiting' | 'keyHistory'>;
  readonly transport: Capabilities;
  readonly presence: Presence;
  readonly probes: Probes;
  readonly relay: Relay | undefined;
  readonly authoriser: Authoriser;
  readonly deliveries: Deliveries;
  readonly waiting: WaitingJobs;
  readonly jids: JidSource;
  readonly trackers: Map<string, Tracker>;
}

interface Recorded {
  readonly jid: string;
  /** The load as it goes on the wire. */
  readonly load: Dict;
  readonly minions: readonly string[];
  readonly waitingFor: ReadonlySet<string>;
}

interface Sent {
  readonly tracker: Tracker;
  readonly absent: Extract<JobEvent, { type: 'silent' }>[];
  /** In a cluster, this resolves to whether the other masters can read the job. */
  readonly relayed: Promise<boolean> | undefined;
}

/** Takes a job from any caller through authorisation, the store and the wire, and yields its events. */
export class Publisher {
  readonly #audit: AuditLog;

  constructor(private readonly parts: PublisherParts) {
    this.#audit = new AuditLog(parts.opts, parts.log);
  }

  /** `jid` is for a job that an earlier attempt may have stored, on any master. It then runs no second time. */
  async *run(caller: Caller, request: JobRequest, signal: AbortSignal, jid?: string): AsyncGenerator<JobEvent> {
    const { authoriser, deliveries, trackers, relay } = this.parts;
    const load = this.#load(caller, request);
    const targeted = await authoriser.authorise(caller, callsOf(load), request.target);
    const unaccepted = await this.#unaccepted(targeted);
    signal.throwIfAborted();
    if (targeted.minions.length === 0) {
      yield { type: 'published', jid: undefined, minions: [] };
      yield* unaccepted;
      return;
    }
    const job = await this.#record(caller, request, load, targeted, jid);
    // A master that was held up must not start a job whose operator has given up.
    if (job.waitingFor.size === 0) signal.throwIfAborted();
    const { tracker, absent, relayed } = this.#send(job, request);
    if (!request.detach) trackers.set(job.jid, tracker);
    try {
      if (relayed && !(await relayed)) {
        throw new StoreError(`Job ${job.jid} may not reach the minions of other masters: the store cannot be written.`);
      }
      yield { type: 'published', jid: job.jid, minions: [...job.minions, ...unaccepted.map(({ id }) => id)] };
      if (!request.detach || request.deliverWithin !== undefined) yield* unaccepted;
      if (!request.detach) yield* this.#withDenials(tracker.events(signal));
      else yield* this.#withDenials(absent.filter(({ cause }) => cause !== 'not-connected'));
    } finally {
      trackers.delete(job.jid);
      if (!request.detach) {
        deliveries.close(job.jid);
        relay?.withdraw(job.jid);
      }
    }
  }

  /** Sends a job to its minions on this master, and returns those that are known to be connected. */
  sendLocally(load: Dict, minions: readonly string[], waitingFor: ReadonlySet<string>, windowMs: number): string[] {
    const { presence, deliveries, waiting } = this.parts;
    // A stock minion would run a waiting job as it arrives, so it gets the job from its queue instead.
    const queued = new Set([...waitingFor].filter((id) => presence.isStockSubscriber(id)));
    const direct = minions.filter((id) => !queued.has(id));
    const sent = deliveries.sendWithin(windowMs, load, direct);
    for (const id of queued) waiting.pushSoon(id);
    return [...sent, ...queued];
  }

  /** Marks the silent minions under whose ID another key is being denied. */
  async *#withDenials(events: AsyncIterable<JobEvent> | Iterable<JobEvent>): AsyncGenerator<JobEvent> {
    const { store, keyStore } = this.parts;
    let denied: Set<string> | undefined;
    for await (const event of events) {
      if (event.type !== 'silent' || event.cause === 'still-running') yield event;
      else {
        // The job's other results matter more than this hint, so a store that is away does not end it.
        denied ??= new Set(await deniedMinions(store.keyHistory, keyStore).catch(() => []));
        yield denied.has(event.id) ? { ...event, denied: true } : event;
      }
    }
  }

  #load(caller: Caller, { fun, arg, timeout, deliverWithin, live, profile, detach, extra }: JobRequest): Dict {
    const { opts } = this.parts;
    if (!(timeout >= 0)) throw new ArgumentError('The timeout must be zero or more seconds.');
    if (deliverWithin !== undefined && !(deliverWithin > 0 && deliverWithin <= LONGEST_WAIT_SECONDS)) {
      throw new ArgumentError('A job can be kept for more than no time and at most 366 days.');
    }
    const load = dict({
      fun: typeof fun === 'string' ? fun : [...fun],
      arg: [...arg],
      ret: '',
      user: caller.user,
      // A CA minion decides by this ID whether to sign.
      id: caller.via === 'peer' ? caller.name : undefined,
      master_id: opts.get('master_id'),
      [KEPT_FIELD]: deliverWithin === undefined ? undefined : true,
      [LIVE_FIELD]: live && !detach ? true : undefined,
      [PROFILE_FIELD]: profile && !detach ? true : undefined,
    });
    for (const [name, value] of extra ?? []) {
      if (name === GATHER_TIMEOUT) continue;
      const privileged = PRIVILEGED_EXTRAS.some((known) => known === name);
      if (privileged && caller.via !== 'admin') throw refusal(`only the master's administrator may set ${repr(name)}`);
      if (!privileged && !PLAIN_EXTRAS.some((known) => known === name)) {
        throw new ArgumentError(`A job has no field ${repr(name)}.`);
      }
      load.set(name, value);
    }
    const cache = opts.get('ext_job_cache');
    if (cache && cache !== 'local_cache')
      load.set('ret', [load.get('ret') ?? [], cache].flat().filter(truthy).map(str).join());
    return load;
  }

  /**
   * Reports the IDs that the target spells out and that have no accepted key. A mere typing mistake stays "no minions
   * matched".
   */
  async #unaccepted({ missing, minions }: Authorised): Promise<Extract<JobEvent, { type: 'silent' }>[]> {
    let ids = missing;
    if (minions.length === 0 && missing.length > 0) {
      const states = ['pending', 'rejected', 'denied'] as const;
      const known = new Set((await Promise.all(states.map((state) => this.parts.keyStore.ids(state)))).flat());
      ids = missing.filter((id) => known.has(id));
    }
    return ids.map((id) => ({ type: 'silent', id, cause: 'key-not-accepted' }));
  }

  /** The job is on disk before any minion sees it, so every result has a record to join. */
  async #record(
    caller: Caller,
    { deliverWithin }: JobRequest,
    base: Dict,
    targeted: Authorised,
    given?: string,
  ): Promise<Recorded> {
    const { store, waiting, jids, transport, log } = this.parts;
    const { minions, restricted, readsData } = targeted;
    const load = new Dict(base).update(targetFields(targeted.target));
    const wire = restricted ? narrowed(load, minions) : new Dict(load);
    this.#checkSize(wire);
    const entries = deliverWithin ? await waiting.entriesFor(minions, caller, Date.now() + deliverWithin * 1000) : [];
    const fun = callsOf(load)
      .map((call) => call.fun)
      .join();
    const openEnded = readsData && !restricted && !transport.filtersByMinion;
    for (let jid = given ?? jids.next(); ; jid = jids.next()) {
      const job = { jid, fun, user: caller.user, load: load.set('jid', jid), minions, openEnded };
      const queued = entries.map((entry) => ({ ...entry, jid }));
      if (!(await store.jobs.add(job, queued))) {
        const stored = jid === given ? await store.jobs.get(jid) : undefined;
        if (stored?.user === caller.user) return this.#stillOwed(stored);
        continue;
      }
      log.child({ jid }).info(`User ${caller.user} Published command ${fun} with jid ${jid}`);
      this.#audit.record('job', caller, auditedJob(load, minions));
      this.#announce(jid, load, targeted, caller);
      return { jid, load: wire.set('jid', jid), minions, waitingFor: new Set(entries.map(({ id }) => id)) };
    }
  }

  /** The job may or may not have been sent. Only our minions are sure to know it again, so only they get it. */
  async #stillOwed({ jid, load, minions }: StoredJob): Promise<Recorded> {
    const { store, presence } = this.parts;
    const owing = new Set(minions.filter((id) => presence.isExtended(id)));
    for await (const { id } of store.jobs.returns(jid)) owing.delete(id);
    return { jid, load: narrowed(load, [...owing]), minions: [...owing], waitingFor: new Set() };
  }

  #checkSize(load: Dict): void {
    const limit = this.parts.opts.get('max_message_size');
    if (pack(load).length + ENVELOPE_BYTES > limit * 1024 * 1024) {
      throw new RefusedError(`The job is larger than max_message_size (${limit} MiB).`);
    }
  }

  #announce(jid: string, load: Dict, { minions, missing }: Authorised, { cause }: Caller): void {
    const { bus } = this.parts;
    if (!bus.observed) return;
    const summary = new Dict(
      ['jid', 'tgt_type', 'tgt', 'user', 'fun', 'arg'].map((name) => [name, load.get(name) ?? null]),
    );
    bus.fire(`salt/job/${jid}/new`, summary.set('minions', [...minions]).set('missing', [...missing]), cause);
    // A returner's settings may hold a password.
    bus.fire(`salt/job/${jid}/publish`, new Dict([...load].filter(([field]) => field !== 'ret_kwargs')));
  }

  /** Nothing here waits, so no return can come before its tracker. */
  #send(job: Recorded, request: JobRequest): Sent {
    const { accepted, store, presence, deliveries, probes, relay, opts } = this.parts;
    const { jid, load, minions, waitingFor } = job;
    const mayWait = request.deliverWithin !== undefined;
    const cannotWait = new Set(mayWait ? minions.filter((id) => !waitingFor.has(id)) : []);
    const timeoutMs = request.timeout * 1000;
    const gatherMs = Number(numberOf(request.extra?.get(GATHER_TIMEOUT)) ?? opts.get(GATHER_TIMEOUT)) * 1000;
    const window = { windowMs: timeoutMs, graceMs: request.detach ? 0 : gatherMs };
    const sent = this.sendLocally(load, minions, waitingFor, timeoutMs);
    const reached = new Set(relay ? [...sent, ...minions.filter((id) => presence.isOnOtherMaster(id))] : sent);
    const gone = new Set(minions.filter((id) => presence.status(id) === 'gone'));
    // A minion that is reported as gone must not then run the job without the operator knowing.
    const reportedGone = presence.inGrace ? new Set<string>() : gone;
    deliveries.open(
      jid,
      load,
      minions.filter((id) => !waitingFor.has(id) && !reportedGone.has(id)),
      reached,
      window,
    );
    const tracker = new Tracker(
      { accepted, store, presence, probes, clustered: relay !== undefined },
      { jid, minions, reached, mayWait, cannotWait, timeoutMs, gatherMs },
    );
    const causeFor = (id: string): SilenceCause =>
      waitingFor.has(id) ? 'waiting' : mayWait ? 'cannot-wait' : 'not-connected';
    for (const id of reportedGone) tracker.silent(id, causeFor(id));
    const absent = minions
      .filter((id) => presence.status(id) !== 'connected')
      .map((id) => ({ type: 'silent' as const, id, cause: causeFor(id), lastSeen: presence.lastSeen(id) }));
    const relayed = relay?.offer({
      jid,
      load,
      minions,
      keptFor: [...waitingFor],
      gone: [...reportedGone],
      sent,
      ...window,
    });
    return { tracker, absent, relayed };
  }
}
