import { createServer, type ServerResponse } from 'node:http';
import { Counter, collectDefaultMetrics, Gauge, Histogram, Registry } from 'prom-client';
import type { Opts } from '../config/opts.js';
import { ConfigError, messageOf } from '../core/errors.js';
import type { Logger } from '../core/logger.js';
import { type Endpoint, listenFailure } from '../protocol/transport.js';
import { traverse } from '../value/lookup.js';
import { str } from '../value/repr.js';
import type { Dict } from '../value/value.js';
import type { Refusals } from './auth/refusals.js';
import type { Pools } from './pools/pools.js';

export interface MetricSources {
  readonly pools: Pools;
  readonly refusals: Refusals;
  readonly connected: () => number;
  readonly accepted: () => number;
  readonly renderThreads: () => number;
  /** Throws if the store cannot be read. */
  readonly probeStore: () => Promise<unknown>;
}

const DEFAULT_ENDPOINT: Endpoint = { host: '127.0.0.1', port: 9464 };
const LATENCY_BUCKETS = [0.001, 0.005, 0.025, 0.1, 0.5, 2.5, 10, 60];
const MOST_CONNECTIONS = 32;
const IDLE_MS = 10_000;

/**
 * Serves `/metrics` and `/health`, which hold counts and nothing about any one minion. Returns a function that stops
 * it.
 */
export async function serveMetrics(opts: Opts, log: Logger, sources: MetricSources): Promise<() => Promise<void>> {
  const at = metricsEndpoint(opts.get('metrics'), log);
  const registry = registryOf(sources);
  const server = createServer((request, response) => {
    const path = request.method === 'GET' || request.method === 'HEAD' ? request.url?.split('?')[0] : undefined;
    answer(path, response, registry, sources).catch(() => response.destroy());
  });
  server.maxConnections = MOST_CONNECTIONS;
  server.timeout = IDLE_MS;
  await new Promise<void>((resolve, reject) => {
    server.on('error', (error) => reject(listenFailure(at, error))).listen(at.port, at.host, resolve);
  });
  return async () => {
    server.closeAllConnections();
    await new Promise((closed) => server.close(closed));
  };
}

/** Salt's `metrics` mapping also configures OpenTelemetry exporters, which we lack. */
export function metricsEndpoint(settings: Dict, log: Logger): Endpoint {
  for (const [key, value] of settings) {
    if (key === 'enabled' || key === 'prometheus' || (key === 'exporter' && value === 'prometheus')) continue;
    log.warn(`'metrics:${str(key)}' has no effect. Metrics are only served to Prometheus.`);
  }
  const host = traverse(settings, 'prometheus:host') ?? DEFAULT_ENDPOINT.host;
  const port = traverse(settings, 'prometheus:port') ?? DEFAULT_ENDPOINT.port;
  if (typeof host === 'string' && typeof port === 'number' && port > 0 && port <= 65535) return { host, port };
  throw new ConfigError("'metrics:prometheus' must have a 'host' that is text and a 'port' that is a port number.");
}

async function answer(
  path: string | undefined,
  response: ServerResponse,
  registry: Registry,
  sources: MetricSources,
): Promise<void> {
  if (path === '/metrics') {
    const text = await registry.metrics();
    response.writeHead(200, { 'content-type': registry.contentType }).end(text);
  } else if (path === '/health') {
    const problems = await problemsOf(sources);
    const body = JSON.stringify({ status: problems.length > 0 ? 'failing' : 'ok', problems });
    response.writeHead(problems.length > 0 ? 503 : 200, { 'content-type': 'application/json' }).end(`${body}\n`);
  } else
    response.writeHead(404, { 'content-type': 'text/plain' }).end('Only GET /metrics and GET /health are served.\n');
}

async function problemsOf({ pools, probeStore }: MetricSources): Promise<string[]> {
  const full = pools.all.filter((pool) => !pool.hasRoom(0)).map((pool) => `The pool '${pool.spec.name}' is full.`);
  return probeStore().then(
    () => full,
    (error: unknown) => [...full, messageOf(error)],
  );
}

function registryOf(sources: MetricSources): Registry {
  const registry = new Registry();
  const registers = [registry];
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  for (const [name, help, read] of [
    ['saltpan_minions_connected', 'Minions known to be connected.', sources.connected],
    ['saltpan_minions_accepted', 'Accepted keys.', sources.accepted],
    ['saltpan_render_threads', 'Threads that are rendering pillar or waiting to.', sources.renderThreads],
  ] as const) {
    const gauge: Gauge = new Gauge({ name, help, registers, collect: () => gauge.set(read()) });
  }
  const refused: Counter = new Counter({
    name: 'saltpan_refusals_total',
    help: 'Requests, connections and events that were turned away.',
    labelNames: ['reason'],
    registers,
    collect: () => {
      refused.reset();
      for (const [reason, count] of sources.refusals.counts) refused.inc({ reason }, count);
    },
  });
  measurePools(sources.pools, registry);
  return registry;
}

function measurePools(pools: Pools, registry: Registry): void {
  const perPool = { labelNames: ['pool'], registers: [registry] };
  for (const [name, help, field] of [
    ['saltpan_pool_queue_depth', 'Requests waiting for their turn.', 'waiting'],
    ['saltpan_pool_in_progress', 'Requests being handled.', 'running'],
  ] as const) {
    const collect = (): void => {
      for (const pool of pools.all) gauge.set({ pool: pool.spec.name }, pool[field]);
    };
    const gauge: Gauge = new Gauge({ name, help, ...perPool, collect });
  }
  const latency = new Histogram({
    name: 'saltpan_pool_request_seconds',
    help: 'Time from a request joining its queue to its answer.',
    buckets: LATENCY_BUCKETS,
    ...perPool,
  });
  for (const pool of pools.all) {
    const labels = { pool: pool.spec.name };
    latency.zero(labels);
    pool.onAnswered = (seconds) => latency.observe(labels, seconds);
  }
}
