import { existsSync } from 'node:fs';
import { readdir, rm } from 'node:fs/promises';
import { constants } from 'node:os';
import { join } from 'node:path';
import { daemonLockFolder } from '../../config/daemon-lock.js';
import { jobFolder } from '../../config/job-folder.js';
import { isWithin } from '../../core/confine.js';
import { ArgumentError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { defineFunction, type FunctionSpec, type FunctionTable, Outcome } from '../../plugin/function.js';
import { p } from '../../plugin/params.js';
import { stateLockFolder } from '../../tree/state/lock.js';
import { fnmatch } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict } from '../../value/value.js';
import { onMasterFunctions } from './on-master.js';
import { onMinionsFunctions } from './on-minions.js';
import { syncFunctions } from './sync.js';

const HIGHEST_SIGNAL = 64;
const JOB_CONTROL = { runsIn: 'daemon', controlsJobs: true } as const;
const jid = p.str("The job's ID");

function fieldOf(job: Dict, field: 'jid' | 'fun'): string {
  return str(job.get(field) ?? '');
}

async function signalJob(ctx: Context, id: string, signal: number): Promise<string> {
  if (signal < 0 || signal > HIGHEST_SIGNAL) throw new ArgumentError(`There is no signal ${signal}.`);
  const pid = await ctx.node.signalJob(id, signal);
  return pid === undefined ? '' : `Signal ${signal} sent to job ${id} at pid ${pid}`;
}

function signalOne(verb: string, signal: 'SIGKILL' | 'SIGTERM'): FunctionSpec {
  return defineFunction({
    summary: `Send ${signal} to a job and to the commands that it started.`,
    params: { jid },
    examples: [`salt '*' saltutil.${verb}_job 20260101120000000000`],
    ...JOB_CONTROL,
    run: (a, ctx) => signalJob(ctx, a.jid, constants.signals[signal]),
  });
}

function signalAll(verb: string, signal: 'SIGKILL' | 'SIGTERM'): FunctionSpec {
  return defineFunction({
    summary: `Send ${signal} to every other job that is running.`,
    params: {},
    examples: [`salt '*' saltutil.${verb}_all_jobs`],
    ...JOB_CONTROL,
    run: async (_, ctx) => {
      const jobs = await ctx.node.runningJobs();
      return Promise.all(jobs.map((job) => signalJob(ctx, fieldOf(job, 'jid'), constants.signals[signal])));
    },
  });
}

async function clearCache({ opts }: Context): Promise<true> {
  const cachedir = opts.get('cachedir');
  const kept = [
    jobFolder(opts),
    stateLockFolder(opts),
    daemonLockFolder(opts),
    opts.get('pki_dir'),
    opts.get('sock_dir'),
  ];
  const empty = async (folder: string): Promise<void> => {
    for (const entry of await readdir(folder, { withFileTypes: true })) {
      const path = join(folder, entry.name);
      if (kept.some((root) => isWithin(root, path))) continue;
      await (entry.isDirectory() ? empty(path) : rm(path, { force: true }));
    }
  };
  if (existsSync(cachedir)) await empty(cachedir);
  return true;
}

const refreshPillar = defineFunction({
  summary: 'Fetch pillar again, for later jobs. It is in place when this returns.',
  params: {
    wait: p.bool('Has no effect: this always waits').default(false),
    timeout: p.ignored('The wait is bounded by request_channel_timeout.', 30),
    clean_cache: p.bool('Has no effect: pillar is always compiled afresh').default(true),
  },
  examples: ["salt '*' saltutil.refresh_pillar"],
  runsIn: 'daemon',
  run: async (_, ctx) => {
    await ctx.node.askDaemon('refreshPillar');
    return true;
  },
});

