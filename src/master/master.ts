import { mkdir } from 'node:fs/promises';
import { AuditLog } from '../client/audit.js';
import type { LiveConfig } from '../config/live.js';
import type { Opts } from '../config/opts.js';
import { collectWhenIdle } from '../core/idle-collection.js';
import { runTogether, type Service } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import { Memo } from '../plugin/context.js';
import { pack, unpack } from '../protocol/codec.js';
import { type BusEvent, EventBus } from '../protocol/events/bus.js';
import { framingSettings } from '../protocol/events/readers.js';
import { serveEventSockets } from '../protocol/events/sockets.js';
import { serverSettings } from '../protocol/settings.js';
import type { DropCause, Endpoint, Transport } from '../protocol/transport.js';
import { loadTransport } from '../protocol/transports/load.js';
import { KeyFiles } from '../store/keys/key-files.js';
import { openSqliteStore, sqlitePath } from '../store/sqlite/open.js';
import { checkNamedPlugins } from '../tree/config-plugins.js';
import type { FileHost } from '../tree/fileserver/backends/source.js';
import { usesGitfs } from '../tree/fileserver/server.js';
import { truthy } from '../value/value.js';
import { assembleRouter } from './auth/assemble.js';
import { AcceptedKeys } from './auth/keys/accepted-keys.js';
import { BroadcastKey, publishSigningAlgorithm } from './auth/keys/broadcast.js';
import { type LazyMasterKeys, lazily, loadMasterKeys, prepareMasterKeys } from './auth/keys/master-keys.js';
import { MasterRotation } from './auth/keys/master-rotation.js';
import { Refusals } from './auth/refusals.js';
import type { MinionRoutes } from './auth/route.js';
import { automationServices } from './automation.js';
import { watchDescriptorLimit } from './descriptors.js';
import { type Defer, type JobBasis, type JobParts, openJobParts } from './job-parts.js';
import { warnOfLaxSettings } from './lax-settings.js';
import { keyHandlers } from './operator/commands/keys.js';
import { PillarRenderer } from './pillar/renderer.js';
import { poolLayout } from './pools/layout.js';
import { Pools } from './pools/pools.js';
import type { Presence } from './presence/presence.js';
import { eventRoutes } from './routes/events.js';
import { fileRoutes } from './routes/files.js';
import { jobRoutes } from './routes/jobs.js';
import { loggedRoutes } from './routes/logged.js';
import { mineRoutes } from './routes/mine.js';
import { nodeRoutes } from './routes/node.js';
import { peerRoutes } from './routes/peers.js';
import { pillarRoutes } from './routes/pillar.js';
import { ReturnParts } from './routes/return-parts.js';
import { uploadRoutes } from './routes/uploads/routes.js';
import { Uploads } from './routes/uploads/uploads.js';
import { importSaltCache } from './salt-import.js';

const MIB = 1024 * 1024;
/** How long requests in progress get to finish when the master stops. */
const DRAIN_MS = 3000;

interface Basis extends JobBasis {
  readonly accepted: AcceptedKeys;
  readonly broadcast: BroadcastKey;
  readonly keys: LazyMasterKeys;
  readonly rotation: MasterRotation;
  readonly transport: Transport;
  readonly pools: Pools;
}

