import type { LiveConfig } from '../../config/live.js';
import type { Opts } from '../../config/opts.js';
import { messageOf, RefusedError } from '../../core/errors.js';
import { KeyedQueue } from '../../core/keyed-queue.js';
import { TargetError } from '../../languages/target/matcher.js';
import type { Target } from '../../plugin/fleet.js';
import { p } from '../../plugin/params.js';
import { pack } from '../../protocol/codec.js';
import type { MineStore } from '../../store/tables/mine.js';
import { compileRegex } from '../../value/regex.js';
import { repr, str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, type Value } from '../../value/value.js';
import type { Refusals } from '../auth/refusals.js';
import { type MinionRoutes, minionRoute } from '../auth/route.js';
import { withExactPillar } from './exact-pillar.js';

/** Returns the accepted minions that are known to match. */
type Match = (target: Target) => Promise<readonly string[]>;

/** Salt's wrapping of an entry that its minion shares only with some others. */
const ACL_MARK = '__saltmine_acl__';
const ACL_DATA = '__data__';
const MOST_FUNCTIONS = 256;
/**
 * These limits are for one minion. The store's size cap covers only jobs, and a query holds every minion's entry in
 * memory.
 */
const MOST_ENTRIES = 1000;
const MOST_MIB = 16;

/** The mine: data that each minion writes under its own ID, for the others to read. */
export function mineRoutes(config: LiveConfig, mine: MineStore, match: Match, refusals: Refusals): MinionRoutes {
  const { opts } = config;
  const enabled = opts.get('minion_data_cache') || opts.get('enforce_mine_cache');
  const rules = config.derived(mineGetRules);
  const keyedQueue = new KeyedQueue();
  const update = { data: p.dict('Entries by function'), clear: p.bool('Drop the other entries').default(false) };
  const query = {
    tgt: p.any('Whose entries'),
    tgt_type: p.str('The kind of target').default('glob'),
    fun: p.any('Functions, as a list or separated by commas'),
  };
  return {
    _mine: minionRoute(update, async (who, { data, clear }) => {
      if (enabled) await keyedQueue.run(who.id, () => updateWithinQuota(mine, who.id, data, clear));
      return true;
    }),
    _mine_delete: minionRoute({ fun: p.str('The function') }, (who, { fun }) =>
      mine.remove(who.id, fun).then(() => true),
    ),
    _mine_flush: (who) => mine.remove(who.id).then(() => true),
    _mine_get: minionRoute(query, async (who, { tgt, tgt_type, fun }) => {
      const names = [...new Set(sequenceOf(fun)?.map(str) ?? str(fun).split(','))];
      if (names.length > MOST_FUNCTIONS) throw new RefusedError(`it names more than ${MOST_FUNCTIONS} functions`);
      const reader = new MineReader(who.id, match, refusals);
      const owners = await reader.matching({ expression: tgt, type: tgt_type.toLowerCase() });
      const [found, permitted] = [new Dict(), rules()];
      for (const name of names.filter((each) => permitted(who.id, each))) {
        const entries = await reader.visible(await mine.byFunction(name), owners);
        if (typeof fun === 'string' && names.length === 1) return entries;
        if (entries.size > 0) found.set(name, entries);
      }
      return found;
    }),
  };
}

async function updateWithinQuota(mine: MineStore, id: string, entries: Dict, replace: boolean): Promise<void> {
  const all = replace ? entries : (await mine.byMinion(id)).update(entries);
  checkMineQuota(all);
  await mine.update(id, entries, { replace });
}

export function checkMineQuota(all: Dict): void {
  if (all.size > MOST_ENTRIES || pack(all).length > MOST_MIB * 2 ** 20) {
    throw new RefusedError(`a minion's mine may hold ${MOST_ENTRIES} entries and ${MOST_MIB} MiB`);
  }
}

/** Returns an entry's data, or undefined if its minion shares it only with some others. */
export function sharedWithAll(entry: Value): Value | undefined {
  if (!(entry instanceof Dict && entry.has(ACL_MARK))) return entry;
  return truthy(entry.get('allow_tgt')) ? undefined : (entry.get(ACL_DATA) ?? null);
}

/** One minion's view of the mine, for one request. */
class MineReader {
  /** Whether each `allow_tgt` met so far includes this minion. */
  readonly #allowed = new Map<string, boolean>();

  constructor(
    private readonly id: string,
    private readonly match: Match,
    private readonly refusals: Refusals,
  ) {}

  /** A target that is not valid matches nobody, as in Salt. */
  async matching(target: Target): Promise<ReadonlySet<string>> {
    try {
      return new Set(await this.match(withExactPillar(target) ?? target));
    } catch (error) {
      return this.#nobody(error, error instanceof TargetError);
    }
  }

  async visible(entries: ReadonlyMap<string, Value>, owners: ReadonlySet<string>): Promise<Dict> {
    const shown = new Dict();
    for (const [owner, entry] of entries) {
      if (!owners.has(owner)) continue;
      if (!(entry instanceof Dict && entry.has(ACL_MARK))) shown.set(owner, entry);
      else if (await this.#mayRead(entry)) shown.set(owner, entry.get(ACL_DATA) ?? null);
    }
    return shown;
  }

  async #mayRead(entry: Dict): Promise<boolean> {
    const expression = entry.get('allow_tgt') ?? null;
    if (!truthy(expression)) return true;
    const type = str(entry.get('allow_tgt_type') ?? 'glob').toLowerCase();
    const key = `${type} ${repr(expression)}`;
    // One minion's slow pattern hides its own entry, and must not fail everyone's query.
    const allowed =
      this.#allowed.get(key) ??
      (
        await this.matching({ expression, type }).catch((error) => this.#nobody(error, error instanceof RefusedError))
      ).has(this.id);
    this.#allowed.set(key, allowed);
    return allowed;
  }

  #nobody(error: unknown, expected: boolean): ReadonlySet<string> {
    if (!expected) throw error;
    this.refusals.note('bad-request', `A target in a mine query of ${this.id} matched nobody: ${messageOf(error)}`, {
      minion: this.id,
    });
    return new Set();
  }
}

/** `mine_get` maps a pattern of minion IDs to the patterns of the functions that they may read. */
export function mineGetRules(opts: Opts): (id: string, fun: string) => boolean {
  if (opts.value('mine_get') === null) return () => true;
  const rules = Array.from(opts.get('mine_get'), ([minions, functions]) => ({
    minions: compileRegex(str(minions)),
    functions: (sequenceOf(functions) ?? []).map((pattern) => compileRegex(str(pattern))),
  }));
  return (id, fun) => rules.some((rule) => rule.minions.match(id) && rule.functions.some((each) => each.match(fun)));
}
