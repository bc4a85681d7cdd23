import type { Opts } from '../../config/opts.js';
import { ConfigError } from '../../core/errors.js';
import { traverse } from '../../value/lookup.js';
import { updateInPlace } from '../../value/merge.js';
import { str } from '../../value/repr.js';
import { Dict, deepCopy, dict, numberOf, sequenceOf, type Value } from '../../value/value.js';

/** Where Salt's own Vault module had the settings that saltext.vault has moved, and still reads. */
const OLD_PATHS: readonly (readonly [current: string, old: string])[] = [
  ['server:url', 'url'],
  ['server:namespace', 'namespace'],
  ['server:verify', 'verify'],
  ['policies:assign', 'policies'],
  ['issue:token:role_name', 'role_name'],
  ['issue:allow_minion_override_params', 'auth:allow_minion_override'],
  ['issue:token:params:explicit_max_ttl', 'auth:ttl'],
  ['issue:token:params:num_uses', 'auth:uses'],
  ['issue_params:explicit_max_ttl', 'auth:ttl'],
  ['issue_params:num_uses', 'auth:uses'],
];
const SECONDS_IN: Readonly<Record<string, number>> = { '': 1, s: 1, m: 60, h: 3600, d: 86_400 };

export function invalidConfig(fault: string): ConfigError {
  return new ConfigError(`Invalid vault configuration: ${fault}`);
}

/** The `vault` mapping of a config, or the part of it that a master sends to a minion. Its paths have colons. */
export class VaultConfig {
  readonly #data: Dict;

  constructor(given: Value | undefined) {
    const source = given instanceof Dict ? given : new Dict();
    this.#data = deepCopy(source);
    for (const [current, old] of OLD_PATHS) {
      const value = traverse(source, old);
      if (value === undefined || value instanceof Dict) continue;
      const [top = '', ...below] = current.split(':');
      updateInPlace(
        this.#data,
        dict({ [top]: below.reduceRight<Value>((inner, key) => dict({ [key]: inner }), value) }),
      );
    }
  }

  static of(opts: Opts): VaultConfig {
    return new VaultConfig(opts.data.get('vault'));
  }

  /** None counts as unset. */
  get(path: string): Exclude<Value, null> | undefined {
    return traverse(this.#data, path) ?? undefined;
  }

  text(path: string): string | undefined {
    const value = this.get(path);
    if (value instanceof Dict || sequenceOf(value)) throw invalidConfig(`${path} must be text`);
    return value === undefined ? undefined : str(value);
  }

  required(path: string): string {
    const value = this.text(path);
    if (!value) throw invalidConfig(`${path} is required`);
    return value;
  }

  mapping(path: string): Dict {
    const value = this.get(path) ?? new Dict();
    if (!(value instanceof Dict)) throw invalidConfig(`${path} must be a mapping`);
    return value;
  }

  list(path: string): readonly Value[] | undefined {
    const value = this.get(path);
    if (value !== undefined && !sequenceOf(value)) throw invalidConfig(`${path} must be a list`);
    return sequenceOf(value);
  }

  /** A number, which for seconds may be written as `5m`. */
  number(path: string, fallback: number): number {
    const value = this.get(path) ?? fallback;
    const [, digits, unit = ''] = /^(\d+(?:\.\d+)?)([smhd]?)$/.exec(str(value)) ?? [];
    const n = Number(numberOf(value) ?? Number(digits) * (SECONDS_IN[unit] ?? 1));
    if (!(n >= 0)) throw invalidConfig(`${path} must be a number, 0 or more`);
    return n;
  }

  /** Says what this config asks for that is not built. */
  unsupported(): string | undefined {
    const [method, issued] = [str(this.get('auth:method') ?? 'token'), str(this.get('issue:type') ?? 'token')];
    if (method !== 'token' && method !== 'approle')
      return `auth:method '${method}' is not supported. Use token or approle`;
    return issued === 'token' ? undefined : `issue:type '${issued}' is not supported. Only tokens are issued`;
  }
}
