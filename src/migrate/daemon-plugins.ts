import { readFileSync } from 'node:fs';
import { BEACON_NAMES } from '../builtin/beacons/kinds/beacon.js';
import { builtinReturner, disabledFault, RETURNER_NAMES, returnerNames } from '../builtin/returners/table.js';
import { filesNamed } from '../tree/extensions/contract/files.js';
import type { InstalledSalt, SaltHost } from '../tree/extensions/salt/installed.js';
import { refusalOfSalts, type SupervisedKind } from '../tree/extensions/supervised/opened.js';
import { blocker, type MigrationFinding, unjudged, warning } from './findings.js';
import type { OutlineEntry } from './outline.js';
import { pythonExports } from './python.js';

const KINDS: Readonly<Record<SupervisedKind, { readonly builtIn: readonly string[]; readonly member: string }>> = {
  returners: { builtIn: RETURNER_NAMES, member: 'returner' },
  beacons: { builtIn: BEACON_NAMES, member: 'beacon' },
  engines: { builtIn: [], member: 'start' },
};

/** A name that a template computes is left alone. */
const PLAIN_NAME = /^[\w-]+$/;

/** A module's functions. They are undefined if it would have to be run to list them. */
type Members = readonly string[] | undefined;

function membersAt(path: string): Members {
  try {
    return path.endsWith('.py') ? pythonExports(readFileSync(path, 'latin1')).members : undefined;
  } catch {
    // The daemon's user may be able to read it.
    return undefined;
  }
}

/** The returners, beacons and engines that the master, or the minions, would have. */
export class DaemonPlugins {
  readonly #own = new Map<string, Members[]>();

  /** `elsewhere` stands for a Salt that the minions have and this machine does not. */
  constructor(
    private readonly host: SaltHost,
    private readonly salt: InstalledSalt | 'elsewhere' | undefined,
  ) {}

  /** `folder` is a tree's, such as `_beacons`. */
  addOwn(folder: string, name: string, members: Members): void {
    const key = `${folder}/${name}`;
    this.#own.set(key, [...(this.#own.get(key) ?? []), members]);
  }

  /** `member` is the function that would be called. */
  judge(kind: SupervisedKind, name: string, member = KINDS[kind].member): MigrationFinding | undefined {
    const { salt, host } = this;
    const [topic, subject] = [kind === 'beacons' ? 'beacon' : 'option', `The ${kind.slice(0, -1)} '${name}'`] as const;
    const lackIn = (modules: readonly Members[]): MigrationFinding | undefined =>
      modules.some((members) => members?.includes(member) ?? true)
        ? undefined
        : blocker(topic, `${subject} has no function '${member}'.`);
    const disabled = kind === 'returners' && disabledFault(name, host);
    if (disabled) return blocker(topic, disabled);
    const here = filesNamed(kind, name, host).map(({ path }) => membersAt(path));
    const own = [...here, ...(this.#own.get(`_${kind}/${name}`) ?? [])];
    if (own.length > 0) {
      const advice = `Run \`salt-run saltutil.sync_${kind}\` before the master starts.`;
      const isUnsynced = here.length === 0 && host.opts.role === 'master';
      return lackIn(own) ?? (isUnsynced ? warning(topic, `${subject} is only in the tree. ${advice}`) : undefined);
    }
    if (KINDS[kind].builtIn.includes(name)) return undefined;
    const refusal = refusalOfSalts(kind, name);
    if (refusal) return blocker(topic, refusal);
    if (salt === 'elsewhere')
      return unjudged(topic, `${subject} is left to the minions' Salt. There is none here to show whether it has it.`);
    const ofSalt = salt?.filesOf(kind, name).map(membersAt) ?? [];
    if (salt && ofSalt.length > 0)
      return lackIn(ofSalt) ?? warning(topic, `${subject} is served by ${salt.label}, which must stay installed.`);
    const advice = salt ? `${salt.label} lacks it too; an extension may have it.` : 'An installed Salt may have it.';
    return blocker(topic, `${subject} is not supported, and is not in the tree's _${kind}. ${advice}`);
  }

  judgeBeacon(name = ''): MigrationFinding | undefined {
    return PLAIN_NAME.test(name) && name !== 'enabled' ? this.judge('beacons', name) : undefined;
  }

  /** Judges the `returner` of a scheduled job in pillar or a state, which may list several. */
  judgeReturners(written: OutlineEntry | undefined): (MigrationFinding | undefined)[] {
    const texts = [written, ...(written?.children ?? [])].map((entry) => entry?.value?.text);
    return returnerNames(...texts)
      .filter((name) => PLAIN_NAME.test(name))
      .map((name) => this.judge('returners', name));
  }

  async judgeEventReturner(name: string): Promise<MigrationFinding | undefined> {
    const builtin = this.#own.has(`_returners/${name}`) ? undefined : await builtinReturner(name, this.host);
    if (builtin && !builtin.writeEvents) return blocker('option', `The returner '${name}' does not take events.`);
    return this.judge('returners', name, 'event_return');
  }
}
