import type { Opts } from '../../../config/opts.js';
import { ConfigError } from '../../../core/errors.js';
import { fnmatch } from '../../../value/glob.js';
import { repr, str } from '../../../value/repr.js';
import { Dict, type Value } from '../../../value/value.js';
import { listOf } from '../../jobs/calls.js';
import type { Rule } from './rules.js';

const EVERYONE = '*';

/** A user whose password a backend has accepted. */
export interface EauthUser {
  readonly eauth: string;
  readonly name: string;
  readonly groups: readonly string[];
}

/** One entry of `external_auth`. */
export interface AclGrant {
  /** A name, a glob, or a group's name followed by `%`. */
  readonly holder: string;
  /** The entries as the config has them. */
  readonly entries: readonly Value[];
  readonly rules: readonly Rule[];
}

/** Returns each section of `external_auth`, with its `^` settings separated from its users. */
export function eauthSections(opts: Opts): { eauth: string; settings: Dict; holders: [string, Value][] }[] {
  return Array.from(opts.get('external_auth'), ([eauth, section]) => {
    if (section !== null && !(section instanceof Dict)) {
      throw new ConfigError(`external_auth for ${repr(eauth)} must be a mapping of users to their rules.`);
    }
    const entries = Array.from(section ?? [], ([key, value]): [string, Value] => [str(key), value]);
    return {
      eauth: str(eauth),
      settings: new Dict(entries.flatMap(([key, value]) => (key.startsWith('^') ? [[key.slice(1), value]] : []))),
      holders: entries.filter(([key]) => !key.startsWith('^')),
    };
  });
}

/** The rights that `external_auth` gives each user and group. */
export class Grants {
  readonly #byBackend = new Map<string, readonly AclGrant[]>();
  readonly #permissive: boolean;

  constructor(opts: Opts, parse: (entries: Value, where: string) => readonly Rule[]) {
    for (const { eauth, holders } of eauthSections(opts)) {
      const grants = holders.map(([holder, entries]) => ({
        holder,
        entries: listOf(entries),
        rules: parse(entries, `external_auth:${eauth} for ${repr(holder)}`),
      }));
      this.#byBackend.set(eauth, grants);
    }
    this.#permissive = opts.get('permissive_acl');
  }

  /** As in Salt, `*` covers only those whom no other entry names, unless `permissive_acl` is set. */
  of({ eauth, name, groups }: EauthUser): AclGrant[] {
    const grants = this.#byBackend.get(eauth) ?? [];
    const names = (holder: string): boolean =>
      holder !== EVERYONE && !holder.endsWith('%') && (holder === name || fnmatch(name, holder));
    const withEveryone = this.#permissive || !grants.some(({ holder }) => names(holder));
    return grants.filter(({ holder }) => {
      if (holder === EVERYONE) return withEveryone;
      return holder.endsWith('%') ? groups.includes(holder.slice(0, -1)) : names(holder);
    });
  }
}
