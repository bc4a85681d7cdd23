import type { Opts } from '../../../config/opts.js';
import { ConfigError, messageOf } from '../../../core/errors.js';
import { compileTarget } from '../../../languages/target/match.js';
import type { Regex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { dict, type Value } from '../../../value/value.js';
import { matchesName } from '../../auth/autosign.js';
import type { Caller } from '../../jobs/caller.js';
import { listOf } from '../../jobs/calls.js';
import { Grants } from './grants.js';
import { parseRules, pattern, type Rule } from './rules.js';

/** The lists of who may run what, as one config has them. A fault in them is a ConfigError. */
export class Rights {
  readonly grants: Grants;
  readonly blacklistedUsers: readonly string[];
  readonly blacklistedFunctions: readonly string[];
  readonly sudoAcl: boolean;
  /** Whether users other than the master's own have a reason to reach it. */
  readonly shared: boolean;
  readonly #acl: readonly (readonly [users: string, rules: readonly Rule[]])[];
  /** As in Salt, a pattern of `peer` or `peer_run` need only match the start of a minion's ID. */
  readonly #peers: { readonly via: Caller['via']; readonly ids: Regex; readonly rules: readonly Rule[] }[] = [];

  constructor(opts: Opts) {
    const parse = (entries: Value, where: string): Rule[] => {
      const rules = parseRules(entries, where);
      for (const { target } of rules) if (target !== undefined) checkTarget(target, opts, where);
      return rules;
    };
    this.#acl = [...opts.get('publisher_acl')].map(([users, entries]) => [
      str(users),
      parse(entries, `publisher_acl for ${repr(users)}`),
    ]);
    this.grants = new Grants(opts, parse);
    const blacklist = opts.get('publisher_acl_blacklist');
    const stray = [...blacklist.keys()].find((key) => key !== 'users' && key !== 'modules');
    if (stray !== undefined) {
      throw new ConfigError(`publisher_acl_blacklist takes 'users' and 'modules', not ${repr(stray)}.`);
    }
    this.blacklistedUsers = listOf(blacklist.get('users') ?? null).map(str);
    this.blacklistedFunctions = listOf(blacklist.get('modules') ?? null).map(str);
    for (const via of ['peer', 'peer_run'] as const) {
      for (const [ids, entries] of opts.get(via)) {
        const where = `${via} for ${repr(ids)}`;
        const rules = parse(via === 'peer' ? entries : dict({ '@runner': entries }), where);
        this.#peers.push({ via, ids: pattern(str(ids), where), rules });
      }
    }
    this.sudoAcl = opts.get('sudo_acl') && this.hasAcl;
    this.shared = this.hasAcl || opts.get('external_auth').size > 0;
  }

  get hasAcl(): boolean {
    return this.#acl.length > 0;
  }

  rulesOf({ via, name, eauth = '', groups = [] }: Caller): Rule[] {
    if (via === 'external_auth') return this.grants.of({ eauth, name, groups }).flatMap(({ rules }) => rules);
    if (via === 'peer' || via === 'peer_run') {
      return this.#peers.flatMap((peer) => (peer.via === via && peer.ids.match(name) ? peer.rules : []));
    }
    return this.#acl.flatMap(([users, rules]) => (matchesName(name, users) ? rules : []));
  }
}

function checkTarget(target: string, opts: Opts, where: string): void {
  try {
    compileTarget(target, 'compound', { nodegroups: opts.get('nodegroups') });
  } catch (error) {
    throw new ConfigError(`${where}: ${messageOf(error)}`, { cause: error });
  }
}
