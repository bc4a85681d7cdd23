import { ConfigError } from '../core/errors.js';
import { repr, str } from '../value/repr.js';
import { Dict, numberOf, sequenceOf, truthy, type Value } from '../value/value.js';
import { defaultOf, type OptionName } from './table.js';

export const SECRET_OPTIONS = ['store_url'] as const;

/** A daemon's or command's settings: every option's default, overlaid with the config files. Never changed in place. */
export class Opts {
  constructor(
    /** What templates see as `opts`, including keys of the user's own. */
    readonly data: Dict,
    /** Options that are kept out of `data`, and so out of all that shows or passes on the config. */
    readonly secrets: Dict = new Dict(),
  ) {}

  secret(name: (typeof SECRET_OPTIONS)[number]): string | undefined {
    const value = this.secrets.get(name);
    return truthy(value) ? str(value ?? null) : undefined;
  }

  value(name: OptionName): Value {
    const value = this.data.get(name);
    return value === undefined ? defaultOf(name, this.data.get('__role') === 'master' ? 'master' : 'minion') : value;
  }

  str(name: OptionName): string {
    return str(this.value(name));
  }

  /** Undefined where the option is None, False or empty. */
  optionalStr(name: OptionName): string | undefined {
    return this.bool(name) ? this.str(name) : undefined;
  }

  bool(name: OptionName): boolean {
    return truthy(this.value(name));
  }

  number(name: OptionName): number {
    const n = numberOf(this.value(name));
    if (n === undefined) throw this.#wrongType(name, 'a number');
    return Number(n);
  }

  /** None reads as an empty list, and a single value as a list of one. */
  list(name: OptionName): readonly Value[] {
    const value = this.value(name);
    return sequenceOf(value) ?? (truthy(value) ? [value] : []);
  }

  strings(name: OptionName): string[] {
    return this.list(name).map(str);
  }

  /** None reads as an empty mapping. */
  dict(name: OptionName): Dict {
    const value = this.value(name);
    if (value instanceof Dict) return value;
    if (truthy(value)) throw this.#wrongType(name, 'a mapping');
    return new Dict();
  }

  with(changes: Dict): Opts {
    return new Opts(new Dict(this.data).update(changes), this.secrets);
  }

  #wrongType(name: OptionName, wanted: string): ConfigError {
    return new ConfigError(`The option '${name}' must be ${wanted}, not ${repr(this.value(name))}.`);
  }
}
