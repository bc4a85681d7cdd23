import { setTimeout as sleep } from 'node:timers/promises';
import type { Opts } from '../config/opts.js';
import type { Awaitable } from '../core/awaitable.js';
import { JidSource } from '../core/jid.js';
import { isAbort, runTogether, type Service } from '../core/lifecycle.js';
import type { Target } from '../plugin/fleet.js';
import { pack, unpack } from '../protocol/codec.js';
import type { PublishHooks, PublishServer } from '../protocol/transport.js';
import { openSqliteStore, sqlitePath } from '../store/sqlite/open.js';
import type { Store } from '../store/store.js';
import type { MasterCore } from './auth/core.js';
import type { MinionPrincipal, MinionRoutes } from './auth/route.js';
import type { Cluster } from './cluster/cluster.js';
import { Deliveries } from './jobs/deliveries.js';
import { Probes } from './jobs/probes.js';
import { Publisher, type PublisherParts } from './jobs/publisher.js';
import { type ReturnParts, Returns } from './jobs/returns.js';
import { Targets } from './jobs/targets.js';
import { KeptJobs } from './jobs/waiting.js';
import { Acl } from './operator/acl/authorise.js';
import { eventHandlers } from './operator/commands/events.js';
import { jobHandlers } from './operator/commands/jobs.js';
import { minionDataHandlers, minionHandlers } from './operator/commands/minions.js';
import { batchHandlers, runnerHandlers } from './operator/commands/runners.js';
import { OperatorServer } from './operator/server.js';
import { Presence, type Visibility } from './presence/presence.js';
import { jobRoutes } from './routes/jobs.js';
import { Batches } from './runners/batches.js';
import { Runs } from './runners/runs.js';

const REPEAT_MS = 1000;
const UPKEEP_MS = 10_000;
const REFRESH_MS = 300_000;

type Parts = MasterCore &
  PublisherParts &
  ReturnParts & { readonly cluster: Cluster | undefined; readonly authoriser: Acl };

/** Opens the store and the operator socket. Commands that arrive before `serve` wait for it. */
export async function openJobService(core: MasterCore, cluster?: Cluster): Promise<JobService> {
  const store = cluster?.store ?? (await openSqliteStore(sqlitePath(core.opts.get('cachedir')), { pack, unpack }));
  try {
    const parts = await assemble(core, store, cluster);
    const { opts, log, bus, accepted, keyStore, presence, targets, authoriser: acl } = parts;
    const [publisher, runs] = [new Publisher(parts), new Runs(parts)];
    const batches = new Batches(parts, publisher);
    const handlers = [
      ...jobHandlers(store.jobs, store.waiting, log),
      ...minionHandlers(accepted, keyStore, presence, targets, bus),
      ...minionDataHandlers(store.minions, store.mine, targets),
      ...runnerHandlers(runs),
      ...batchHandlers(batches),
      ...eventHandlers(bus),
    ];
    const operators = await OperatorServer.listen({ opts, log, bus, acl, tokens: store.tokens, publisher, handlers });
    return new JobService(parts, operators, publisher, runs, batches);
  } catch (error) {
    if (!cluster) await store.close();
    throw error;
  }
}

async function assemble(core: MasterCore, store: Store, cluster: Cluster | undefined): Promise<Parts> {
  const { opts, accepted, broadcast } = core;
  const sightings = await store.minions.sightings();
  // Keys can be deleted while the master is down.
  const revoked = opts.get('preserve_minion_cache') ? [] : sightings.filter(({ id }) => !accepted.has(id));
  await Promise.all(revoked.map(({ id }) => store.minions.forget(id)));
  const presence = new Presence(
    visibilityOf(opts),
    sightings.filter(({ id }) => accepted.has(id)),
  );
  const targets = new Targets(accepted, store.minions, opts.get('nodegroups'));
  const authoriser = new Acl(opts, targets, store.jobs);
  const [jids, relay] = [cluster?.jids ?? new JidSource(), cluster?.relay];
  const deliveries = new Deliveries(broadcast, presence, relay);
  const probes = new Probes(deliveries, jids, relay);
  const shared = { ...core, store, presence, targets, authoriser, jids, deliveries, probes, cluster, relay };
  return { ...shared, kept: new KeptJobs(shared), trackers: new Map() };
}

function visibilityOf(opts: Opts): Visibility {
  if (opts.get('transport') === 'tcp') return 'tcp';
  return opts.get('zmq_filtering') ? 'filtered' : 'anonymous';
}

