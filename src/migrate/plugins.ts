import { readFileSync } from 'node:fs';
import { BEACON_NAMES } from '../builtin/beacons/kinds/beacon.js';
import { builtinReturner, disabledFault, RETURNER_NAMES, returnerNames } from '../builtin/returners/table.js';
import { isExplained } from '../core/errors.js';
import { didYouMean } from '../core/suggest.js';
import { withTemporaryFolder } from '../core/temporary-folder.js';
import type { NativeTable } from '../languages/jinja/runtime/native.js';
import { type Context, Memo } from '../plugin/context.js';
import { filesNamed, PLUGIN_NOUNS, type PluginKind } from '../tree/extensions/contract/files.js';
import { type JinjaKind, jinjaNames } from '../tree/extensions/contract/jinja.js';
import { saltPlugin } from '../tree/extensions/plugins.js';
import type { InstalledSalt } from '../tree/extensions/salt/installed.js';
import { refusalOfSalts } from '../tree/extensions/supervised/opened.js';
import { EXTERNAL_PILLARS } from '../tree/pillar/external.js';
import { treeJinja } from '../tree/render/filters/tree.js';
import { RENDERERS } from '../tree/render/renderers/pipeline.js';
import { renderText, SALT_TEMPLATE_ENGINES } from '../tree/render/templates.js';
import { SDB_DRIVERS } from '../tree/sdb/drivers.js';
import { MASTER_TOPS } from '../tree/state/master-tops.js';
import { dict } from '../value/value.js';
import { blocker, type FindingKind, type MigrationFinding, unjudged, warning } from './findings.js';
import type { OutlineEntry } from './outline.js';
import { pythonExports } from './python.js';

const BUILT_IN: Readonly<Record<PluginKind, readonly string[]>> = {
  returners: RETURNER_NAMES,
  beacons: BEACON_NAMES,
  engines: [],
  pillar: EXTERNAL_PILLARS.builtinNames,
  tops: MASTER_TOPS.builtinNames,
  sdb: SDB_DRIVERS.builtinNames,
  renderers: RENDERERS.builtinNames,
  output: [],
};

/** The function that a daemon calls in each kind of plugin that it keeps running. */
const CALLED: Readonly<Partial<Record<PluginKind, string>>> = {
  returners: 'returner',
  beacons: 'beacon',
  engines: 'start',
};

/** A name that a template computes is left alone. */
const PLAIN_NAME = /^[\w-]+$/;

/** A module's functions. They are undefined if it would have to be run to list them. */
type Members = readonly string[] | undefined;

/** The plugins that the master, or the minions, would have. */
export class Plugins {
  readonly #own = new Map<string, Members[]>();
  readonly #jinja: [JinjaKind, string][] = [];
  readonly #uses: { kind: PluginKind; name: string; note: (finding?: MigrationFinding) => unknown }[] = [];

  /** `elsewhere` stands for a Salt that the minions have and this machine does not. */
  constructor(
    private readonly ctx: Context,
    private readonly salt: InstalledSalt | 'elsewhere' | undefined,
  ) {}

  /** `folder` is a tree's, such as `_beacons`. */
  addOwn(folder: string, name: string, members: Members): void {
    const key = `${folder}/${name}`;
    this.#own.set(key, [...(this.#own.get(key) ?? []), members]);
  }

  /** Takes the text of one of the tree's Python modules. */
  addJinja(source: string): void {
    this.#jinja.push(...jinjaNames(source));
  }

  /** The tree's own filters or tests, whether they are synced yet or not. These are only for looking at. */
  jinja(kind: JinjaKind): NativeTable<unknown> {
    const unsynced = this.#jinja.filter(([each]) => each === kind).map(([, name]) => [name, () => null]);
    return { ...Object.fromEntries(unsynced), ...treeJinja(kind, this.ctx) };
  }

