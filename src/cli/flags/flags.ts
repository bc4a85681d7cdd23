import { parseArgs } from 'node:util';
import { SaltError } from '../../core/errors.js';
import { didYouMean } from '../../core/suggest.js';

export class UsageError extends SaltError {
  override name = 'UsageError';
}

export interface Flag {
  readonly summary: string;
  readonly short?: string;
  readonly aliases?: readonly string[];
  /** What its value is called in the help. Without one the flag is a switch. */
  readonly value?: string;
  /** For flags of Salt's that we lack: `refused` stops the command, and `ignored` warns. The summary says why. */
  readonly lacking?: 'refused' | 'ignored';
}

/** Flags by their long name. */
export type FlagTable<Name extends string = string> = Readonly<Record<Name, Flag>>;

export class CommandLine<Name extends string> {
  constructor(
    private readonly given: ReadonlyMap<string, readonly string[]>,
    /** The arguments that are not flags. */
    readonly words: readonly string[],
  ) {}

  /** The same line, with these values for the flags that it lacks. */
  withDefaults(defaults: ReadonlyMap<string, readonly string[]>): CommandLine<Name> {
    return new CommandLine(new Map([...defaults, ...this.given]), this.words);
  }

  has(name: Name): boolean {
    return this.given.has(name);
  }

  text(name: Name): string | undefined {
    return this.all(name).at(-1);
  }

  /** Each value of a flag that may be repeated. */
  all(name: Name): readonly string[] {
    return this.given.get(name) ?? [];
  }

  number(name: Name): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (!/^-?\d+(\.\d+)?$/.test(text)) throw new UsageError(`--${name} takes a number, not '${text}'.`);
    return Number(text);
  }

  /** Which one of these flags was given, where they exclude each other. */
  oneOf<Choice extends Name>(names: readonly Choice[]): Choice | undefined {
    const chosen = names.filter((name) => this.has(name));
    if (chosen.length > 1) throw new UsageError(`--${chosen[0]} and --${chosen[1]} cannot be used together.`);
    return chosen[0];
  }
}

/** Reads flags as Salt's commands do: anywhere on the line, and by any unambiguous start of a long name. */
export function parseCommandLine<Name extends string>(
  table: FlagTable<Name>,
  argv: readonly string[],
): CommandLine<Name> {
  const spellings = new Map<string, Name>();
  const options: Record<string, { type: 'string' | 'boolean'; short?: string }> = {};
  for (const [name, flag] of Object.entries<Flag>(table)) {
    for (const spelling of [name, ...(flag.aliases ?? [])]) spellings.set(spelling, name as Name);
    options[name] = { type: flag.value ? 'string' : 'boolean', ...(flag.short && { short: flag.short }) };
  }
  const args = spellOut(argv, table, spellings);
  const given = new Map<string, string[]>();
  const words: string[] = [];
  for (const token of parseArgs({ args, options, strict: false, tokens: true }).tokens) {
    if (token.kind === 'positional') words.push(token.value);
    if (token.kind !== 'option') continue;
    const name = token.name.length > 1 ? spellings.get(token.name) : undefined;
    if (name === undefined)
      throw new UsageError(`No such option: ${token.rawName}. Put -- before arguments that start with a dash.`);
    if (Boolean(table[name].value) !== (token.value !== undefined)) {
      throw new UsageError(`${token.rawName} ${table[name].value ? 'needs a value' : 'takes no value'}.`);
    }
    given.set(name, [...(given.get(name) ?? []), token.value ?? '']);
  }
  return new CommandLine(given, words);
}

/** Replaces aliases and abbreviations with the long names that the parser knows, leaving flags' values alone. */
function spellOut<Name extends string>(
  argv: readonly string[],
  table: FlagTable<Name>,
  spellings: ReadonlyMap<string, Name>,
): string[] {
  const takesValue = new Set(Object.values<Flag>(table).flatMap((flag) => (flag.value ? [`-${flag.short}`] : [])));
  const args = [...argv];
  for (let at = 0; at < args.length && args[at] !== '--'; at++) {
    const [, typed, value = ''] = /^--([^=]+)(=.*)?$/s.exec(args[at] ?? '') ?? [];
    if (typed === undefined) {
      if (takesValue.has(args[at] ?? '')) at++;
      continue;
    }
    const name = longName(typed, spellings);
    args[at] = `--${name}${value}`;
    if (table[name].value && value === '') at++;
  }
  return args;
}

function longName<Name extends string>(typed: string, spellings: ReadonlyMap<string, Name>): Name {
  const exact = spellings.get(typed);
  if (exact !== undefined) return exact;
  const candidates = new Set([...spellings].flatMap(([spelling, name]) => (spelling.startsWith(typed) ? [name] : [])));
  const [only] = candidates;
  if (only !== undefined && candidates.size === 1) return only;
  if (only !== undefined) throw new UsageError(`--${typed} could mean --${[...candidates].join(' or --')}.`);
  const known = Array.from(spellings.keys(), (spelling) => `--${spelling}`);
  throw new UsageError(`No such option: --${typed}.${didYouMean(`--${typed}`, known)}`);
}