export const functions: FunctionTable = {
  ...syncFunctions,
  ...onMasterFunctions,
  ...onMinionsFunctions,
  clear_cache: defineFunction({
    summary: 'Remove every cached file. The job journal and results that are not yet delivered stay.',
    params: {},
    examples: ["salt '*' saltutil.clear_cache"],
    runsIn: 'daemon',
    run: (_, ctx) => clearCache(ctx),
  }),
  find_job: defineFunction({
    summary: 'Describe a job if it is running or sending a large result, and otherwise give an empty mapping.',
    params: { jid },
    examples: ["salt '*' saltutil.find_job 20260101120000000000"],
    ...JOB_CONTROL,
    run: async (a, ctx) => {
      const running = (await ctx.node.runningJobs()).find((job) => fieldOf(job, 'jid') === a.jid);
      if (running || ctx.job.published.size === 0) return running ?? new Dict();
      // A master gives up on a job that is not found, though its result may be on its way.
      const sending = await ctx.node.askDaemon('sendingResult', dict({ jid: a.jid }));
      if (sending === true) return dict({ jid: a.jid, pid: process.pid, sending });
      // A job that switched this minion from Salt goes on in Salt's process.
      const { SaltRuns } = await import('../../tree/state/salt-runs.js');
      const left = new SaltRuns(ctx.opts).jobs().find(({ jid }) => jid === a.jid);
      return left ? dict({ jid: left.jid, pid: left.pid, fun: left.fun }) : new Dict();
    },
  }),
  is_running: defineFunction({
    summary: 'List the running jobs whose function matches a glob.',
    params: { fun: p.str('A function name or glob') },
    examples: ["salt '*' saltutil.is_running 'state.*'"],
    ...JOB_CONTROL,
    run: async (a, ctx) => (await ctx.node.runningJobs()).filter((job) => fnmatch(fieldOf(job, 'fun'), a.fun)),
  }),
  kill_all_jobs: signalAll('kill', 'SIGKILL'),
  kill_job: signalOne('kill', 'SIGKILL'),
  pillar_refresh: refreshPillar,
  refresh_grains: defineFunction({
    summary: 'Load the grains again, for later jobs.',
    params: {
      refresh_pillar: p.bool('Also fetch pillar again, since it may depend on them').default(true),
      clean_pillar_cache: p.bool('Has no effect: pillar is always compiled afresh').default(false),
    },
    examples: ["salt '*' saltutil.refresh_grains"],
    runsIn: 'daemon',
    run: async (a, ctx) => {
      await ctx.node.askDaemon('refreshGrains');
      if (a.refresh_pillar) await ctx.node.askDaemon('refreshPillar');
      return true;
    },
  }),
  refresh_modules: defineFunction({
    summary: "Load the tree's own modules again, and choose again which modules suit this machine.",
    params: { async: p.bool('Has no effect: the refresh is always done when this returns').default(true) },
    examples: ["salt '*' saltutil.refresh_modules"],
    runsIn: 'daemon',
    run: async (_, ctx) => {
      ctx.reloadModules?.(ctx);
      await ctx.node.askDaemon('refreshGrains');
      return true;
    },
  }),
  refresh_pillar: refreshPillar,
  revoke_auth: defineFunction({
    summary: "Have the master delete this minion's key.",
    params: { preserve_minion_cache: p.unsupported("The master's option of that name decides.", false) },
    runsIn: 'daemon',
    run: async (_, ctx) => {
      const revoked = (await ctx.master?.request('revoke_auth', new Dict(), ctx.signal)) === true;
      return new Outcome(revoked, Number(!revoked));
    },
  }),
  running: defineFunction({
    summary: 'List the other jobs that are running on the minion.',
    params: {},
    examples: ["salt '*' saltutil.running"],
    ...JOB_CONTROL,
    run: (_, ctx) => ctx.node.runningJobs(),
  }),
  signal_job: defineFunction({
    summary: 'Send a signal to a job and to the commands that it started.',
    params: { jid, sig: p.int("The signal's number") },
    examples: ["salt '*' saltutil.signal_job 20260101120000000000 15"],
    ...JOB_CONTROL,
    run: (a, ctx) => signalJob(ctx, a.jid, a.sig),
  }),
  term_all_jobs: signalAll('term', 'SIGTERM'),
  term_job: signalOne('term', 'SIGTERM'),
};
