import { TimeLimit } from '../../core/time-limit.js';
import { compileTarget } from '../../languages/target/match.js';
import { type Matcher, TargetError } from '../../languages/target/matcher.js';
import { expandNodegroups, wordsOf } from '../../languages/target/nodegroups.js';
import type { Target } from '../../plugin/fleet.js';
import type { MinionData, MinionDataKind, MinionStore } from '../../store/tables/minions.js';
import { isGlob } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { Dict, dict, sequenceOf } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';

const DEFAULT_DELIMITER = ':';
/** Up to this many minions, reading each one's data is quicker than reading everyone's. */
const FEW = 50;
/** Patterns come from minions too, and run on the thread that owns the sockets. */
const MATCH_LIMIT_MS = 1000;
const MATCHED_AT_ONCE = 100;
const LONGEST_PLAIN_GLOB = 256;
const TYPES_BY_ID = ['glob', 'list', 'pcre'];
const COMPOUND_PREFIXES: ReadonlyMap<string, string> = new Map([
  ['grain', 'G'],
  ['grain_pcre', 'P'],
  ['pillar', 'I'],
  ['pillar_pcre', 'J'],
  ['ipcidr', 'S'],
]);

export interface Resolved {
  /** The target in the form that any minion can match. */
  readonly target: Target;
  /** The accepted minions that match or might, sorted. */
  readonly minions: readonly string[];
  /** The minions among them for which the master lacks the grains or pillar to tell. */
  readonly unproven: ReadonlySet<string>;
  /** IDs that the target spells out and that have no accepted key. */
  readonly missing: readonly string[];
  /** The match depends on the grains or pillar of some minion. */
  readonly readsData: boolean;
}

/** Matches targets against the accepted keys and the stored grains and pillar. */
export class Targets {
  readonly #limit = new TimeLimit(MATCH_LIMIT_MS, 'The target took more than a second to match. Simplify its pattern.');

  constructor(
    private readonly accepted: AcceptedMinions,
    private readonly data: MinionStore,
    /** A reload of the config replaces these. */
    public nodegroups: Dict,
  ) {}

  /** Throws a TargetError if the target cannot be understood. */
  check(target: Target): void {
    this.#compile(target);
  }

  async proven(target: Target): Promise<string[]> {
    const { minions, unproven } = await this.#match(target);
    return minions.filter((id) => !unproven.has(id));
  }

  async resolve(given: Target): Promise<Resolved> {
    const target = this.#forMinions(given);
    const missing = spelledOut(target).filter((id) => !this.accepted.has(id));
    return { target, missing, ...(await this.#match(target)) };
  }

  /** Returns whether the minion would match the target of a publish load for some grains and pillar. */
  couldMatch(load: Dict, id: string): boolean {
    return this.#compile(targetOf(load))({ id }) !== false;
  }

  #compile({ expression, type, delimiter }: Target, onKey?: (key: string) => void): Matcher {
    return compileTarget(expression, type, { delimiter, nodegroups: this.nodegroups, onKey });
  }

  #forMinions(target: Target): Target {
    const { expression, type } = target;
    if (type === 'list') return { type, expression: spelledOut(target) };
    if (type === 'nodegroup' || type === 'compound') {
      const words = expandNodegroups(
        type === 'compound' ? wordsOf(expression) : [`N@${str(expression)}`],
        this.nodegroups,
      );
      return { type: 'compound', expression: words.some((word) => /\s/.test(word)) ? words : words.join(' ') };
    }
    this.check(target);
    if (TYPES_BY_ID.includes(type) || COMPOUND_PREFIXES.has(type)) return { ...target, expression: str(expression) };
    throw new TargetError(`A job cannot be sent to a target of type '${type}'.`);
  }

