import { lstatSync, readFileSync, statSync } from 'node:fs';
import { ConfigError } from '../../core/errors.js';
import { decodeSource } from '../../core/text.js';
import { loadYaml } from '../../languages/yaml/load.js';
import { str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Flag, FlagTable } from './flags.js';

/** A Saltfile names a flag by the option that it sets. These differ from the flag by more than `_` for `-`. */
const FLAG_FOR_OPTION: ReadonlyMap<string, string> = new Map([
  ['auth_timeout', 'timeout'],
  ['cli_summary', 'summary'],
  ['grains_run', 'grains'],
  ['log_level_logfile', 'log-file-level'],
  ['mktoken', 'make-token'],
  ['pidfile', 'pid-file'],
  ['pillar_target', 'pillar'],
  ['print_metadata', 'metadata'],
  ['state_output_diff', 'output-diff'],
]);

export interface Saltfile {
  readonly path: string;
  /** Whether the operator named the file, in which case its owner is not checked. */
  readonly named: boolean;
}

/** Returns the values that a Saltfile gives a command's flags. What it leaves out goes to `warn`. */
export function saltfileFlags(
  { path, named }: Saltfile,
  command: string,
  table: FlagTable,
  warn: (message: string) => void,
): Map<string, string[]> {
  const flags = new Map<string, string[]>();
  if (!named && !isTrusted(path)) {
    warn(`${path} is not read, as another user can write it. To use it anyway, give --saltfile.`);
    return flags;
  }
  for (const [key, value] of sectionOf(path, command)) {
    const spelling = FLAG_FOR_OPTION.get(str(key)) ?? str(key).replaceAll('_', '-');
    const [name, flag] =
      Object.entries<Flag>(table).find(([name, { aliases }]) => name === spelling || aliases?.includes(spelling)) ?? [];
    if (name === undefined || !flag) warn(`${path}: '${str(key)}' has no effect, as ${command} has no such flag.`);
    else if (flag.value ? value !== null : truthy(value)) flags.set(name, flag.value ? textsOf(value) : ['']);
  }
  return flags;
}

/**
 * A Saltfile can name a config folder, so its writer could run code as this user. So could one who links to another's
 * Saltfile, as `config_dir` is often relative.
 */
function isTrusted(path: string): boolean {
  const users = [0, process.geteuid?.(), Number(process.env.SUDO_UID)];
  const groups = [0, process.getegid?.(), Number(process.env.SUDO_GID)];
  if (!users.includes(lstatSync(path).uid)) return false;
  const { uid, gid, mode } = statSync(path);
  return users.includes(uid) && (mode & (groups.includes(gid) ? 0o002 : 0o022)) === 0;
}

function sectionOf(path: string, command: string): Dict {
  const sections = loadYaml(decodeSource(readFileSync(path), path), path) ?? new Dict();
  const section = sections instanceof Dict ? (sections.get(command) ?? new Dict()) : undefined;
  if (section instanceof Dict) return section;
  throw new ConfigError(`${path} must map each command's name to its options, as in '${command}: {config_dir: .}'.`);
}

function textsOf(value: Value): string[] {
  return (sequenceOf(value) ?? [value]).map(str);
}
