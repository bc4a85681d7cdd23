import { execFileSync } from 'node:child_process';
import { homedir } from 'node:os';
import { bundlePath } from '../../core/bundle.js';
import { LOG_LEVELS } from '../../core/log.js';
import { type CommandLine, type Flag, UsageError } from '../flags/flags.js';
import { parseCommandLine } from '../flags/parse.js';
import { OUTPUTTERS } from '../output/outputters.js';
import type { CliCommand, WordKind } from './command.js';
import { bashReplacement, readTyped } from './typed-line.js';

const TIMEOUT_MS = 30_000;
/** After these flags the target is not made of IDs. */
const OTHER_TARGETS = ['grain', 'grain-pcre', 'pillar', 'pillar-pcre', 'ipcidr', 'nodegroup', 'pcre'];

type Completable = Pick<CliCommand<string>, 'flags' | 'words'>;

/**
 * `--complete <shell> <line up to the cursor> [<the part of it that bash replaces>]` prints a candidate on each line.
 * zsh quotes what it inserts; bash does not, so its candidates are quoted here.
 */
export function complete(command: Completable, [, shell, line = '', replaced = '']: readonly string[]): number {
  if (shell !== 'bash' && shell !== 'zsh') throw new UsageError('--complete is for the scripts in conf/completion.');
  const { words, current, quote } = readTyped(line);
  const candidates = candidatesFor(command, words.slice(1), current).filter((word) => word.startsWith(current));
  const shown = candidates.map((word) =>
    shell === 'zsh' ? word : bashReplacement(quote, replaced, word.slice(current.length)),
  );
  process.stdout.write(shown.map((word) => `${word}\n`).join(''));
  return 0;
}

function candidatesFor(command: Completable, before: readonly string[], current: string): string[] {
  const { flags, words: kinds = [] } = command;
  const line = parsed(command, before);
  if (!line) return valuesOf(flagNamed(command, before.at(-1)), parsed(command, before.slice(0, -1)));
  if (current.startsWith('-') && !before.includes('--')) {
    const [, name] = /^(--[^=]+)=/.exec(current) ?? [];
    if (name) return valuesOf(flagNamed(command, name), line).map((value) => `${name}=${value}`);
    return Object.entries(flags).flatMap(([long, flag]) => (flag.lacking ? [] : [`--${long}`]));
  }
  const kind = kinds[line.words.length];
  if (kind === 'minion') {
    if (OTHER_TARGETS.some((flag) => line.has(flag))) return [];
    const listed = line.has('list') ? current.slice(0, current.lastIndexOf(',') + 1) : '';
    return lookUp(line, kind).map((id) => listed + id);
  }
  if (kind) return lookUp(line, kind, current);
  const last = kinds.at(-1);
  return last === undefined || last === 'minion'
    ? []
    : lookUp(line, last, line.words[kinds.length - 1] ?? '', 'keywords');
}

/** Returns undefined if the words are not a whole command line, as when the last still needs its value. */
function parsed({ flags }: Completable, words: readonly string[]): CommandLine<string> | undefined {
  try {
    return parseCommandLine(flags, words);
  } catch (error) {
    if (error instanceof UsageError) return undefined;
    throw error;
  }
}

function flagNamed({ flags }: Completable, typed: string | undefined): Flag | undefined {
  return Object.entries(flags).find(
    ([name, { short, aliases = [] }]) =>
      typed === `-${short}` || [name, ...aliases].some((spelling) => typed === `--${spelling}`),
  )?.[1];
}

/** A flag's candidates follow from what its value is called in the help. */
function valuesOf(flag: Flag | undefined, line: CommandLine<string> | undefined): string[] {
  if (flag?.value === 'FORMAT') return [...OUTPUTTERS.keys()];
  if (flag?.value === 'LEVEL') return [...LOG_LEVELS];
  if (flag?.value === 'GLOB' && line) return lookUp(line, 'key');
  return flag?.value?.includes('|') ? flag.value.split('|') : [];
}

/** Another program holds the declarations, so that they are no part of this command's start-up. */
function lookUp(line: CommandLine<string>, kind: WordKind | 'key', ...rest: string[]): string[] {
  const configDir = line.text('config-dir')?.replace(/^~(?=\/|$)/, () => homedir()) ?? '';
  const output = execFileSync(process.execPath, [bundlePath('list-names'), configDir, kind, ...rest], {
    encoding: 'utf8',
    timeout: TIMEOUT_MS,
    maxBuffer: Number.POSITIVE_INFINITY,
  });
  return output.split('\n').filter(Boolean);
}
