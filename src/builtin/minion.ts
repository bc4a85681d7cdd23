import { constants } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { daemonLockFolder } from '../config/daemon-lock.js';
import { isExplained, messageOf } from '../core/errors.js';
import { isAlive, sendSignal } from '../core/live-process.js';
import { isInOtherNamespace, Lock } from '../core/lock.js';
import type { Context } from '../plugin/context.js';
import { defineFunction, type FunctionTable, Outcome } from '../plugin/function.js';
import { p } from '../plugin/params.js';
import { KEY_FOLDERS, type KeyState } from '../store/key-store.js';
import { KeyFiles } from '../store/keys/key-files.js';
import { tryTool } from '../system/command/tool.js';
import { isSystemdRunning } from '../system/services/registry.js';
import { compareText } from '../value/compare.js';
import { Dict, dict, truthy } from '../value/value.js';
import { RunningProcess } from './ps/processes.js';

const POLL_MS = 50;
const STOP_SECONDS = 15;
/** Salt's exit statuses for a fault and for a wait that ran out. */
const [EX_SOFTWARE, EX_TEMPFAIL] = [70, 75];

interface Report {
  readonly retcode: number;
  readonly comment: readonly string[];
  readonly killed?: number;
  readonly restart?: Dict;
  readonly service_restart?: Dict;
}

/** The daemon is whoever holds its lock, so `salt-call` finds it too and no other process is taken for it. */
function findDaemon({ opts }: Context): RunningProcess | undefined {
  const [ticket] = opts.role === 'minion' ? new Lock(daemonLockFolder(opts)).tickets() : [];
  return ticket && !isInOtherNamespace(ticket.holder) ? RunningProcess.find(ticket.holder.pid) : undefined;
}

async function stop(daemon: RunningProcess | undefined, seconds: number, { signal }: Context): Promise<Report> {
  if (!daemon) return { retcode: EX_SOFTWARE, comment: ['The minion is not running'] };
  if (sendSignal(daemon.pid, constants.signals.SIGTERM) === 'EPERM')
    return { retcode: 1, comment: [`This user may not signal the minion, process ${daemon.pid}`] };
  for (const deadline = performance.now() + seconds * 1000; isAlive(daemon.pid); ) {
    if (performance.now() >= deadline)
      return { retcode: EX_TEMPFAIL, comment: ['Timed out waiting for minion to exit'] };
    await sleep(POLL_MS, undefined, { signal });
  }
  return { retcode: 0, comment: [], killed: daemon.pid };
}

async function restartService(ctx: Context): Promise<Report> {
  const how = 'Using systemctl to restart salt-minion';
  try {
    const result = await ctx.call('service.restart', ['salt-minion'], dict({ no_block: true }));
    return { retcode: 0, comment: [how, 'Service restart successful'], service_restart: dict({ result }) };
  } catch (error) {
    if (!isExplained(error)) throw error;
    const service_restart = dict({ result: false, stderr: messageOf(error) });
    return { retcode: EX_SOFTWARE, comment: [how, 'Service restart failed'], service_restart };
  }
}

async function stopAndStart(configured: readonly string[], ctx: Context): Promise<Report> {
  const daemon = findDaemon(ctx);
  const [own, cwd] = [daemon?.cmdline ?? [], daemon?.link('cwd') ?? '/'];
  const command = configured.length > 0 ? configured : own.includes('-d') || own.includes('--daemon') ? own : undefined;
  const source = command === own ? 'Restart using process argv:' : 'Using configuration minion_restart_command:';
  const how = command
    ? [source, ...command.map((word) => `    ${word}`)]
    : ['Not running in daemon mode - will not restart process after killing'];
  const stopped = await stop(daemon, STOP_SECONDS, ctx);
  if (stopped.retcode !== 0)
    return { ...stopped, comment: [...how, ...stopped.comment, 'Kill failed - not restarting'] };
  if (!command) return { ...stopped, comment: how };
  // The new daemon must not inherit the C locale that other programs are given.
  const env = { LC_ALL: process.env.LC_ALL ?? '', LANGUAGE: process.env.LANGUAGE ?? '' };
  const { retcode, stdout, stderr } = await tryTool(ctx, command, { cwd, env });
  const comment = retcode === 0 ? how : [...how, 'Restart failed'];
  return { ...stopped, retcode, comment, restart: dict({ stdout, stderr }) };
}

/** With no daemon to send the result until the next start, a job that only calls this function sends it itself. */
async function finish({ killed, comment, ...rest }: Report, ctx: Context): Promise<Outcome> {
  const value = dict({ killed: killed ?? null, ...rest, comment: comment.length > 0 ? [...comment] : undefined });
  const { jid, fun, published } = ctx.job;
  if (killed && !findDaemon(ctx) && published.get('__pub_fun') === fun && fun.startsWith('minion.')) {
    const fun_args = published.get('__pub_arg');
    const load = dict({ jid, fun, fun_args, return: value, retcode: rest.retcode, success: rest.retcode === 0 });
    await ctx.master
      ?.request('_return', load, ctx.signal)
      .catch((error) => ctx.log.warn(`The result waits for the minion's next start: ${messageOf(error)}`));
  }
  return new Outcome(value, rest.retcode);
}

export const functions: FunctionTable = {
  list: defineFunction({
    summary: "List the keys that a master on this machine has, from `pki_dir` with 'minion' changed to 'master'.",
    params: {},
    run: async (_, { opts }) => {
      const keys = new KeyFiles(opts.get('pki_dir').replaceAll('minion', 'master'));
      const listed = new Dict();
      for (const [state, folder] of Object.entries(KEY_FOLDERS)) {
        const ids = await keys.ids(state as KeyState);
        listed.set(
          folder,
          ids.sort((a, b) => compareText(a.toLowerCase(), b.toLowerCase())),
        );
      }
      return listed;
    },
  }),
  kill: defineFunction({
    summary: "Stop the minion's daemon, and wait until it has gone.",
    params: { timeout: p.number('Seconds to wait').default(STOP_SECONDS) },
    run: async (a, ctx) => finish(await stop(findDaemon(ctx), a.timeout, ctx), ctx),
  }),
  restart: defineFunction({
    summary:
      'Restart the minion: with `minion_restart_command`, else through systemd, else as it was started with `-d`.',
    params: {
      systemd: p.bool('Restart the unit `salt-minion`, if systemd is running').default(true),
      win_service: p.bool('Has no effect: it is for Windows').default(true),
      schedule_retry: p.unsupported('Set `Restart=` in the unit instead.', false),
      retry_delay: p.ignored('It is for `schedule_retry`.', 180),
    },
    examples: ["salt '*' minion.restart"],
    run: async (a, ctx) => {
      const configured = ctx.opts.get('minion_restart_command');
      const bySystemd = !truthy(configured) && a.systemd && isSystemdRunning();
      const report = await (bySystemd ? restartService(ctx) : stopAndStart(configured, ctx));
      return finish({ restart: new Dict(), service_restart: new Dict(), ...report }, ctx);
    },
  }),
};
