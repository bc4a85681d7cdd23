import { loadGrains } from '../builtin/grains/core/load.js';
import { connectToMaster } from '../client/connect.js';
import { logSettings } from '../config/log-settings.js';
import { Opts } from '../config/opts.js';
import { newJid } from '../core/jid.js';
import { openLog } from '../core/log.js';
import { type Owner, serveTasks } from '../core/serve-tasks.js';
import { EXIT_GRACE_MS } from '../core/worker.js';
import { type AskDaemon, type Context, Memo } from '../plugin/context.js';
import { askDaemon } from '../protocol/events/daemon.js';
import { type Host, runnerContext } from '../runtime/local.js';
import { fromWire } from '../tree/extensions/python/wire.js';
import { SupervisedPlugin } from '../tree/extensions/supervised/inside.js';
import type { PluginReply, PluginSetup, PluginTask } from '../tree/extensions/supervised/supervisor.js';
import { lazyCopy } from '../value/lazy-dict.js';
import { Dict, dict } from '../value/value.js';
import { jobContext } from './jobs/execute.js';
import { type JobData, JobDataReader } from './jobs/job-data.js';
import type { PluginNews } from './jobs/plugin-host.js';
import { RunningJobs } from './jobs/running.js';
import { Channel } from './link/channel.js';
import { readIdentity } from './link/identity.js';

/** Python gets most of the time that the daemon waits for this process. */
const CLEAN_UP_MS = EXIT_GRACE_MS * 0.8;

/** The daemon that a plugin belongs to. */
interface Surroundings {
  /** Says whether anything has changed. */
  learn(news: unknown): boolean;
  createContext(): Promise<Context>;
}

/** A master's plugin has a runner's context, and reaches the master as an operator's command does. */
async function onMaster(host: Host): Promise<Surroundings> {
  const [fleet, grains] = await Promise.all([connectToMaster(host.opts), loadGrains(host.opts, host.log)]);
  return {
    learn: () => false,
    createContext: async () => {
      const ctx = await runnerContext(host, lazyCopy(grains));
      return ctx.derive({ fleet, job: { ...ctx.job, jid: newJid() } });
    },
  };
}

/** A minion's plugin has a job's context, with a connection of its own to the master. */
async function onMinion(host: Host): Promise<Surroundings> {
  const { opts, log, signal } = host;
  const [identity, running, reader] = [await readIdentity(opts), new RunningJobs(opts, log), new JobDataReader()];
  let data: JobData = { grains: new Dict(), pillar: new Dict() };
  let channel: Channel | undefined;
  return {
    learn: (news) => {
      const { master, grant, shared } = news as PluginNews;
      const isOtherMaster = channel?.master.name !== master.name;
      if (isOtherMaster) {
        channel?.close();
        channel = new Channel({ opts, identity, master, grant, grains: () => data.grains });
      }
      data = reader.read(master.name, shared) ?? data;
      return isOtherMaster || Boolean(shared.grains ?? shared.pillar);
    },
    createContext: async () => {
      const master = channel as Channel;
      const ask: AskDaemon = (question, body = new Dict()) =>
        askDaemon(opts, question, dict({ master: master.master.name }).update(body), signal);
      const [grains, pillar] = [lazyCopy(data.grains), lazyCopy(data.pillar)];
      return jobContext({ host, grains, pillar, master, running, askDaemon: ask }, '');
    },
  };
}

async function open(
  setup: PluginSetup,
  { signal, beforeExit }: Owner,
): Promise<(task: PluginTask) => Promise<PluginReply>> {
  // An engine's one call lasts as long as it runs.
  const opts = Opts.fromValue(fromWire(setup.opts)).with(dict(setup.kind === 'engines' ? { python_timeout: 0 } : {}));
  const log = await openLog(logSettings(opts));
  process.on('unhandledRejection', (error) => log.error(`A background task of '${setup.module}' failed`, error));
  const daemon = await (opts.role === 'master' ? onMaster : onMinion)({ opts, log, signal, caches: new Memo() });
  const plugin = new SupervisedPlugin(setup, daemon.createContext, signal);
  beforeExit(() => plugin.close());
  return (task) => {
    if (daemon.learn(task.news)) plugin.forgetContext();
    return plugin.answer(task);
  };
}

// This process runs one returner, beacon or engine. The master starts it too, as a second bundle would be all but the same.
serveTasks(open, { cleanUpMs: CLEAN_UP_MS });
