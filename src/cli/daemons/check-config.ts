import { existsSync, lstatSync } from 'node:fs';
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
import { checkConfiguredUser, foldersOfRoot } from '../run-as.js';
import { readSettings, type SettingsRequest } from '../settings.js';

/** Prints the config's warnings, and throws a ConfigError with every fault that would stop the daemon's start. */
export async function checkConfig(
  line: CommandLine<CommonFlag>,
  request: SettingsRequest,
  checks: readonly StartCheck[],
  signal: AbortSignal,
): Promise<void> {
  const unknown = new Set<Value>();
  const read = (): Promise<LoadedConfig> =>
    readSettings(line, request, { applyPlugins: applyLocalPlugins(unknown), dryRun: true });
  const config = await read();
  const pidfile: OptionOf<string> = request.files?.pidfile ?? 'pidfile';
  const ofRoot: readonly OptionName[] = request.files ? [] : foldersOfRoot(config.opts);
  const needsRoot = ([options]: StartCheck): boolean => options.some((name) => ofRoot.includes(name));
  // The later checks see the files as the daemon's user will, unless plugins may lie in a cachedir that is still root's.
  const becomeUser = async ({ opts, log }: CheckHost): Promise<void> => {
    const become = await checkConfiguredUser(opts);
    if (!become || (ofRoot.includes('cachedir') && existsSync(opts.get('cachedir')))) return;
    await become();
    await read().catch((error) => log.warn(`This user could not reload the config. ${messageOf(error)}`));
  };
  const all: StartCheck[] = [
    [[pidfile], ({ opts }) => checkPidFile(opts.get('pidfile'), pidfile)],
    ...checks.filter(needsRoot),
    [['user'], becomeUser],
    ...checks.filter((check) => !needsRoot(check)),
  ];
  const known = all.filter(([options]) => !options.some((name) => unknown.has(name)));
  await runChecks(config, known, signal, (warning) => printError(`Warning: ${warning}`));
  process.stdout.write(`${config.opts.get('conf_file')} and its includes are valid.\n`);
}

function checkPidFile(path: string, option: OptionName): void {
  requireWritableFolder(dirname(path), option);
  if (lstatSync(path, { throwIfNoEntry: false })?.isDirectory())
    throw new ConfigError(`The option '${option}' names ${path}, which is a folder.`);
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
      await run({ opts, log, signal, writesNothing: true });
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
