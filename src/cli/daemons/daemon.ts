import { resolve } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { LiveConfig } from '../../config/live.js';
import type { LoadedConfig } from '../../config/load.js';
import { logSettings } from '../../config/log-settings.js';
import type { Opts } from '../../config/opts.js';
import type { StartCheck } from '../../config/start-check.js';
import type { OptionName } from '../../config/table.js';
import type { Awaitable } from '../../core/awaitable.js';
import { messageOf, SaltError } from '../../core/errors.js';
import { isNoRoom } from '../../core/full-disk.js';
import type { Service } from '../../core/lifecycle.js';
import { openDaemonLog } from '../../core/log.js';
import type { Logger } from '../../core/logger.js';
import type { CliCommand } from '../command/command.js';
import { type FlagTable, UsageError } from '../flags/flags.js';
import { readSettings, type SettingsRequest } from '../settings.js';
import { Hangups } from './hangups.js';
import { claimPidFile } from './pid-file.js';
import { SoleDaemon } from './sole-daemon.js';
import { serviceManager } from './systemd.js';

const ROOM_POLL_MS = 2000;

const DAEMON_FLAGS = {
  daemon: { short: 'd', summary: 'Run in the background.' },
  user: { short: 'u', value: 'USER', summary: 'The user to run as.' },
  'pid-file': { value: 'FILE', summary: 'Where to write the process ID.' },
  'check-config': { summary: 'Say whether the config lets the daemon start, and exit.' },
  'disable-keepalive': { lacking: 'ignored', summary: 'There is no supervising process to disable.' },
} as const satisfies FlagTable;

export interface Daemon {
  readonly name: string;
  readonly role: 'master' | 'minion';
  /** A daemon that shares another's config names its own files with these options. */
  readonly files?: SettingsRequest['files'];
  /** Such a daemon takes notice of only these options at a reload. */
  readonly uses?: readonly OptionName[];
  readonly summary: string;
  /** Returns the folder, if any, that no other daemon of this role may use meanwhile. */
  readonly ownFolder?: (opts: Opts) => Awaitable<string | undefined>;
  /** Returns the steps of the daemon's start that its config can make fail. */
  readonly checks: () => Promise<readonly StartCheck[]>;
  /** The daemon runs until the signal aborts, and calls `ready` once it has started. */
  readonly serve: (config: LiveConfig, log: Logger, signal: AbortSignal, ready: () => void) => Promise<void>;
}

/** Returns the command that runs a daemon: its config, log, pid file and user, in the foreground or not. */
export function daemonCommand(daemon: Daemon): CliCommand<keyof typeof DAEMON_FLAGS> {
  const { name, role, files, summary, ownFolder, checks, uses } = daemon;
  return {
    name,
    summary,
    usage: '',
    flags: DAEMON_FLAGS,
    run: async (line, signal) => {
      if (line.words.length > 0) throw new UsageError(`Unexpected argument '${line.words[0]}'.`);
      const hangups = new Hangups();
      const pidFlag = line.text('pid-file');
      const overrides = { user: line.text('user'), pidfile: pidFlag && resolve(pidFlag) };
      const request: SettingsRequest = { role, program: 'daemon', files, overrides, ownsLogFile: true };
      if (line.has('check-config')) {
        await (await import('./check-config.js')).checkConfig(line, request, await checks(), signal);
        return 0;
      }
      const background = line.has('daemon') ? await import('./background.js') : undefined;
      if (background && !background.isBackgroundCopy()) return background.startInBackground();
      const systemd = serviceManager();
      const read = (): Promise<LoadedConfig> => readSettings(line, request);
      const { opts, warnings, files: configFiles } = await read().catch(systemd.failed);
      const { log, prepare: prepareLog } = await openDaemonLog(logSettings(opts));
      const releasePidFile = claimPidFile(opts, log, name);
      try {
        // The folders in a shared config hold the other daemon's keys, and stay with it.
        await (await import('../run-as.js')).runAsConfiguredUser(opts, files && []).catch(systemd.failed);
        for (const file of configFiles) log.at('debug')?.(`Read the config file ${file}`);
        for (const warning of warnings) log.warn(warning);
        logStrayFailures(log);
        const service: Service = (stop) =>
          serveWhenThereIsRoom(daemon, opts, log, stop, (config) => {
            const parts = { log, prepareLog, signal: stop, read, checks, uses, configFiles };
            if (config) void hangups.serve(log, async () => (await import('./reload.js')).reload({ ...parts, config }));
            background?.reportStarted();
            systemd.ready();
          }).catch(systemd.failed);
        const folder = await ownFolder?.(opts);
        await (folder ? new SoleDaemon(opts, log, folder).run(signal, service) : service(signal));
        return 0;
      } catch (error) {
        if (!(error instanceof SaltError)) throw error;
        log.error(`${name} stopped`, error);
        return 1;
      } finally {
        releasePidFile();
      }
    },
  };
}

/**
 * A daemon that cannot write what it needs to start keeps trying, so that freeing some room is all that it takes.
 * `ready` gets the config once the daemon has started, and nothing while it waits.
 */
async function serveWhenThereIsRoom(
  { name, serve }: Daemon,
  opts: Opts,
  log: Logger,
  signal: AbortSignal,
  ready: (config?: LiveConfig) => void,
): Promise<void> {
  for (let said: string | undefined, started = false; !signal.aborted; ) {
    try {
      const config = new LiveConfig(opts);
      return await serve(config, log, signal, () => {
        started = true;
        if (said) log.warn(`${name} has room now, and has started.`);
        ready(config);
      });
    } catch (error) {
      if (started || !(isNoRoom(error) || (error instanceof Error && isNoRoom(error.cause)))) throw error;
      if (said !== messageOf(error)) log.error(`${name} will start when there is room`, error);
      said = messageOf(error);
      // The command that put the daemon in the background must not wait for that.
      ready();
      await sleep(ROOM_POLL_MS, undefined, { signal }).catch(() => {});
    }
  }
}

/** A forgotten promise costs one piece of work, so the daemon goes on. After a thrown error its state is unknown. */
function logStrayFailures(log: Logger): void {
  process.on('unhandledRejection', (error) => log.error('A background task failed', error));
  process.on('uncaughtException', (error) => {
    log.error('Stopping because of a bug', error);
    process.exit(1);
  });
}
