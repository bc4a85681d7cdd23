import { loadGrains } from '../../builtin/grains/core/load.js';
import { messageOf } from '../../core/errors.js';
import { onAbort } from '../../core/lifecycle.js';
import { type AskDaemon, type Context, type MasterLink, Memo, type NodeControl } from '../../plugin/context.js';
import { RENDER_TIMES, RenderTimes } from '../../plugin/render-times.js';
import { underWhitelists } from '../../plugin/whitelists.js';
import { LIVE_FIELD, PROFILE_FIELD, RENDERS_FIELD } from '../../protocol/extensions.js';
import { createCatalog } from '../../runtime/catalog.js';
import { createContext } from '../../runtime/context.js';
import type { Host } from '../../runtime/local.js';
import { type FunctionResult, runFunction } from '../../runtime/run-function.js';
import { withCustomModules } from '../../tree/extensions/overlay.js';
import { localFileClient } from '../../tree/fileserver/local-client.js';
import { RemoteFileClient } from '../../tree/fileserver/remote-client.js';
import { openFileServer } from '../../tree/fileserver/server.js';
import { lazyCopy } from '../../value/lazy-dict.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf, truthy } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { fetchPillar, usesLocalRoots } from '../link/pillar.js';
import { combinedResultOf, failureOf, type Job, resultOf } from './job.js';
import { ProgressSender } from './progress.js';
import type { RunningJobs } from './running.js';

export interface JobSetting<Link extends MasterLink = Channel> {
  /** The host's signal ends the job. */
  readonly host: Host;
  readonly grains: Dict;
  readonly pillar: Dict;
  readonly master: Link;
  readonly running: RunningJobs;
  readonly askDaemon: AskDaemon;
  /** A tree's own modules are kept out of the daemon. */
  readonly inDaemon?: boolean;
}

const BLACKOUT: FunctionResult = Object.freeze({
  value:
    "ERROR: Minion in blackout mode. Set 'minion_blackout' to False in pillar or grains to resume operations. " +
    'Only saltutil.refresh_pillar allowed in blackout mode.',
  retcode: 1,
  success: false,
  outputter: 'nested',
});

/** Returns a job's context, which is the same in the daemon, in a job process and in `salt-call`. */
export function jobContext(setting: JobSetting<MasterLink>, jid: string): Context {
  const { host, grains, pillar, master, running, askDaemon } = setting;
  const { opts, signal, caches = new Memo() } = host;
  const log = jid ? host.log.child({ jid }) : host.log;
  const files = usesLocalRoots(host)
    ? localFileClient(openFileServer({ opts, log, signal, caches }), log)
    : new RemoteFileClient({ master, cachedir: opts.get('cachedir'), caches, signal, log });
  const node: NodeControl = {
    askDaemon,
    signalJob: async (other, number) => {
      const pid = await askDaemon('signalJob', dict({ jid: other, signal: number }));
      return typeof pid === 'number' ? pid : running.signal(other, number);
    },
    compilePillar: (request) => fetchPillar({ ...host, log }, master, request),
    loadGrains: () => loadGrains(opts, log),
    rotateKey: async () => (await import('../link/rotate-key.js')).rotateKey(host, grains),
    runningJobs: async () => running.list().filter((job) => str(job.get('jid') ?? null) !== jid),
  };
  const job = { jid, fun: '', published: new Dict() };
  const catalog = createCatalog(grains, opts.get('disable_modules'));
  const ctx = createContext({
    opts,
    command: host.command,
    renders: host.renders,
    log,
    signal,
    caches,
    grains,
    pillar,
    files,
    master,
    node,
    job,
    catalog,
    memo: new Memo(),
  });
  return setting.inDaemon ? ctx.derive({ catalog: underWhitelists(catalog, opts) }) : withCustomModules(ctx);
}

/** Runs a published job's functions in order, and returns the fields of its return. */
export async function executeJob(job: Job, setting: JobSetting): Promise<Dict> {
  const { jid, load, calls } = job;
  const renders = load.get(PROFILE_FIELD) === true ? new RenderTimes() : undefined;
  const host = { ...setting.host, renders };
  // Other jobs share the grains and pillar, and a template may change them.
  const ctx = jobContext({ ...setting, host, grains: lazyCopy(setting.grains), pillar: lazyCopy(setting.pillar) }, jid);
  const live = load.get(LIVE_FIELD) === true && setting.master.extended;
  const sender = live ? new ProgressSender(jid, setting.master) : undefined;
  const progress = sender?.add.bind(sender);
  const published = new Dict(Array.from(load, ([field, value]) => [`__pub_${str(field)}`, value]));
  const results: FunctionResult[] = [];
  for (const { fun, arg } of calls) {
    if (results.length > 0 && ctx.signal.aborted) break;
    const own = ctx.derive({ job: { jid, fun, published, progress } });
    results.push(isBlackedOut(fun, ctx) ? BLACKOUT : await runFunction(own, fun, arg));
  }
  await ctx.memo.release();
  await sender?.finish();
  const [only] = results;
  const fields =
    only && typeof load.get('fun') === 'string'
      ? resultOf(load, only)
      : combinedResultOf(job, results, ctx.opts.get('multifunc_ordered'));
  return renders ? fields.update(dict({ [RENDERS_FIELD]: RENDER_TIMES.write(renders.slowest()) })) : fields;
}

/** Returns the job's return or, as soon as the signal ends the job, a failure that says so. */
export function untilEnded({ load }: Job, work: Promise<Dict>, signal: AbortSignal): Promise<Dict> {
  const ended = new Promise<Dict>((resolve) =>
    onAbort(signal, () => resolve(failureOf(load, messageOf(signal.reason)))),
  );
  return Promise.race([ended, work]);
}

function isBlackedOut(fun: string, { pillar, grains }: Context): boolean {
  const forbids = (data: Dict): boolean =>
    truthy(data.get('minion_blackout')) && !sequenceOf(data.get('minion_blackout_whitelist'))?.includes(fun);
  return fun !== 'saltutil.refresh_pillar' && (forbids(pillar) || forbids(grains));
}
