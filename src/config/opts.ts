import { ConfigError } from '../core/errors.js';
import { repr, str } from '../value/repr.js';
import { Dict, numberOf, sequenceOf, truthy, type Value } from '../value/value.js';

/** A daemon's or command's settings: every option's default, overlaid with the config files. Never changed in place. */
export class Opts {
  /** What templates see as `opts`, including keys of the user's own. */
  constructor(readonly data: Dict) {}

  value(name: string): Value {
    const value = this.data.get(name);
    if (value === undefined) throw new Error(`the option '${name}' is not in the table of options`);
    return value;
  }

  str(name: string): string {
    return str(this.value(name));
  }

  /** Undefined where the option is None, False or empty. */
  optionalStr(name: string): string | undefined {
    return this.bool(name) ? this.str(name) : undefined;
  }

  bool(name: string): boolean {
    return truthy(this.value(name));
  }

  number(name: string): number {
    const n = numberOf(this.value(name));
    if (n === undefined) throw this.#wrongType(name, 'a number');
    return Number(n);
  }

  /** None reads as an empty list, and a single value as a list of one. */
  list(name: string): readonly Value[] {
    const value = this.value(name);
    return sequenceOf(value) ?? (truthy(value) ? [value] : []);
  }

  strings(name: string): string[] {
    return this.list(name).map(str);
  }

  /** None reads as an empty mapping. */
  dict(name: string): Dict {
    const value = this.value(name);
    if (value instanceof Dict) return value;
    if (truthy(value)) throw this.#wrongType(name, 'a mapping');
    return new Dict();
  }

  with(changes: Dict): Opts {
    return new Opts(new Dict(this.data).update(changes));
  }

  #wrongType(name: string, wanted: string): ConfigError {
    return new ConfigError(`The option '${name}' must be ${wanted}, not ${repr(this.value(name))}.`);
  }
}
