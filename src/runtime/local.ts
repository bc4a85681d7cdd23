import type { Opts } from '../config/opts.js';
import { type Logger, silentLogger } from '../core/logger.js';
import {
  type AskDaemon,
  type Context,
  type ContextData,
  Memo,
  type NodeControl,
  type PillarRequest,
} from '../plugin/context.js';
import { withCustomModules } from '../tree/extensions/overlay.js';
import type { WarmPython } from '../tree/extensions/python/warm.js';
import { localFileClient } from '../tree/fileserver/local-client.js';
import { openFileServer } from '../tree/fileserver/server.js';
import { Dict, deepCopy, dict } from '../value/value.js';
import { createCatalog } from './catalog.js';
import { createContext } from './context.js';

/** The process that a context lives in. */
export interface Host {
  readonly opts: Opts;
  readonly command?: ContextData['command'];
  readonly renders?: ContextData['renders'];
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** Pass the same one each time to keep compiled templates between calls. */
  readonly caches?: Memo;
}

/** Returns a masterless minion's context, with its grains loaded and its pillar compiled from local roots. */
export async function localContext(host: Host): Promise<Context> {
  const { opts } = host;
  const node = standaloneNode(host);
  const grains = await node.loadGrains();
  const pillar = await node.compilePillar({
    grains,
    saltenv: opts.get('saltenv') ?? null,
    pillarenv: opts.get('pillarenv') ?? null,
  });
  return withCustomModules(createContext({ ...contextData(host, grains), pillar }));
}

/** Returns the context of a runner: the master's own grains and state tree, and no pillar. */
export async function runnerContext(host: Host, knownGrains?: Dict): Promise<Context> {
  const grains = knownGrains ?? (await standaloneNode(host).loadGrains());
  return withCustomModules(createContext(contextData(host, grains)));
}

/** Returns the context of a grain module: the grains so far, the built-in functions, and no pillar. */
export function grainsContext(host: Host, grains: Dict): Context {
  const data = contextData(host, grains);
  // Loading the grains again would run the module again.
  return createContext({ ...data, node: { ...data.node, loadGrains: async () => grains } });
}

interface Minion {
  readonly id: string;
  readonly grains: Dict;
  /** Without these, the work starts a Python of its own if it needs one. */
  readonly python?: WarmPython | undefined;
}

/** Does work for one minion in a context of its own, so that nothing of it is left for the next. */
export function onBehalfOf<T>(
  host: Host,
  { id, grains, python }: Minion,
  work: (ctx: Context) => Promise<T>,
): Promise<T> {
  const opts = host.opts.with(dict({ id, minion_id: id }));
  const data = contextData({ ...host, opts }, deepCopy(grains).set('id', id));
  python?.lendTo(data.memo);
  return work(withCustomModules(createContext(data))).finally(() => data.memo.release());
}

export async function compilePillarFor(
  host: Host,
  id: string,
  request: PillarRequest,
  python?: WarmPython,
): Promise<Dict> {
  const { compilePillar } = await import('../tree/pillar/compile.js');
  const { grains, saltenv, pillarenv, withoutVault } = request;
  // The files that use Vault are expected to fail without it, and only an error's details tell those from the others.
  const forPolicies = withoutVault && { __without_vault: true, pillar_safe_render_error: false };
  const opts = host.opts.with(dict({ saltenv, pillarenv, ...forPolicies }));
  const log = withoutVault ? silentLogger : host.log;
  return onBehalfOf({ ...host, opts, log }, { id, grains, python }, (ctx) =>
    compilePillar(ctx, { ...request, grains: ctx.grains }),
  );
}

function contextData(host: Host, grains: Dict): ContextData {
  const caches = host.caches ?? new Memo();
  return {
    opts: host.opts,
    command: host.command,
    renders: host.renders,
    log: host.log,
    signal: host.signal,
    caches,
    grains,
    pillar: new Dict(),
    files: localFileClient(openFileServer({ ...host, caches }), host.log),
    node: standaloneNode(host),
    job: { jid: '', fun: '', published: new Dict() },
    catalog: createCatalog(grains, host.opts.get('disable_modules')),
    memo: new Memo(),
  };
}

/** Returns the node of a process that the daemon did not start for a job, such as `salt-call --local` or a runner. */
function standaloneNode(host: Host): NodeControl {
  const ask: AskDaemon = async (question, body) =>
    (await import('../protocol/events/daemon.js')).askDaemon(host.opts, question, body, host.signal);
  return {
    compilePillar: (request) => compilePillarFor(host, request.id ?? host.opts.get('id'), request),
    loadGrains: async () => (await import('../builtin/grains/core/load.js')).loadGrains(host.opts, host.log),
    askDaemon: async (question, body) => {
      // Any other process may be doing the daemon's own refresh, which must not start another.
      if (host.command !== 'salt-call' && (question === 'refreshPillar' || question === 'refreshGrains'))
        return undefined;
      // An event is not waited for, which matters as the daemon's master may be away.
      return question === 'refreshPillar' ? ask('fire', dict({ tag: 'pillar_refresh' })) : ask(question, body);
    },
    runningJobs: async () => [],
    signalJob: async () => undefined,
  };
}
