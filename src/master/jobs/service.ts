import type { Opts } from '../../config/opts.js';
import { isJid, type JidSource, jidAt } from '../../core/jid.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import { NOT_HEARD, type Pull, type PullReply } from '../../protocol/extensions.js';
import type { Capabilities } from '../../protocol/transport.js';
import type { KeyStore } from '../../store/key-store.js';
import type { Store } from '../../store/tables/store.js';
import { str } from '../../value/repr.js';
import type { Dict, Value } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import type { PublishSealer } from '../auth/keys/broadcast.js';
import type { Refusals } from '../auth/refusals.js';
import type { Presence } from '../presence/presence.js';
import type { Authoriser } from './caller.js';
import { Deliveries } from './deliveries.js';
import { Probes } from './probes.js';
import { Publisher } from './publisher.js';
import type { Relay } from './relay.js';
import { Returns } from './returns.js';
import type { Targets } from './targets.js';
import type { Tracker } from './tracker.js';
import { WaitingJobs } from './waiting.js';

/** A job ID also gives the job's time, so IDs do not follow a clock that was further ahead than this. */
const LONGEST_STEP_BACK_MS = 86_400_000;

interface JobServiceParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly store: Pick<Store, 'jobs' | 'waiting' | 'minions' | 'keyHistory'>;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly broadcast: PublishSealer;
  readonly transport: Capabilities;
  readonly presence: Presence;
  readonly targets: Targets;
  readonly authoriser: Authoriser;
  readonly jids: JidSource;
  readonly relay: Relay | undefined;
  readonly refusals: Refusals;
}

/** Publishes jobs to minions, follows them, and takes their returns. */
export class JobService {
  readonly publisher: Publisher;
  readonly deliveries: Deliveries;
  readonly probes: Probes;
  readonly waiting: WaitingJobs;
  readonly returns: Returns;
  /** The jobs that a caller of this master is following, by ID. */
  readonly trackers = new Map<string, Tracker>();

  constructor(private readonly parts: JobServiceParts) {
    const { opts, log, bus, store, keyStore, accepted, transport, presence, authoriser, jids, relay } = parts;
    const { trackers } = this;
    const deliveries = new Deliveries(parts.broadcast, transport, presence, relay);
    const probes = new Probes(deliveries, jids, relay);
    const waiting = new WaitingJobs({
      log,
      store,
      keyStore,
      accepted,
      transport,
      presence,
      deliveries,
      probes,
      authoriser,
      refusals: parts.refusals,
    });
    this.publisher = new Publisher({
      opts,
      log,
      bus,
      store,
      keyStore,
      accepted,
      transport,
      presence,
      authoriser,
      jids,
      relay,
      deliveries,
      probes,
      waiting,
      trackers,
    });
    this.returns = new Returns({
      log,
      bus,
      store: store.jobs,
      transport,
      presence,
      targets: parts.targets,
      refusals: parts.refusals,
      jids,
      relay,
      deliveries,
      probes,
      waiting,
      trackers,
    });
    [this.deliveries, this.probes, this.waiting] = [deliveries, probes, waiting];
    accepted.onRevoked((id) => deliveries.revoke(id));
  }

  /** Keeps job IDs rising across a restart before which the clock was set back. */
  async continueJids(): Promise<void> {
    const { store, jids } = this.parts;
    const last = await store.jobs.lastJid(jidAt(Date.now()), jidAt(Date.now() + LONGEST_STEP_BACK_MS));
    if (last !== undefined) jids.continueAfter(last);
  }

  /** Sends a stock minion that has just subscribed the jobs that it missed. Our minion pulls them instead. */
  subscribed(id: string): void {
    if (!this.parts.presence.isStockSubscriber(id)) return;
    this.deliveries.catchUp(id);
    this.waiting.pushSoon(id);
  }

  /** Answers our minion's request for the jobs that did not reach it by publish. */
  async pull(id: string, request: Pull): Promise<PullReply> {
    const { presence, store, log } = this.parts;
    const wasStock = !presence.isExtended(id);
    if (!presence.claim(id, request.topic)) return NOT_HEARD;
    if (request.gap) {
      // A job that may have run is treated as one that has started, which no master offers again.
      for (const jid of this.deliveries.sentBefore(presence.lastSignIn(id), id)) this.progressed(jid, id, []);
    }
    if (wasStock || request.gap) await this.waiting.dropDelivered(id, request);
    if (wasStock) {
      // This is saved at once, as it decides whether jobs can wait for this minion after a crash.
      store.minions
        .saveSightings([{ id, lastSeen: Date.now(), extended: true }])
        .catch((error) => log.child({ minion: id }).error(`Cannot record minion '${id}'.`, error));
    }
    const next = request.starting ? undefined : await this.waiting.pull(id, request);
    // A minion that is starting counts as reached by these jobs, so they wait for it as for any slow one.
    const missed = this.deliveries.pull(id, new Set(request.unfinished));
    const jobs = request.starting ? [] : [...(next ? [next] : []), ...(await this.#withoutReturned(id, missed))];
    return { heard: true, jobs, clock: Math.ceil(performance.now()) };
  }

  /** This master may be behind with the others' news of results, and the minion may have forgotten those jobs. */
  async #withoutReturned(id: string, loads: Dict[]): Promise<Dict[]> {
    const { relay } = this.parts;
    if (!relay || loads.length === 0) return loads;
    const jidOf = (load: Dict): string => str(load.get('jid') ?? null);
    const returned = await relay.returnedAmong(id, loads.map(jidOf));
    return loads.filter((load) => !returned.has(jidOf(load)));
  }

  /** Passes a minion's progress to the caller who follows the job, on this master or another. */
  progressed(jid: string, id: string, steps: readonly Value[]): void {
    this.deliveries.returned(jid, id);
    const tracker = this.trackers.get(jid);
    tracker?.progressed(id, steps);
    // A report without steps is for every master, as the minion may pull from any of them after a restart.
    if (isJid(jid) && (!tracker || steps.length === 0)) this.parts.relay?.progressed(jid, id, steps);
  }
}