/** Runs a master until the signal aborts, and returns once it has fully stopped. Calls `ready` when it listens. */
export async function runMaster(
  config: LiveConfig,
  log: Logger,
  signal: AbortSignal,
  ready?: () => void,
): Promise<void> {
  const { opts } = config;
  const closers: (() => Promise<void>)[] = [];
  const defer: Defer = (close) => closers.unshift(close);
  try {
    const basis = await openBasis(config, log, defer);
    config.announce = (outcome) => basis.bus.fire('saltpan/master/reload', outcome);
    await checkNamedPlugins({ opts, log, signal });
    const files: FileHost = { opts, log, signal, caches: new Memo() };
    const gitUpdates = await gitServices(files);
    await openReturners(basis, defer);
    await importSaltCache(basis, signal);
    const jobParts = await openJobParts(basis, defer, keyHandlers(basis));
    const uploads = new Uploads(opts, log);
    defer(() => uploads.close());
    const renderer = new PillarRenderer(config, log, basis.pools.for('_pillar').spec.workers);
    defer(() => renderer.close());
    await openObservers(basis, jobParts.presence, renderer, defer);
    const automation = await automationServices({ ...basis, ...jobParts });
    const returnParts = new ReturnParts(opts, log, (who, load) => jobParts.jobs.returns.receive(who, load));
    const routes = { ...minionRoutes(basis, jobParts, files, renderer, uploads), ...returnParts.routes };
    const publishPort = await listen(basis, jobParts, routes, defer);
    if (opts.get('python_client')) await jobParts.openPythonClient();
    log.info(`Listening on ${opts.get('interface')}, ports ${publishPort} and ${opts.get('ret_port')}.`);
    ready?.();
    await runTogether(signal, [
      ...jobParts.services,
      (stop) => basis.accepted.follow(stop),
      (stop) => basis.rotation.follow(stop),
      (stop) => watchDescriptorLimit(basis.accepted, log, stop),
      () => uploads.sweep(),
      (stop) => returnParts.sweep(stop),
      collectWhenIdle,
      ...gitUpdates,
      ...automation,
    ]);
  } finally {
    for (const close of closers) await close().catch((error) => log.error('The master did not stop cleanly.', error));
  }
}

async function openBasis(config: LiveConfig, log: Logger, defer: Defer): Promise<Basis> {
  const { opts } = config;
  const limits = { requests: opts.get('worker_queue_length'), bytes: opts.get('worker_queue_size') * MIB };
  const pools = new Pools(poolLayout(opts), limits);
  const keyFiles = new KeyFiles(opts.get('pki_dir'));
  await keyFiles.createFolders();
  await prepareMasterKeys(opts, log);
  await mkdir(opts.get('cachedir'), { recursive: true });
  warnOfLaxSettings(opts, log);
  const keys = lazily(() => loadMasterKeys(opts));
  const broadcast = new BroadcastKey(keys, opts.get('sign_pub_messages') ? publishSigningAlgorithm(opts) : undefined);
  const url = opts.get('store_url');
  const cluster = url ? await (await import('./cluster/cluster.js')).Cluster.join(opts, url, log) : undefined;
  const store = cluster?.store ?? (await openSqliteStore(sqlitePath(opts.get('cachedir')), { pack, unpack }, log));
  defer(() => (cluster ?? store).close());
  const keyStore = cluster?.keyStore ?? keyFiles;
  const accepted = await AcceptedKeys.load(keyStore, store.keyHistory, log);
  const transport = await loadTransport(opts.get('transport'));
  const capabilities = transport.capabilities(serverSettings(opts));
  const audit = new AuditLog(opts, log);
  defer(async () => audit.countSkipped());
  const [bus, refusals] = [new EventBus(log), new Refusals(log, audit)];
  const shared = cluster?.rotations;
  const rotation = await MasterRotation.open({ opts, log, bus, keys, broadcast, accepted, store, shared });
  return {
    opts,
    config,
    log,
    bus,
    store,
    keyStore,
    accepted,
    broadcast,
    capabilities,
    cluster,
    keys,
    rotation,
    transport,
    pools,
    refusals,
  };
}

async function openReturners({ opts, log, bus, store, cluster }: Basis, defer: Defer): Promise<void> {
  const isRelayed = (event: BusEvent): boolean => cluster?.isRelayed(event) ?? false;
  if (opts.get('event_return').length > 0)
    defer(await (await import('./event-return.js')).returnEvents(opts, log, bus, isRelayed));
  if (opts.get('master_job_cache') !== 'local_cache' || opts.get('ext_job_cache'))
    defer(await (await import('./job-cache.js')).copyJobs({ opts, log, bus, store: store.jobs, isRelayed }));
}

async function gitServices(host: FileHost): Promise<Service[]> {
  const { opts } = host;
  if (!usesGitfs(opts) && opts.get('ext_pillar').length === 0) return [];
  return [await (await import('./git-updates.js')).prepareGitUpdates(host)];
}

