import { BEACON_NAMES } from '../builtin/beacons/kinds/beacon.js';
import { builtinReturner, RETURNER_NAMES } from '../builtin/returners/table.js';
import { filesNamed } from '../tree/extensions/contract/files.js';
import type { InstalledSalt, SaltHost } from '../tree/extensions/salt/installed.js';
import type { SupervisedKind } from '../tree/extensions/supervised/opened.js';
import { blocker, type MigrationFinding, unjudged, warning } from './findings.js';

const BUILT_IN: Readonly<Record<SupervisedKind, readonly string[]>> = {
  returners: RETURNER_NAMES,
  beacons: BEACON_NAMES,
  engines: [],
};

/** The returners, beacons and engines that the master, or the minions, would have. */
export class DaemonPlugins {
  readonly #own = new Set<string>();

  /** `elsewhere` stands for a Salt that the minions have and this machine does not. */
  constructor(
    private readonly host: SaltHost,
    private readonly salt: InstalledSalt | 'elsewhere' | undefined,
  ) {}

  /** `folder` is a tree's, such as `_beacons`. */
  addOwn(folder: string, name: string): void {
    this.#own.add(`${folder}/${name}`);
  }

  judge(kind: SupervisedKind, name: string): MigrationFinding | undefined {
    const { salt } = this;
    if (this.#isOwn(kind, name) || BUILT_IN[kind].includes(name)) return undefined;
    const [topic, subject] = [kind === 'beacons' ? 'beacon' : 'option', `The ${kind.slice(0, -1)} '${name}'`] as const;
    if (salt === 'elsewhere')
      return unjudged(topic, `${subject} is left to the minions' Salt. There is none here to show whether it has it.`);
    if (salt?.filesOf(kind, name).length)
      return warning(topic, `${subject} is served by ${salt.label}, which must stay installed.`);
    const advice = salt ? `${salt.label} lacks it too; an extension may have it.` : 'An installed Salt may have it.';
    return blocker(topic, `${subject} is not supported, and is not in the tree's _${kind}. ${advice}`);
  }

  /** A name that a template computes is left alone. */
  judgeBeacon(name: string | undefined): MigrationFinding | undefined {
    return name === undefined || !/^[\w-]+$/.test(name) || name === 'enabled' ? undefined : this.judge('beacons', name);
  }

  async judgeEventReturner(name: string): Promise<MigrationFinding | undefined> {
    const builtin = this.#isOwn('returners', name) ? undefined : await builtinReturner(name, this.host);
    if (builtin && !builtin.writeEvents) return blocker('option', `The returner '${name}' does not take events.`);
    return this.judge('returners', name);
  }

  #isOwn(kind: SupervisedKind, name: string): boolean {
    return this.#own.has(`_${kind}/${name}`) || filesNamed(kind, name, this.host).length > 0;
  }
}
