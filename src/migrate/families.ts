import { dict } from '../value/value.js';
import { blocker, type MigrationFinding, softened } from './findings.js';
import type { Names } from './support.js';

const NOT_LINUX = /^(?:windows|macos|darwin|\w*bsd|dragonfly|solaris|aix)$/i;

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
  async check(functions: Names): Promise<void> {
    for (const [family, { reason, isCertain, note }] of this.#seen) {
      if (!functions.lacksProvider('pkg', dict({ os_family: family }))) continue;
      const finding = blocker('state', `The pkg states have no provider for the family '${family}'. ${reason}`);
      if (NOT_LINUX.test(family)) await note(softened(finding, 'It is not Linux; keep such minions on Salt.'));
      else await note(isCertain ? finding : softened(finding, 'This matters if you have such minions.'));
    }
  }
}
