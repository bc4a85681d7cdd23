import type { Opts } from '../../../config/opts.js';
import type { Regex } from '../../../value/regex.js';
import { repr, str } from '../../../value/repr.js';
import { Dict } from '../../../value/value.js';
import { parseRules, pattern, type Rule } from './rules.js';

type PeerOption = 'peer' | 'peer_run';

/** What minions may run on each other and on the master. As in Salt, a pattern need only match the start of an ID. */
export class PeerRules {
  readonly #grants: { readonly option: PeerOption; readonly ids: Regex; readonly rules: readonly Rule[] }[] = [];

  constructor(opts: Opts, checkTarget: (target: string, where: string) => void) {
    for (const option of ['peer', 'peer_run'] as const) {
      for (const [ids, entries] of opts.get(option)) {
        const where = `${option} for ${repr(ids)}`;
        const rules = parseRules(option === 'peer' ? entries : new Dict([['@runner', entries]]), where);
        for (const { target } of rules) if (target !== undefined) checkTarget(target, where);
        this.#grants.push({ option, ids: pattern(str(ids), where), rules });
      }
    }
  }

  rulesOf(via: PeerOption, id: string): Rule[] {
    return this.#grants.flatMap(({ option, ids, rules }) => (option === via && ids.match(id) ? rules : []));
  }
}
