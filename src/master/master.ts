import { mkdir } from 'node:fs/promises';
import type { Opts } from '../config/opts.js';
import { collectWhenIdle } from '../core/idle-collection.js';
import { runTogether, type Service } from '../core/lifecycle.js';
import type { Logger } from '../core/logger.js';
import { Memo } from '../plugin/context.js';
import { EventBus } from '../protocol/events/bus.js';
import { serveEventSockets } from '../protocol/events/sockets.js';
import { serverSettings } from '../protocol/settings.js';
import type { Endpoint, PublishServer, ServerHooks } from '../protocol/transport.js';
import { loadTransport } from '../protocol/transports/load.js';
import { KeyFiles } from '../store/keys/key-files.js';
import type { FileHost } from '../tree/fileserver/backends/source.js';
import { usesGitfs } from '../tree/fileserver/server.js';
import { truthy } from '../value/value.js';
import { assembleRouter } from './auth/assemble.js';
import type { MasterCore } from './auth/core.js';
import { AcceptedKeys } from './auth/keys/accepted-keys.js';
import { BroadcastKey, publishSigningAlgorithm } from './auth/keys/broadcast.js';
import { type LazyMasterKeys, lazily, loadMasterKeys, prepareMasterKeys } from './auth/keys/master-keys.js';
import { Refusals } from './auth/refusals.js';
import type { MinionRoutes } from './auth/route.js';
import { automationServices } from './automation.js';
import type { Cluster } from './cluster/cluster.js';
import { watchDescriptorLimit } from './descriptors.js';
import { type JobService, openJobService } from './job-service.js';
import { PillarRenderer } from './pillar/renderer.js';
import { poolLayout } from './pools/layout.js';
import { Pools } from './pools/pools.js';
import { eventRoutes } from './routes/events.js';
import { fileRoutes } from './routes/files.js';
import { mineRoutes } from './routes/mine.js';
import { nodeRoutes } from './routes/node.js';
import { peerRoutes } from './routes/peers.js';
import { pillarRoutes } from './routes/pillar.js';
import { uploadRoutes } from './routes/uploads/routes.js';
import { Uploads } from './routes/uploads/uploads.js';

const MIB = 1024 * 1024;
/** How long requests in progress get to finish when the master stops. */
const DRAIN_MS = 3000;

interface Foundation extends MasterCore {
  readonly accepted: AcceptedKeys;
  readonly broadcast: BroadcastKey;
  readonly keys: LazyMasterKeys;
  readonly pools: Pools;
  readonly refusals: Refusals;
  readonly cluster: Cluster | undefined;
}

/** Registers what must be closed. The last to be opened is the first to be closed. */
type Defer = (close: () => Promise<void>) => void;

/** Runs a master until the signal aborts, and returns once it has fully stopped. Calls `ready` when it listens. */
export async function runMaster(opts: Opts, log: Logger, signal: AbortSignal, ready?: () => void): Promise<void> {
  const closers: (() => Promise<void>)[] = [];
  const defer: Defer = (close) => closers.unshift(close);
  try {
    const base = await layFoundation(opts, log, defer);
    const files: FileHost = { opts, log, signal, caches: new Memo() };
    const gitUpdates = await gitServices(files);
    const jobs = await openJobService(base, base.cluster);
    defer(() => jobs.close());
    const uploads = new Uploads(opts, log);
    defer(() => uploads.close());
    const renderer = new PillarRenderer(opts, log, base.pools.for('_pillar').spec.workers);
    defer(() => renderer.close());
    await openObservers(base, jobs, renderer, defer);
    const automation = await automationServices({
      ...base,
      jobs,
      claim: async (key) => base.cluster?.once.claim(key) ?? true,
      takeTurn: (job, slot, run) => base.cluster?.once.takeTurn(job, slot, run) ?? run(),
      leads: () => base.cluster?.leads ?? true,
    });
    const publisher = await listen(
      base,
      jobs,
      { ...fileRoutes(files), ...otherRoutes(base, jobs, renderer, uploads) },
      defer,
    );
    log.info(`Listening on ${opts.get('interface')}, ports ${publisher.port} and ${opts.get('ret_port')}.`);
    ready?.();
    await runTogether(signal, [
      (stop) => jobs.serve(publisher, stop),
      (stop) => base.accepted.follow(stop),
      (stop) => watchDescriptorLimit(base.accepted, log, stop),
      () => uploads.sweep(),
      collectWhenIdle,
      ...gitUpdates,
      ...automation,
    ]);
  } finally {
    for (const close of closers) await close().catch((error) => log.error('The master did not stop cleanly.', error));
  }
}