function minionRoutes(
  { opts, config, log, bus, store, keyStore, accepted, refusals }: Basis,
  { presence, targets, jobs, runs }: JobParts,
  files: FileHost,
  renderer: PillarRenderer,
  uploads: Uploads,
): MinionRoutes {
  return {
    ...fileRoutes(config, files),
    ...nodeRoutes(opts, log, bus, keyStore),
    ...pillarRoutes({ opts, log, bus, accepted, renderer, minions: store.minions }),
    ...mineRoutes(config, store.mine, (target) => targets.proven(target), refusals),
    ...eventRoutes(bus, refusals, (id) => presence.started(id)),
    ...uploadRoutes(uploads, refusals),
    ...peerRoutes(jobs.publisher, runs, targets, store.jobs, refusals),
    ...jobRoutes(jobs),
  };
}

/** Opens the event sockets, and the metrics endpoint if it is wanted. */
async function openObservers(basis: Basis, presence: Presence, renderer: PillarRenderer, defer: Defer): Promise<void> {
  const { opts, log, bus, store, pools, refusals, accepted } = basis;
  const closeEventSockets = await serveEventSockets(bus, {
    ...framingSettings(opts),
    log,
    sockDir: opts.get('sock_dir'),
    maxEventBytes: opts.get('max_event_size'),
    readerBytes: opts.get('event_buffer_size') * MIB,
    onSlowReader: () =>
      refusals.note(
        'slow-event-reader',
        "A reader of the event bus fell behind and was dropped ('event_buffer_size').",
      ),
  });
  defer(closeEventSockets);
  if (!truthy(opts.get('metrics').get('enabled'))) return;
  const { serveMetrics } = await import('./metrics.js');
  const closeMetrics = await serveMetrics(opts, log, {
    pools,
    refusals,
    connected: () => presence.connected().length,
    accepted: () => accepted.ids().length,
    renderThreads: () => renderer.threads,
    probeStore: () => store.minions.data(''),
  });
  defer(closeMetrics);
}

/** Opens the two ports for minions, and returns the number of the one for publishes. */
async function listen(
  basis: Basis,
  { presence, jobs, subscriptions, denials }: JobParts,
  routes: MinionRoutes,
  defer: Defer,
): Promise<number> {
  const { opts, log, bus, keys, keyStore, accepted, broadcast, transport, pools, refusals, cluster } = basis;
  const claimRevocation = async (id: string): Promise<boolean> => cluster?.once.claimRevocation(id) ?? true;
  const reachable = (): string[] => accepted.ids().filter((id) => presence.status(id) !== 'gone');
  const { store, rotation } = basis;
  // The probe is sealed with a new broadcast key, so each minion signs in again, and so moves or shows that it cannot.
  rotation.onChange(() => setImmediate(() => jobs.probes.askIfAlive(reachable(), () => {})()));
  const { router, identities } = assembleRouter({
    store,
    rotation,
    denials,
    opts,
    log,
    bus,
    keys,
    keyStore,
    accepted,
    broadcast,
    pools,
    refusals,
    routes: loggedRoutes(routes, log),
    presence: {
      connected: () => presence.connected(),
      seen: (id, extended) => presence.seen(id, extended),
      signedIn: (id) => {
        log.child({ minion: id }).at('info')?.(`${id} signed in`);
        presence.signedIn(id);
      },
    },
    claimRevocation,
  });
  const settings = serverSettings(opts);
  const onDrop = (cause: DropCause): void => refusals.noteDrop(cause);
  const publishes = await transport.servePublishes(endpoint(opts, 'publish_port'), settings, {
    log,
    onDrop,
    onSubscriber: subscriptions.onSubscriber,
    onTopic: subscriptions.onTopic,
    identify: (envelope) => {
      const who = identities.subscriber(envelope);
      if (who) presence.seen(who.id, who.extended);
      return who?.id;
    },
  });
  defer(() => publishes.close());
  jobs.deliveries.attach(publishes);
  accepted.onKeyGone((id) => publishes.disconnect(id));
  const requests = await transport.serveRequests(endpoint(opts, 'ret_port'), settings, {
    log,
    onDrop,
    onRequest: (request) => router.handle(request),
  });
  defer(() => requests.close());
  defer(() => router.drain(DRAIN_MS));
  return publishes.port;
}

function endpoint(opts: Opts, option: 'publish_port' | 'ret_port'): Endpoint {
  const host = opts.get('interface').replace(/^\[(.*)\]$/, '$1');
  return { host: host === '0.0.0.0' && opts.get('ipv6') ? '::' : host, port: opts.get(option) };
}
