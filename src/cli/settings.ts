import { type ApplyPlugins, type LoadedConfig, loadConfig, type Reading, reviewConfig } from '../config/load.js';
import { logSettings } from '../config/log-settings.js';
import type { Opts } from '../config/opts.js';
import { underRoot } from '../config/paths.js';
import { personalConfigFile } from '../config/personal.js';
import type { OptionOf } from '../config/table.js';
import type { Program } from '../config/unused.js';
import { LOG_LEVELS, openLog } from '../core/log.js';
import type { Logger } from '../core/logger.js';
import type { Host } from '../runtime/local.js';
import { Dict, dict, type Value } from '../value/value.js';
import type { CommonFlag } from './command/command.js';
import { type CommandLine, UsageError } from './flags/flags.js';

export interface LoadedSettings {
  readonly opts: Opts;
  readonly log: Logger;
  /** Faults in the config that do not stop the command. */
  readonly warnings: readonly string[];
}

export interface SettingsRequest {
  readonly role: 'master' | 'minion';
  readonly program: Program;
  /** Options that the command's own flags set. */
  readonly overrides?: Readonly<Record<string, Value | undefined>>;
  /**
   * Whether the command writes to the configured log file. The others are the operator's commands, which write to a
   * file only when `--log-file` names one, and also read `~/.saltrc`.
   */
  readonly ownsLogFile?: boolean;
  /** The command that reports the config's faults sets this, as it must run despite them. */
  readonly despiteFaults?: boolean;
  /** These options replace `pidfile` and `log_file`, unless a flag sets them. */
  readonly files?: Readonly<Record<'pidfile' | 'log_file', OptionOf<string>>>;
}

const applyPlugins: ApplyPlugins = async (...given) =>
  (await import('../tree/config-plugins.js')).applyPlugins(...given);

/** Returns the host of a command that runs a job itself. Templates look for its name in `opts`, as under Salt. */
export function commandHost(command: NonNullable<Host['command']>, host: Host): Host {
  return { ...host, command, opts: host.opts.with(dict({ __cli: command })) };
}

/** Loads the config files with the command line laid over them, and opens the log that they describe. */
export async function loadSettings(line: CommandLine<CommonFlag>, request: SettingsRequest): Promise<LoadedSettings> {
  const { opts, warnings, files } = await readSettings(line, request);
  const settings = logSettings(opts);
  const log = await openLog(request.ownsLogFile || line.has('log-file') ? settings : { ...settings, file: undefined });
  for (const file of files) log.at('debug')?.(`Read the config file ${file}`);
  return { opts, log, warnings };
}

export async function readSettings(
  line: CommandLine<CommonFlag>,
  request: SettingsRequest,
  reading?: Reading,
): Promise<LoadedConfig> {
  const overrides = dict({
    log_level: levelFrom(line, 'log-level'),
    log_level_logfile: levelFrom(line, 'log-file-level'),
    log_file: line.text('log-file'),
    ...request.overrides,
  });
  const folder = line.text('config-dir');
  const {
    opts: loaded,
    warnings,
    files,
    placeOf,
  } = request.despiteFaults
    ? { ...(await reviewConfig(request.role, folder, overrides, applyPlugins)), warnings: [], files: [] }
    : await loadConfig(request.role, folder, overrides, {
        program: request.program,
        applyPlugins,
        personalFile: request.ownsLogFile ? undefined : personalConfigFile(),
        ...reading,
      });
  const ownFiles = Object.entries(request.files ?? {})
    .filter(([name]) => !overrides.has(name))
    .map(([name, option]) => [name, underRoot(loaded.get('root_dir'), loaded.get(option))] as const);
  return { opts: ownFiles.length > 0 ? loaded.with(new Dict(ownFiles)) : loaded, warnings, files, placeOf };
}

function levelFrom(line: CommandLine<CommonFlag>, flag: CommonFlag): string | undefined {
  const level = line.text(flag);
  if (level === undefined || LOG_LEVELS.includes(level)) return level;
  throw new UsageError(`--${flag} takes one of ${LOG_LEVELS.join(', ')}; not '${level}'.`);
}
