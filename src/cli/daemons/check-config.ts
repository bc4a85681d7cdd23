import { dirname } from 'node:path';
import type { LoadedConfig } from '../../config/load.js';
import { type CheckHost, requireWritableFolder, type StartCheck } from '../../config/start-check.js';
import type { OptionName, OptionOf } from '../../config/table.js';
import { ConfigError, isExplained, messageOf } from '../../core/errors.js';
import { loggerTo } from '../../core/logger.js';
import { applyLocalPlugins } from '../../tree/config-plugins.js';
import type { Value } from '../../value/value.js';
import { type CommonFlag, printError } from '../command/command.js';
import type { CommandLine } from '../flags/flags.js';
import { runAsUserOfFolders } from '../run-as.js';
import { readSettings, type SettingsRequest } from '../settings.js';

/** Prints the config's warnings, and throws a ConfigError with every fault that would stop the daemon's start. */
export async function checkConfig(
  line: CommandLine<CommonFlag>,
  request: SettingsRequest,
  checks: readonly StartCheck[],
  signal: AbortSignal,
): Promise<void> {
  const unknown = new Set<Value>();
  const config = await readSettings(line, request, { applyPlugins: applyLocalPlugins(unknown), dryRun: true });
  const pidfile: OptionOf<string> = request.files?.pidfile ?? 'pidfile';
  const all: StartCheck[] = [
    [[pidfile], ({ opts }) => requireWritableFolder(dirname(opts.get('pidfile')), pidfile)],
    [['user'], ({ opts }) => runAsUserOfFolders(opts, request.files && [])],
    ...checks,
  ];
  const known = all.filter(([options]) => !options.some((name) => unknown.has(name)));
  await runChecks(config, known, signal, (warning) => printError(`Warning: ${warning}`));
  process.stdout.write(`${config.opts.get('conf_file')} and its includes are valid.\n`);
}

/** Passes on each warning, and then throws one ConfigError that lists every fault. */
export async function runChecks(
  config: LoadedConfig,
  checks: readonly StartCheck[],
  signal: AbortSignal,
  warn: (warning: string) => void,
): Promise<void> {
  const { opts } = config;
  const faults = new Set<string>();
  for (const warning of config.warnings) warn(warning);
  for (const [options, run] of checks) {
    const warnings: string[] = [];
    const log = loggerTo(({ level, message }) => (level === 'warn' || level === 'error') && warnings.push(message));
    try {
      await run({ opts, log, signal, writesNothing: true } satisfies CheckHost);
    } catch (error) {
      if (!isExplained(error)) throw error;
      faults.add(await located(messageOf(error), options, config));
    }
    for (const warning of warnings) warn(await located(warning, options, config));
  }
  const heading = faults.size > 1 ? [`The ${opts.role} config has ${faults.size} faults:`] : [];
  if (faults.size > 0) throw new ConfigError([...heading, ...faults].join('\n'));
}

/** Puts before the message the place of the option that it names first, or else of the first that a file sets. */
async function located(message: string, options: readonly OptionName[], { placeOf }: LoadedConfig): Promise<string> {
  const named = message.split(/\W+/).filter((word) => options.includes(word as OptionName));
  for (const option of [...named, ...options]) {
    const place = await placeOf(option);
    if (place) return `${place.file}, line ${place.line}: ${message}`;
  }
  return message;
}