  async #match(target: Target): Promise<Pick<Resolved, 'minions' | 'unproven' | 'readsData'>> {
    const keys = new Set<string>();
    const matches = this.#compile(target, (key) => keys.add(key));
    const limited = (work: () => void): void => (isPlain(target) ? work() : this.#limit.run(work));
    const kinds = new Set<MinionDataKind>();
    // This minion has no data, and notes which kinds the target asks for.
    const blank = {
      id: '',
      get grains(): undefined {
        return void kinds.add('grains');
      },
      get pillar(): undefined {
        return void kinds.add('pillar');
      },
    };
    const [chosen, unproven] = [new Set<string>(), new Set<string>()];
    limited(() => {
      for (blank.id of this.accepted.ids()) {
        const answer = matches(blank);
        if (answer !== false) chosen.add(blank.id);
        if (answer === undefined) unproven.add(blank.id);
      }
    });
    const readsData = unproven.size > 0;
    const page: MinionData[] = [];
    const settle = (): void => {
      for (const minion of page.splice(0)) {
        const answer = matches(minion);
        if (answer === false) chosen.delete(minion.id);
        if (answer !== undefined) unproven.delete(minion.id);
      }
    };
    for await (const minion of this.#dataOf(unproven, [...kinds], keys)) {
      if (unproven.has(minion.id) && page.push(minion) >= MATCHED_AT_ONCE) limited(settle);
    }
    if (page.length > 0) limited(settle);
    return { minions: [...chosen], unproven, readsData };
  }

  async *#dataOf(
    ids: ReadonlySet<string>,
    kinds: readonly MinionDataKind[],
    keys: ReadonlySet<string>,
  ): AsyncGenerator<MinionData> {
    if (ids.size > FEW) yield* this.data.allData(kinds, keys.has('*') ? undefined : keys);
    else for (const id of [...ids]) yield await this.data.data(id);
  }
}

/** Returns whether matching the target is certain to be quick. */
function isPlain({ expression, type }: Target): boolean {
  return type === 'list' || (type === 'glob' && str(expression).length <= LONGEST_PLAIN_GLOB);
}

function spelledOut({ expression, type }: Target): string[] {
  if (type === 'glob') return isGlob(str(expression)) ? [] : [str(expression)];
  if (type !== 'list') return [];
  return [...new Set(sequenceOf(expression)?.map(str) ?? str(expression).split(','))].filter(Boolean);
}

/** Returns the target as fields of a publish load. */
export function targetFields({ expression, type, delimiter }: Target): Dict {
  return dict({ tgt: expression, tgt_type: type, delimiter: delimiter === DEFAULT_DELIMITER ? undefined : delimiter });
}

function targetOf(load: Dict): Target {
  const delimiter = load.get('delimiter');
  return {
    expression: load.get('tgt') ?? '*',
    type: str(load.get('tgt_type') ?? 'glob'),
    delimiter: typeof delimiter === 'string' ? delimiter : undefined,
  };
}

/** Returns a copy of a publish load that only these minions will run, and only if they match its own target too. */
export function narrowed(load: Dict, ids: readonly string[]): Dict {
  const target = targetOf(load);
  if (TYPES_BY_ID.includes(target.type)) return new Dict(load).set('tgt', [...ids]).set('tgt_type', 'list');
  // In a compound target an ID with a comma would name two other minions.
  const named = `L@${ids.filter((id) => !id.includes(',')).join() || ','}`;
  return new Dict(load).set('tgt', [named, 'and', '(', ...compoundWords(target), ')']).set('tgt_type', 'compound');
}

function compoundWords({ expression, type, delimiter }: Target): string[] {
  const prefix = COMPOUND_PREFIXES.get(type);
  if (prefix === undefined) return wordsOf(expression);
  if (!delimiter || type === 'ipcidr') return [`${prefix}@${str(expression)}`];
  // A compound target has room for one character of delimiter.
  const mark = delimiter.length === 1 ? delimiter : '\x01';
  return [`${prefix}${mark}@${str(expression).split(delimiter).join(mark)}`];
}
