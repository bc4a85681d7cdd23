import yargs, { type Argv, type Options } from 'yargs';
import { didYouMean } from '../../core/suggest.js';
import { CommandLine, type Flag, type FlagTable, UsageError } from './flags.js';

/** These settings keep every word as it was typed, and let a flag's value start with a dash. */
const CONFIGURATION = {
  'boolean-negation': false,
  'camel-case-expansion': false,
  'dot-notation': false,
  'nargs-eats-options': true,
  'parse-numbers': false,
  'parse-positional-numbers': false,
};

/** Declares the flags to yargs, for parsing and for help. */
export function declareFlags(table: FlagTable): Argv {
  const options = Object.entries(table).map(([name, flag]): [string, Options] => [
    name,
    {
      alias: [...(flag.short ?? []), ...(flag.aliases ?? [])],
      nargs: flag.value ? 1 : 0,
      describe: flag.value ? `${flag.value}. ${flag.summary}` : flag.summary,
      hidden: flag.lacking !== undefined,
    },
  ]);
  return yargs([], '/')
    .detectLocale(false)
    .help(false)
    .version(false)
    .parserConfiguration(CONFIGURATION)
    .options(Object.fromEntries(options))
    .fail((message) => {
      const [, fault, name = ''] = /^(.*): (.*)$/.exec(message) ?? [];
      const problem = fault === 'Argument unexpected for' ? 'takes no value' : 'needs a value';
      throw new UsageError(`${name.length > 1 ? '--' : '-'}${name} ${problem}.`);
    });
}

/** Reads flags as Salt's commands do: anywhere on the line, and by any unambiguous start of a long name. */
export function parseCommandLine<Name extends string>(
  table: FlagTable<Name>,
  argv: readonly string[],
): CommandLine<Name> {
  const { words, named } = spellOut(table, argv);
  // Declaring all of a command's flags would take longer than parsing.
  const flags = Object.entries<Flag>(table).filter(([name]) => named.includes(name));
  const parsed = declareFlags(Object.fromEntries(flags)).parseSync(words);
  const given = flags.map(([name, flag]) => [name, flag.value ? [parsed[name]].flat().map(String) : ['']] as const);
  return new CommandLine(new Map(given), parsed._.map(String));
}

/** yargs knows neither `--sum` for `--summary` nor `-ldebug` for `-l=debug`, so flags reach it spelled out. */
function spellOut(table: FlagTable, argv: readonly string[]): { words: string[]; named: string[] } {
  const words = [...argv];
  const named: string[] = [];
  for (let at = 0; at < words.length && words[at] !== '--'; at++) {
    const word = words[at] ?? '';
    if (!/^-./s.test(word)) continue;
    const { text, names } = word.startsWith('--') ? longFlag(table, word) : shortFlags(table, word);
    words[at] = text;
    named.push(...names);
    if (table[names.at(-1) ?? '']?.value && !text.includes('=')) at++;
  }
  return { words, named };
}

/** One word as yargs reads it, and the long names of its flags. */
interface SpelledOut {
  readonly text: string;
  readonly names: readonly string[];
}

function longFlag(table: FlagTable, word: string): SpelledOut {
  const [, typed = '', value = ''] = /^--(.[^=]*)(.*)$/s.exec(word) ?? [];
  const spellings = Object.entries(table).flatMap(([name, { aliases = [] }]) =>
    [name, ...aliases].map((spelling) => ({ name, spelling })),
  );
  const exact = spellings.filter(({ spelling }) => spelling === typed);
  const matching = exact.length > 0 ? exact : spellings.filter(({ spelling }) => spelling.startsWith(typed));
  const [name, ...others] = new Set(matching.map(({ name }) => name));
  if (others.length > 0) throw new UsageError(`--${typed} could mean --${[name, ...others].join(' or --')}.`);
  if (name !== undefined) return { text: `--${name}${value}`, names: [name] };
  const known = spellings.map(({ spelling }) => `--${spelling}`);
  throw new UsageError(`No such option: --${typed}.${didYouMean(`--${typed}`, known)}`);
}

function shortFlags(table: FlagTable, word: string): SpelledOut {
  const names: string[] = [];
  for (let end = 2; end <= word.length; end++) {
    const letter = word[end - 1];
    const [name, flag] = Object.entries(table).find(([, { short }]) => short === letter) ?? [];
    if (!name) throw new UsageError(`No such option: -${letter}. Put -- before arguments that start with a dash.`);
    names.push(name);
    if (flag?.value && end < word.length) return { text: `${word.slice(0, end)}=${word.slice(end)}`, names };
  }
  return { text: word, names };
}