async function layFoundation(opts: Opts, log: Logger, defer: Defer): Promise<Foundation> {
  const limits = { requests: opts.get('worker_queue_length'), bytes: opts.get('worker_queue_size') * MIB };
  const pools = new Pools(poolLayout(opts), limits);
  const keyFiles = new KeyFiles(opts.get('pki_dir'));
  await keyFiles.createFolders();
  await prepareMasterKeys(opts);
  await mkdir(opts.get('cachedir'), { recursive: true });
  warnOfLaxSettings(opts, log);
  const keys = lazily(() => loadMasterKeys(opts));
  const url = opts.get('store_url');
  const cluster = url ? await (await import('./cluster/cluster.js')).Cluster.join(opts, url, log) : undefined;
  if (cluster) defer(() => cluster.close());
  const keyStore = cluster?.keyStore ?? keyFiles;
  return {
    opts,
    log,
    cluster,
    pools,
    keys,
    keyStore,
    bus: new EventBus(log),
    refusals: new Refusals(log),
    accepted: await AcceptedKeys.load(keyStore, log),
    broadcast: new BroadcastKey(keys, opts.get('sign_pub_messages') ? publishSigningAlgorithm(opts) : undefined),
  };
}

async function gitServices(host: FileHost): Promise<Service[]> {
  const { opts, log } = host;
  if (opts.get('gitfs_remotes').length > 0 && !usesGitfs(opts)) {
    log.warn("'gitfs_remotes' has no effect until 'fileserver_backend' lists gitfs.");
  }
  if (!usesGitfs(opts) && opts.get('ext_pillar').length === 0) return [];
  return [await (await import('./git-updates.js')).prepareGitUpdates(host)];
}

function warnOfLaxSettings(opts: Opts, log: Logger): void {
  if (opts.get('open_mode')) log.warn("'open_mode' is on: anyone who can reach this master can pass for any minion.");
  if (opts.get('minimum_auth_version') < 3) {
    log.warn("'minimum_auth_version' admits protocol 2, in which one minion can return jobs in an old one's name.");
  }
}

function otherRoutes(base: Foundation, jobs: JobService, renderer: PillarRenderer, uploads: Uploads): MinionRoutes {
  const { opts, bus, refusals } = base;
  return {
    ...nodeRoutes(base),
    ...pillarRoutes(base, renderer, jobs.store.minions),
    ...mineRoutes(opts, jobs.store.mine, (target) => jobs.match(target), refusals),
    ...eventRoutes(bus, refusals),
    ...uploadRoutes(uploads, refusals),
    ...peerRoutes(jobs.publisher, jobs.runs, jobs.targets, jobs.store.jobs, refusals),
    ...jobs.routes,
  };
}

/** The event sockets, and the metrics endpoint if it is wanted. */
async function openObservers(
  base: Foundation,
  jobs: JobService,
  renderer: PillarRenderer,
  defer: Defer,
): Promise<void> {
  const { opts, log, bus, pools, refusals, accepted } = base;
  const closeEventSockets = await serveEventSockets(bus, {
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
    connected: () => jobs.connected().length,
    accepted: () => accepted.ids().length,
    renderThreads: () => renderer.threads,
    probeStore: () => jobs.store.minions.data(''),
  });
  defer(closeMetrics);
}

async function listen(base: Foundation, jobs: JobService, routes: MinionRoutes, defer: Defer): Promise<PublishServer> {
  const { opts, log, accepted, refusals } = base;
  const { router, identities } = assembleRouter({
    ...base,
    routes,
    connected: () => jobs.connected(),
    once: base.cluster?.once,
    onAccepted: (id) => jobs.signedIn(id),
    onSeen: (who) => jobs.seen(who),
  });
  const transport = await loadTransport(opts.get('transport'));
  const settings = serverSettings(opts);
  const hooks: ServerHooks = { log, onDrop: (cause) => refusals.noteDrop(cause) };
  const publisher = await transport.servePublishes(endpoint(opts, 'publish_port'), settings, {
    ...hooks,
    ...jobs.publishHooks,
    identify: (envelope) => {
      const who = identities.subscriber(envelope);
      if (who) jobs.seen(who);
      return who?.id;
    },
  });
  defer(() => publisher.close());
  accepted.onRevoked((id) => publisher.disconnect(id));
  const requests = await transport.serveRequests(endpoint(opts, 'ret_port'), settings, {
    ...hooks,
    onRequest: (request) => router.handle(request),
  });
  defer(() => requests.close());
  defer(() => router.drain(DRAIN_MS));
  return publisher;
}

function endpoint(opts: Opts, option: 'publish_port' | 'ret_port'): Endpoint {
  const host = opts.get('interface').replace(/^\[(.*)\]$/, '$1');
  return { host: host === '0.0.0.0' && opts.get('ipv6') ? '::' : host, port: opts.get(option) };
}
