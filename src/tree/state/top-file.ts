import { isExplained, SaltError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { repr, str } from '../../value/repr.js';
import { Dict, sequenceOf, truthy, typeName, type Value } from '../../value/value.js';
import type { Origin } from './origin.js';
import type { SlsData, SlsTree } from './sls-tree.js';

/** One target of a top file, with what it assigns. */
export interface TopEntry {
  readonly saltenv: string;
  readonly target: string;
  /** SLS names, and mappings that hold options such as `match`. */
  readonly items: readonly Value[];
  readonly origin: Origin;
}

/** The entries of an environment's top file and then of its includes, or undefined if it has no top file. */
export async function readTopFile(tree: SlsTree, saltenv: string): Promise<TopEntry[] | undefined> {
  const file = await tree.read(saltenv, tree.ctx.opts.get('state_top').replace(/^(salt:\/\/|\/)/, ''));
  if (!file) return undefined;
  const top = await tree.render(file);
  const documents = [top];
  const includes = top.data instanceof Dict ? (sequenceOf(top.data.get('include')) ?? []) : [];
  for (const [at, pattern] of includes.entries()) {
    for (const sls of await tree.expand(saltenv, str(pattern))) {
      const included = await tree.find(saltenv, sls);
      if (included) documents.push(await tree.render(included));
      else tree.ctx.log.warn(top.origin.at('include', at).explain(`The included top file '${sls}' does not exist.`));
    }
  }
  return documents.flatMap(entriesOf);
}

function entriesOf({ data, origin }: SlsData): TopEntry[] {
  if (!truthy(data)) return [];
  if (!(data instanceof Dict)) throw new SaltError(origin.explain('Top data was not formed as a dict'));
  return [...data].flatMap(([saltenv, targets]) => {
    if (saltenv === 'include' || targets === null) return [];
    if (targets instanceof Dict) return entriesIn(str(saltenv), targets, origin.at(saltenv));
    const fault = `The top file matches for saltenv ${str(saltenv)} are not formatted as a dict`;
    throw new SaltError(origin.at(saltenv).explain(fault));
  });
}

/** The entries of one mapping from targets to lists. */
export function entriesIn(saltenv: string, targets: Dict, origin: Origin): TopEntry[] {
  return Array.from(targets, ([target, assigned]) => {
    const items = sequenceOf(assigned);
    if (items) return { saltenv, target: str(target), items, origin: origin.at(target) };
    const subject = `state declarations for matcher ${repr(target)} in saltenv ${repr(saltenv)}`;
    const fault = `Malformed topfile: ${subject} are not formed as a list (got ${typeName(assigned)})`;
    throw new SaltError(origin.at(target).explain(fault));
  });
}

/** Groups entries by environment. A repeated target keeps its first position and is decided by `combine`. */
export function mergeEntries(
  entries: readonly TopEntry[],
  combine: (earlier: TopEntry, later: TopEntry) => TopEntry = (_, later) => later,
): TopEntry[] {
  const envs = new Map<string, Map<string, TopEntry>>();
  for (const entry of entries) {
    const targets = envs.get(entry.saltenv) ?? new Map<string, TopEntry>();
    const earlier = targets.get(entry.target);
    envs.set(entry.saltenv, targets.set(entry.target, earlier ? combine(earlier, entry) : entry));
  }
  return [...envs.values()].flatMap((targets) => [...targets.values()]);
}

export function optionOf({ items }: TopEntry, name: string): Value | undefined {
  return items.flatMap((item) => (item instanceof Dict && item.has(name) ? [item.get(name)] : [])).at(-1);
}

export function matcherOf(entry: TopEntry): string {
  return str(optionOf(entry, 'match') ?? 'compound');
}

/** Whether the entry's target selects the context's minion. As in Salt, a target that makes no sense selects none. */
export function selects(entry: TopEntry, ctx: Context): boolean {
  try {
    const matches = matchesSelf(ctx, entry.target, matcherOf(entry));
    // A target can compare a secret in pillar, so it is named by its line.
    const write = ctx.log.at(matches ? 'debug' : 'trace');
    const place = write && entry.origin.place();
    if (place)
      write(
        `The target at ${place.file}:${place.line} ${matches ? 'matches' : 'does not match'} ${ctx.opts.get('id')}`,
      );
    return matches;
  } catch (error) {
    if (!isExplained(error)) throw error;
    ctx.log.warn(entry.origin.explain(`This target selects no minion. ${error.message}`));
    return false;
  }
}
