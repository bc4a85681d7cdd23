import { loadGrains } from '../../builtin/grains/core/load.js';
import { type Context, type MasterLink, Memo, type NodeControl } from '../../plugin/context.js';
import { LIVE_FIELD } from '../../protocol/extensions.js';
import { createCatalog } from '../../runtime/catalog.js';
import { createContext } from '../../runtime/context.js';
import type { Host } from '../../runtime/local.js';
import { type FunctionResult, runFunction } from '../../runtime/run-function.js';
import { withCustomModules } from '../../tree/extensions/overlay.js';
import { localFileClient } from '../../tree/fileserver/local-client.js';
import { RemoteFileClient } from '../../tree/fileserver/remote-client.js';
import { openFileServer } from '../../tree/fileserver/server.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy } from '../../value/value.js';
import type { Channel } from '../link/channel.js';
import { fetchPillar, usesLocalRoots } from '../link/pillar.js';
import { combinedResultOf, type Job, resultOf } from './job.js';
import { ProgressSender } from './progress.js';
import type { RunningJobs } from './running.js';

/** What only the daemon can do for a job. */
export type DaemonControl = Pick<NodeControl, 'refreshPillar' | 'refreshGrains' | 'signalJob' | 'setEnvironment'>;

interface JobSetting<Link extends MasterLink = Channel> {
  /** Its signal ends the job. */
  readonly host: Host;
  /** The job's own copies. */
  readonly grains: Dict;
  readonly pillar: Dict;
  readonly master: Link;
  readonly running: RunningJobs;
  readonly control: DaemonControl;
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

/** The same for a job in the daemon, in a job process and in `salt-call`. */
export function jobContext(setting: JobSetting<MasterLink>, jid: string): Context {
  const { host, grains, pillar, master, running, control } = setting;
  const { opts, log, signal, caches = new Memo() } = host;
  const files = usesLocalRoots(host)
    ? localFileClient(openFileServer({ opts, log, signal, caches }))
    : new RemoteFileClient({ master, cachedir: opts.get('cachedir'), caches, signal });
  const node: NodeControl = {
    ...control,
    compilePillar: (request) => fetchPillar(host, master, request),
    loadGrains: () => loadGrains(opts, log),
    runningJobs: async () => running.list().filter((job) => str(job.get('jid') ?? null) !== jid),
  };
  const job = { jid, fun: '', published: new Dict() };
  const catalog = createCatalog(grains);
  const ctx = createContext({
    opts,
    command: host.command,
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
  return setting.inDaemon ? ctx : withCustomModules(ctx);
}

/** Runs a published job's functions in order, and gives the fields of its return. */
export async function executeJob(job: Job, setting: JobSetting): Promise<Dict> {
  const { jid, load, calls } = job;
  const ctx = jobContext(setting, jid);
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
  if (only && typeof load.get('fun') === 'string') return resultOf(load, only);
  return combinedResultOf(job, results, ctx.opts.get('multifunc_ordered'));
}

function isBlackedOut(fun: string, { pillar, grains }: Context): boolean {
  const forbids = (data: Dict): boolean =>
    truthy(data.get('minion_blackout')) && !sequenceOf(data.get('minion_blackout_whitelist'))?.includes(fun);
  return fun !== 'saltutil.refresh_pillar' && (forbids(pillar) || forbids(grains));
}
