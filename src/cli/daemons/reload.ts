import { closeSync, constants, existsSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { changedOptions, type LiveConfig } from '../../config/live.js';
import type { LoadedConfig } from '../../config/load.js';
import { logSettings } from '../../config/log-settings.js';
import { requireWritableFolder, type StartCheck } from '../../config/start-check.js';
import { OPTIONS, type OptionName } from '../../config/table.js';
import { ConfigError, messageOf } from '../../core/errors.js';
import type { DaemonLog } from '../../core/log.js';
import type { Logger } from '../../core/logger.js';
import { explainFileError } from '../../core/own-files.js';
import { withoutExcerpts } from '../../core/source-error.js';
import { isLogUrl } from '../../core/syslog-address.js';
import { Dict, dict } from '../../value/value.js';
import { configuredUser } from '../run-as.js';
import { runChecks } from './check-config.js';

export interface ReloadParts {
  readonly config: LiveConfig;
  readonly log: Logger;
  readonly prepareLog: DaemonLog['prepare'];
  readonly signal: AbortSignal;
  readonly read: () => Promise<LoadedConfig>;
  /** The files that were read at the start. */
  readonly configFiles: readonly string[];
  readonly checks: () => Promise<readonly StartCheck[]>;
  /** A daemon that shares another's config takes notice of only these options. */
  readonly uses?: readonly OptionName[];
}

/** Reads the config again and adopts the options that reload, or else none. It logs and announces the outcome. */
export async function reload(parts: ReloadParts): Promise<void> {
  const { config, log, signal } = parts;
  const outcome = await adopt(parts).catch((error) => {
    if (signal.aborted) return undefined;
    log.error('The config was not reloaded, and the old one stays in force', error);
    // A quoted line of the file may hold a secret.
    return dict({ result: false, reloaded: [], needs_restart: [], error: withoutExcerpts(messageOf(error)) });
  });
  if (outcome) await config.announce(dict({ id: config.opts.get('id') }).update(outcome));
}

async function adopt(parts: ReloadParts): Promise<Dict> {
  const { config, log, prepareLog, signal, read, checks, uses, configFiles } = parts;
  const fresh = await read();
  // A daemon may start without that file. To lose it would lift the blacklist and serve the default roots.
  const main = config.opts.get('conf_file');
  if (configFiles.includes(main) && !fresh.files.includes(main)) throw new ConfigError(`${main} is missing.`);
  for (const file of fresh.files) log.at('debug')?.(`Read the config file ${file}`);
  const changed = changedOptions(config.opts, fresh.opts).filter((name) => uses?.includes(name as OptionName) ?? true);
  const reloaded = changed.filter((name): name is OptionName => OPTIONS.get(name)?.reloads === true);
  const kept = changed.filter((name) => !OPTIONS.get(name)?.reloads);
  // The parts that take the new config log their own warnings.
  if (changed.length > 0)
    await runChecks(fresh, [[['user'], ({ opts }) => configuredUser(opts)], ...(await checks())], signal, () => {});
  const changes = new Dict(reloaded.map((name) => [name, fresh.opts.value(name)]));
  const next = changes.size > 0 ? config.opts.with(changes) : config.opts;
  if (reloaded.includes('log_file')) requireWritableLog(next.get('log_file'));
  const failures = await config.adopt(next, signal, [(opts) => prepareLog(logSettings(opts))]);
  for (const failure of failures) log.error('Applying the new config failed in part', failure);
  for (const warning of changed.length > 0 ? fresh.warnings : []) log.warn(warning);
  if (reloaded.length > 0) log.warn(`Reloaded the config, with changes to ${reloaded.join(', ')}.`);
  else log.info('Reloaded the config.');
  for (const name of kept) log.warn(`The change to '${name}' needs a restart. Until then it keeps its old value.`);
  const error = failures.map(messageOf).join('\n') || undefined;
  return dict({ result: failures.length === 0, reloaded, needs_restart: kept, error });
}

/** A daemon that has given up root cannot make a log file for itself just anywhere, and would go on with no log. */
function requireWritableLog(path: string | undefined): void {
  if (path === undefined || isLogUrl(path)) return;
  if (!existsSync(path)) requireWritableFolder(dirname(path), 'log_file');
  else {
    try {
      closeSync(openSync(path, constants.O_WRONLY | constants.O_APPEND | constants.O_NONBLOCK));
    } catch (error) {
      throw new ConfigError(`The new log file ${path} cannot be written to: ${explainFileError(path, error)}`);
    }
  }
}
