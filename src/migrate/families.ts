import { dict } from '../value/value.js';
import { blocker, type MigrationFinding, softened, warning } from './findings.js';
import type { DeclaredStates } from './requisites.js';
import type { Names } from './support.js';

const NOT_LINUX = /^(?:windows|macos|darwin|\w*bsd|dragonfly|solaris|aix)$/i;

/** The states that only some providers can serve, each with the function of Salt's that shows whether one can. */
const NEEDS: ReadonlyMap<string, string> = new Map([
  ['pkg.held', 'pkg.hold'],
  ['pkg.unheld', 'pkg.unhold'],
  ['pkg.downloaded', 'pkg.list_downloaded'],
  ['pkg.group_installed', 'pkg.group_info'],
  ['pkgrepo.managed', 'pkg.mod_repo'],
  ['pkgrepo.absent', 'pkg.del_repo'],
]);

interface Evidence {
  /** Why the fleet is thought to have this family, as a sentence. */
  readonly reason: string;
  readonly isCertain: boolean;
  readonly note: (finding: MigrationFinding | undefined) => unknown;
}

/** The families of operating systems that a fleet is seen to have, each with the best evidence for it. */
export class Families {
  readonly #seen = new Map<string, Evidence>();

  add(family: string, evidence: Evidence): void {
    const known = this.#seen.get(family);
    if (!known || (evidence.isCertain && !known.isCertain)) this.#seen.set(family, evidence);
  }

  /** Only `pkg` is judged. Accounts and services have a provider for any Linux, and `pkgrepo` goes with `pkg`. */
  async check(functions: Names, declared: DeclaredStates): Promise<void> {
    for (const [family, { reason, isCertain, note }] of this.#seen) {
      const grains = dict({ os_family: family });
      // Most formulas have a branch for every family, and keep these states out of those that lack them.
      for (const [state, needed] of isCertain ? NEEDS : []) {
        if (!declared.states.has(state) || !functions.providerLacks(needed, grains)) continue;
        const message = `The state '${state}' does not work for the family '${family}'. ${reason}`;
        await note(warning('state', `${message} This matters if such minions apply it.`));
      }
      if (!declared.uses('pkg') || !functions.lacksProvider('pkg', grains)) continue;
      const finding = blocker('state', `The pkg states have no provider for the family '${family}'. ${reason}`);
      if (NOT_LINUX.test(family)) await note(softened(finding, 'It is not Linux; keep such minions on Salt.'));
      else await note(isCertain ? finding : softened(finding, 'This matters if you have such minions.'));
    }
  }
}
