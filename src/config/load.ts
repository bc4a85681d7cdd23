import { existsSync, statSync } from 'node:fs';
import { userInfo } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { ConfigError } from '../core/errors.js';
import { SALT_VERSION } from '../core/version.js';
import { str } from '../value/repr.js';
import { isSdbReference } from '../value/sdb-reference.js';
import { Dict, dict, type Value } from '../value/value.js';
import { checkSettings, listedDefaults } from './check.js';
import { unlessMissing } from './expand-glob.js';
import { identify } from './identity.js';
import type { Role } from './options/option.js';
import { PROCESS_OPTIONS } from './options/process.js';
import { Opts, SECRET_OPTIONS } from './opts.js';
import { resolvePaths } from './paths.js';
import { configBehind } from './python-client.js';
import { ConfigReader, type Findings } from './read.js';
import { defaultOf, OPTIONS } from './table.js';
import { type Program, unusedBy } from './unused.js';

const DEFAULT_CONFIG_DIR = '/etc/salt';

export interface Reading {
  readonly program?: Program;
  readonly personalFile?: string;
  readonly applyPlugins?: ApplyPlugins;
  /** A minion with no ID yet neither asks DNS for one nor keeps it. */
  readonly dryRun?: boolean;
}

export interface LoadedConfig {
  readonly opts: Opts;
  /** The caller logs these, once it has a log. */
  readonly warnings: string[];
  readonly files: readonly string[];
  readonly placeOf: ConfigReader['placeOf'];
}

/**
 * Looks up the settings' `sdb://` references in place. The drivers are built on this folder,
 * so the caller supplies it. `opts` holds the settings so far.
 */
export type ApplyPlugins = (settings: Dict, opts: Opts, findings: Findings) => Promise<void>;

/**
 * Reads a role's config file and its includes, then `personalFile`, then `overrides` from the command line. With no
 * folder, the environment or the default names it. Throws one ConfigError that lists every fault.
 */
export async function loadConfig(
  role: Role,
  configDir?: string,
  overrides: Dict = new Dict(),
  { program = 'daemon', personalFile, applyPlugins, dryRun }: Reading = {},
): Promise<LoadedConfig> {
  const { path, findings, reader, given, referring } = await readSettings(role, configDir, personalFile, applyPlugins);
  const flagFindings: Findings = { faults: [], warnings: [] };
  given.update(checkSettings(overrides, role, flagFindings));
  // As in Salt, the option stands for the flag --local, and the daemon takes no notice of it.
  if (program === 'salt-call' && given.get('local') === true) given.set('file_client', 'local');
  // An operator must be able to reach the running master while a store of secrets is down.
  const secrets = program === 'client' ? referring.filter((key) => !Object.hasOwn(PROCESS_OPTIONS, key)) : [];
  if (findings.faults.length > 0) excuseFaults(findings, given, [...unusedBy(program, given), ...secrets]);

  const describe = async (kind: keyof Findings): Promise<string[]> => [
    ...(await Promise.all(findings[kind].map((finding) => reader.describe(finding)))),
    ...flagFindings[kind].map(({ message }) => message),
  ];
  const faults = await describe('faults');
  if (faults.length > 1)
    throw new ConfigError([`The ${role} config has ${faults.length} faults:`, ...faults].join('\n'));
  if (faults[0] !== undefined) throw new ConfigError(faults[0]);
  const warnings = await describe('warnings');

  const opts = overDefaults(given, role, path);
  opts.data.set('id', await identify(opts, (message) => warnings.push(message), dryRun));
  opts.data.update(resolvePaths(opts, given));
  return { opts, warnings, files: [...reader.files], placeOf: (key) => reader.placeOf(key) };
}

/** Turns the faults of these options into warnings. */
function excuseFaults({ faults, warnings }: Findings, given: Dict, unused: readonly string[]): void {
  for (const fault of faults.splice(0)) {
    const { key, message } = fault;
    if (typeof key !== 'string' || !unused.includes(key)) faults.push(fault);
    else {
      if (OPTIONS.has(key)) given.delete(key);
      warnings.push({ ...fault, message: `${message} This command does not use it, but the daemon would not start.` });
    }
  }
}

