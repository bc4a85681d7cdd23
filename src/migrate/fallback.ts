import { readFileSync } from 'node:fs';
import { basename } from 'node:path';
import type { Opts } from '../config/opts.js';
import { withTemporaryFolder } from '../core/temporary-folder.js';
import { moduleOf } from '../plugin/catalog.js';
import type { Context } from '../plugin/context.js';
import { type CallableKind, maySaltServe } from '../tree/extensions/salt/fallback.js';
import { type InstalledSalt, installedSalt } from '../tree/extensions/salt/installed.js';
import { dict } from '../value/value.js';
import { type MigrationFinding, unjudged, warning } from './findings.js';
import { pythonExports } from './python.js';

const NOUNS = { modules: 'function', states: 'state', runners: 'runner' } as const;

/** What an installed Salt would serve of one kind. Its files are read, as they may not load on this machine. */
export class Fallback {
  readonly #members = new Map<string, (member: string) => boolean>();

  /** `elsewhere` stands for a Salt that the minions have and this machine does not. */
  constructor(
    private readonly kind: CallableKind,
    readonly salt: InstalledSalt | 'elsewhere' | undefined,
  ) {}

  get isThere(): boolean {
    return this.salt !== undefined;
  }

  modules(): string[] {
    const all = typeof this.salt === 'object' ? this.salt.modules(this.kind) : [];
    return all.filter((module) => maySaltServe(this.kind, module));
  }

  /** Undefined if Salt would not serve the name. */
  judge(name: string, isInSomeRelease: boolean): MigrationFinding | undefined {
    const { kind, salt } = this;
    const [module = '', member = ''] = name.split('.');
    if (!salt || !maySaltServe(kind, module)) return undefined;
    const [topic, subject] = [kind === 'states' ? 'state' : 'function', `The ${NOUNS[kind]} '${name}'`] as const;
    if (salt === 'elsewhere') {
      const message = `${subject} is left to the minions' Salt. There is none here to show whether that release has it.`;
      return isInSomeRelease ? unjudged(topic, message) : undefined;
    }
    const has = salt.filesOf(kind, module).some((path) => this.#membersOf(path)(member));
    return has ? warning(topic, `${subject} is served by ${salt.label}, which must stay installed.`) : undefined;
  }

  judgeProvider(name: string): MigrationFinding | undefined {
    const { salt } = this;
    if (typeof salt !== 'object' || !salt.filesOf('modules', name).some((path) => basename(path) === `${name}.py`))
      return undefined;
    return warning('function', `The provider '${name}' is served by ${salt.label}, which must stay installed.`);
  }

  /** What would make Salt serve one of its names. */
  advice(name: string): string {
    if (!maySaltServe(this.kind, moduleOf(name))) return '';
    if (typeof this.salt !== 'object') return ' An installed Salt can serve it.';
    return ` ${this.salt.label} lacks it too; an extension may have it.`;
  }

  #membersOf(path: string): (member: string) => boolean {
    let has = this.#members.get(path);
    if (!has) {
      const source = readFileSync(path, 'latin1');
      const { members } = pythonExports(source);
      has = (member) => members?.includes(member) ?? source.includes(member);
      this.#members.set(path, has);
    }
    return has;
  }
}

export type Fallbacks = Readonly<Record<CallableKind, Fallback>>;

/** `onMinions` is what the operator says of the minions. Without it they are taken to be like this machine. */
export function findFallbacks(master: Opts, minion: Opts, onMinions: boolean | null, ctx: Context): Promise<Fallbacks> {
  // The list of Salt's modules must not land in the cache that Salt still uses.
  return withTemporaryFolder('check', async (cachedir) => {
    const find = (opts: Opts): Promise<InstalledSalt | undefined> =>
      installedSalt({ ...ctx, opts: opts.with(dict({ cachedir })) });
    const isAsked = onMinions !== false && minion.get('salt_fallback');
    const forMinions = isAsked ? ((await find(minion)) ?? (onMinions ? 'elsewhere' : undefined)) : undefined;
    return {
      modules: new Fallback('modules', forMinions),
      states: new Fallback('states', forMinions),
      runners: new Fallback('runners', await find(master)),
    };
  });
}