  /** `member` is the function that would be called. */
  judge(kind: PluginKind, name: string, member = CALLED[kind]): MigrationFinding | undefined {
    const { salt, ctx } = this;
    const [topic, subject] = [topicOf(kind), `The ${PLUGIN_NOUNS[kind]} '${name}'`];
    const lackIn = (modules: readonly Members[]): MigrationFinding | undefined =>
      member === undefined || modules.some((members) => members?.includes(member) ?? true)
        ? undefined
        : blocker(topic, `${subject} has no function '${member}'.`);
    const disabled = kind === 'returners' && disabledFault(name, ctx);
    if (disabled) return blocker(topic, disabled);
    const here = filesNamed(kind, name, ctx).map(({ path }) => membersAt(path));
    const own = [...here, ...(this.#own.get(`_${kind}/${name}`) ?? [])];
    if (own.length > 0) {
      const advice = `Run \`salt-run saltutil.sync_${kind}\` before the master starts.`;
      const isUnsynced = here.length === 0 && ctx.opts.role === 'master';
      return lackIn(own) ?? (isUnsynced ? warning(topic, `${subject} is only in the tree. ${advice}`) : undefined);
    }
    if (BUILT_IN[kind].includes(name)) return undefined;
    const refusal = refusalOfSalts(kind, name);
    if (refusal) return blocker(topic, refusal);
    if (salt === 'elsewhere')
      return unjudged(topic, `${subject} is left to the minions' Salt. There is none here to show whether it has it.`);
    const ofSalt = salt?.filesOf(kind, name).map(membersAt) ?? [];
    if (salt && ofSalt.length > 0)
      return lackIn(ofSalt) ?? warning(topic, `${subject} is served by ${salt.label}, which must stay installed.`);
    const advice = salt ? `${salt.label} lacks it too; an extension may have it.` : 'An installed Salt may have it.';
    const hint = didYouMean(name, BUILT_IN[kind]);
    return blocker(topic, `${subject} is not supported, and is not in the tree's _${kind}.${hint} ${advice}`);
  }

  /** Whether the tree or this machine's Salt has a plugin of this name. */
  has(kind: PluginKind, name: string): boolean {
    return this.#isOwn(kind, name) || this.#isSalts(kind, name);
  }

  /** As `judge`, but a plugin of Salt's must also load, as many need a library. `settle` gives the finding. */
  judgeLater(kind: PluginKind, name: string, note: (finding?: MigrationFinding) => unknown): void {
    this.#uses.push({ kind, name, note });
  }

  /** Nothing of the tree's is run, and nothing lands in the cache that Salt still uses. */
  async settle(): Promise<void> {
    const faults = new Map<string, string | undefined>();
    await withTemporaryFolder('check', async (cachedir) => {
      const apart = dict({ cachedir, extension_modules: cachedir, module_dirs: [], utils_dirs: [] });
      const ctx = this.ctx.derive({ opts: this.ctx.opts.with(apart), memo: new Memo() });
      try {
        for (const { kind, name, note } of this.#uses.splice(0)) {
          const key = `${kind}/${name}`;
          if (!faults.has(key) && !this.#needsNoSalt(kind, name) && this.#isSalts(kind, name))
            faults.set(key, await faultInSalt(kind, name, ctx));
          const fault = faults.get(key);
          const message = `The ${PLUGIN_NOUNS[kind]} '${name}' is Salt's, and does not work here. ${fault}`;
          await note(fault ? blocker(topicOf(kind), message) : this.judge(kind, name));
        }
      } finally {
        await ctx.memo.release();
      }
    });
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
    const builtin = this.#isOwn('returners', name) ? undefined : await builtinReturner(name, this.ctx);
    if (builtin && !builtin.writeEvents) return blocker('option', `The returner '${name}' does not take events.`);
    return this.judge('returners', name, 'event_return');
  }

  #isOwn(kind: PluginKind, name: string): boolean {
    return this.#own.has(`_${kind}/${name}`) || filesNamed(kind, name, this.ctx).length > 0;
  }

  #needsNoSalt(kind: PluginKind, name: string): boolean {
    return this.#isOwn(kind, name) || BUILT_IN[kind].includes(name);
  }

  #isSalts(kind: PluginKind, name: string): boolean {
    return typeof this.salt === 'object' && this.salt.filesOf(kind, name).length > 0;
  }
}

function membersAt(path: string): Members {
  try {
    return path.endsWith('.py') ? pythonExports(readFileSync(path, 'latin1')).members : undefined;
  } catch {
    // The daemon's user may be able to read it.
    return undefined;
  }
}

function topicOf(kind: PluginKind): FindingKind {
  if (kind === 'renderers') return 'renderer';
  return kind === 'beacons' ? 'beacon' : 'option';
}

async function faultInSalt(kind: PluginKind, name: string, ctx: Context): Promise<string | undefined> {
  try {
    await saltPlugin(kind, name, ctx);
    // A template engine imports its library only when it renders.
    if (kind === 'renderers' && SALT_TEMPLATE_ENGINES.includes(name))
      await renderText(ctx, { source: '', file: name, saltenv: 'base', pipe: name });
    return undefined;
  } catch (error) {
    if (!isExplained(error)) throw error;
    return error.message.trimEnd().split('\n').at(-1);
  }
}