export interface ReviewedConfig extends Findings {
  readonly opts: Opts;
  readonly placeOf: ConfigReader['placeOf'];
}

/** Reads a config whatever its faults, and writes nothing. An option that is at fault keeps its default. */
export async function reviewConfig(
  role: Role,
  configDir?: string,
  overrides: Dict = new Dict(),
  applyPlugins?: ApplyPlugins,
): Promise<ReviewedConfig> {
  const { path, findings, reader, given } = await readSettings(role, configDir, undefined, applyPlugins);
  for (const { key } of findings.faults) if (key !== undefined) given.delete(key);
  const opts = overDefaults(given.update(overrides), role, path);
  opts.data.update(resolvePaths(opts, given));
  return { ...findings, opts, placeOf: (key) => reader.placeOf(key) };
}

async function readSettings(
  role: Role,
  configDir: string | undefined,
  personalFile: string | undefined,
  applyPlugins: ApplyPlugins | undefined,
): Promise<{ path: string; findings: Findings; reader: ConfigReader; given: Dict; referring: string[] }> {
  const named = configFile(role, configDir);
  const path = configBehind(named) ?? named;
  const findings: Findings = { faults: [], warnings: [] };
  const reader = new ConfigReader(findings);
  const fromFiles = await reader.read(path, defaultOf('default_include', role));
  if (personalFile !== undefined) fromFiles.update(await reader.read(personalFile, null));
  const referring = [...fromFiles].filter(([, value]) => holdsSdbReference(value)).map(([key]) => str(key));
  if (applyPlugins && referring.length > 0) {
    const soFar = checkSettings(fromFiles, role, { faults: [], warnings: [] });
    const opts = overDefaults(soFar, role, path);
    await applyPlugins(fromFiles, opts.with(resolvePaths(opts, soFar)), findings);
  }
  return { path, findings, reader, given: checkSettings(withCurrentNames(fromFiles), role, findings), referring };
}

function holdsSdbReference(value: Value): boolean {
  return value instanceof Dict || Array.isArray(value)
    ? [...value.values()].some(holdsSdbReference)
    : isSdbReference(value);
}

/** `__role` is there for templates, which read it under Salt. */
function overDefaults(given: Dict, role: Role, path: string): Opts {
  const data = listedDefaults(role).set('user', currentUser()).update(given);
  data.update(dict({ __role: role, conf_file: path, config_dir: dirname(path), saltversion: SALT_VERSION }));
  const secrets = new Dict(SECRET_OPTIONS.map((name) => [name, data.get(name) ?? null]));
  for (const name of SECRET_OPTIONS) data.delete(name);
  return new Opts(role, data, secrets);
}

export function configFolder(configDir: string | undefined): string {
  return resolve(configDir ?? (process.env.SALT_CONFIG_DIR || DEFAULT_CONFIG_DIR));
}

function configFile(role: Role, configDir: string | undefined): string {
  const folder = configFolder(configDir);
  if (folder === DEFAULT_CONFIG_DIR) {
    const named = process.env[`SALT_${role.toUpperCase()}_CONFIG`];
    if (named && existsSync(named)) return resolve(named);
  } else if (!unlessMissing(() => statSync(folder))?.isDirectory()) {
    throw new ConfigError(`${folder} is not a folder. Name the folder that holds the file '${role}'.`);
  }
  return join(folder, role);
}

/** Salt still honours these older names. */
function withCurrentNames(settings: Dict): Dict {
  const [environment, keepHours] = [settings.get('environment'), settings.get('keep_jobs')];
  if (typeof environment === 'string' && !settings.get('saltenv')) settings.set('saltenv', environment);
  if (typeof keepHours === 'number' && !settings.has('keep_jobs_seconds')) {
    settings.set('keep_jobs_seconds', keepHours * 3600);
    settings.delete('keep_jobs');
  }
  return settings;
}

function currentUser(): string {
  try {
    return userInfo().username;
  } catch {
    // A container may run under a number that has no account.
    return String(process.getuid?.());
  }
}