/** The job side of a master: publishing, tracking, returns, presence and the store. */
export class JobService {
  readonly store: Store;
  readonly publisher: Publisher;
  readonly runs: Runs;
  readonly targets: Targets;
  readonly routes: MinionRoutes;
  readonly publishHooks: Pick<PublishHooks, 'onSubscriber' | 'onTopic'>;
  readonly #returns: Returns;
  readonly #batches: Batches;

  constructor(
    private readonly parts: Parts,
    private readonly operators: OperatorServer,
    publisher: Publisher,
    runs: Runs,
    batches: Batches,
  ) {
    this.store = parts.store;
    this.targets = parts.targets;
    this.publisher = publisher;
    this.runs = runs;
    this.#batches = batches;
    this.#returns = new Returns(parts);
    this.routes = jobRoutes(parts, this.#returns);
    this.publishHooks = {
      onSubscriber: (id, connected) => this.#onSubscriber(id, connected),
      onTopic: (topic, subscribed) => parts.presence.onTopic(topic, subscribed),
    };
    parts.accepted.onRevoked((id) => this.#onRevoked(id));
  }

  /** For each verified request, and each tcp subscriber's greeting. */
  seen({ id, extended }: MinionPrincipal): void {
    this.parts.presence.seen(id, extended);
  }

  /** For each accepted sign-in, before it is answered. */
  signedIn(id: string): void {
    this.parts.presence.signedIn(id);
  }

  /** A stock minion on zeromq cannot be seen to leave, so it counts from when it signs in. */
  connected(): string[] {
    const { accepted, presence } = this.parts;
    return accepted.ids().filter((id) => {
      const status = presence.here(id);
      return status === 'connected' || (status === 'unknown' && presence.signIns(id) > 0);
    });
  }

  /** Those that are connected to any master of the cluster. */
  present(): string[] {
    const { accepted, presence } = this.parts;
    const here = new Set(this.connected());
    return accepted.ids().filter((id) => here.has(id) || presence.isElsewhere(id));
  }

  /** The accepted minions that are proved to match. */
  match(target: Target): Promise<string[]> {
    return this.parts.targets.proven(target);
  }

  async serve(server: PublishServer, signal: AbortSignal): Promise<void> {
    const { parts } = this;
    parts.deliveries.attach(server);
    await runTogether(signal, [
      (stop) => this.operators.serve(stop),
      async (stop) => parts.cluster?.serve(parts, stop),
      this.#every(REPEAT_MS, 'Publishing again', () => parts.deliveries.repeatForUnseen()),
      this.#every(UPKEEP_MS, 'Checking kept jobs', (stop) => parts.kept.unblock(stop)),
      this.#every(UPKEEP_MS, 'Pruning the store', () => this.#prune()),
      this.#every(UPKEEP_MS, 'Recording presence', () => this.#saveSightings()),
      this.#every(REFRESH_MS, 'Recording presence', () => parts.presence.refresh()),
    ]);
  }

  async close(): Promise<void> {
    await this.operators.close();
    await this.#batches.close();
    await this.runs.close();
    this.parts.presence.refresh();
    await this.#saveSightings().catch((error) => this.parts.log.error('Recording presence failed.', error));
    if (!this.parts.cluster) await this.store.close();
  }

  /** A chore that fails, as on a full disk, is logged and tried again. */
  #every(periodMs: number, what: string, chore: (signal: AbortSignal) => Awaitable<void>): Service {
    return async (signal) => {
      for (;;) {
        await sleep(periodMs, undefined, { signal });
        try {
          await chore(signal);
        } catch (error) {
          if (!isAbort(error, signal)) this.parts.log.error(`${what} failed.`, error);
        }
      }
    };
  }

  async #prune(): Promise<void> {
    const { opts } = this.parts;
    const maxBytes = opts.get('job_cache_max_size') * 1024 * 1024;
    await this.store.prune({ keepSeconds: opts.get('keep_jobs_seconds'), maxBytes }, Date.now());
    this.#returns.forgetJobs();
  }

  async #saveSightings(): Promise<void> {
    const sightings = this.parts.presence.takeUnsaved();
    if (sightings.length > 0) await this.store.minions.saveSightings(sightings);
  }

  #onSubscriber(id: string, connected: boolean): void {
    const { presence, deliveries, kept, log } = this.parts;
    presence.onSubscriber(id, connected);
    if (!presence.isStockSubscriber(id)) return;
    deliveries.catchUp(id);
    kept.push(id).catch((error) => log.error(`Cannot send '${id}' its waiting job.`, error));
  }

  #onRevoked(id: string): void {
    const { presence, deliveries, opts, log } = this.parts;
    presence.forget(id);
    deliveries.revoke(id);
    this.store.minions
      .forget(id, { keepData: opts.get('preserve_minion_cache') })
      .catch((error) => log.error(`Cannot remove the data of '${id}'.`, error));
  }
}
