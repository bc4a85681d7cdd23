import { SaltError } from '../../core/errors.js';

export class UsageError extends SaltError {
  override name = 'UsageError';
}

export interface Flag {
  readonly summary: string;
  readonly short?: string;
  readonly aliases?: readonly string[];
  /** What the flag's value is called in the help. Without one the flag is a switch. */
  readonly value?: string;
  /** A flag of Salt's that we lack stops the command if `refused`, and warns if `ignored`. Its summary says why. */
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

  /** Returns the same line, with these values for the flags that it lacks. */
  withDefaults(defaults: ReadonlyMap<string, readonly string[]>): CommandLine<Name> {
    return new CommandLine(new Map([...defaults, ...this.given]), this.words);
  }

  has(name: Name): boolean {
    return this.given.has(name);
  }

  text(name: Name): string | undefined {
    return this.all(name).at(-1);
  }

  /** Returns each value of a flag that may be repeated. */
  all(name: Name): readonly string[] {
    return this.given.get(name) ?? [];
  }

  number(name: Name): number | undefined {
    const text = this.text(name);
    if (text === undefined) return undefined;
    if (!/^-?\d+(\.\d+)?$/.test(text)) throw new UsageError(`--${name} takes a number, not '${text}'.`);
    return Number(text);
  }

  /** Returns the one of these flags that was given. They exclude each other. */
  oneOf<Choice extends Name>(names: readonly Choice[]): Choice | undefined {
    const chosen = names.filter((name) => this.has(name));
    if (chosen.length > 1) throw new UsageError(`--${chosen[0]} and --${chosen[1]} cannot be used together.`);
    return chosen[0];
  }
}
