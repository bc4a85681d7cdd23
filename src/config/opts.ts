import { Dict, type Value } from '../value/value.js';
import type { Role } from './options/option.js';
import { defaultOf, OPTIONS, type OptionName, type OptionValue } from './table.js';

export const SECRET_OPTIONS = ['store_url', 'join_token'] as const;

/** A daemon's or command's settings: every option's default, overlaid with the config files. Never changed in place. */
export class Opts {
  constructor(
    /** Whose config file these settings come from. */
    readonly role: Role,
    /** What templates see as `opts`, including keys of the user's own. */
    readonly data: Dict,
    /** Options that are kept out of `data`, and so out of all that shows or passes on the config. */
    readonly secrets: Dict = new Dict(),
  ) {}

  /** Rebuilds the settings from what `toValue` gave. */
  static fromValue(value: Value): Opts {
    return new Opts(...(value as [Role, Dict, Dict]));
  }

  /** The settings as a Value, to send to another thread or process of the same program. */
  toValue({ withSecrets = false } = {}): Value {
    return [this.role, this.data, withSecrets ? this.secrets : new Dict()];
  }

  /** An option with the type that its row in the table declares. */
  get<Name extends OptionName>(name: Name): OptionValue<Name> {
    return OPTIONS.get(name)?.type.typed(this.secrets.get(name) ?? this.value(name)) as OptionValue<Name>;
  }

  /** An option as a template sees it. A secret shows its default. */
  value(name: OptionName): Value {
    const value = this.data.get(name);
    return value === undefined ? defaultOf(name, this.role) : value;
  }

  with(changes: Dict): Opts {
    if ([...changes].every(([name, value]) => this.data.get(name) === value)) return this;
    return new Opts(this.role, new Dict(this.data).update(changes), this.secrets);
  }
}
