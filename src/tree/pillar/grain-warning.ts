import { BoundedCache } from '../../core/bounded-cache.js';
import { TargetError } from '../../languages/target/matcher.js';
import { expandNodegroups, wordsOf } from '../../languages/target/nodegroups.js';
import type { Context } from '../../plugin/context.js';
import { matcherOf, type TopEntry } from '../state/top-file.js';

const TOP_FILES_REMEMBERED = 64;

function topFilesSeen(): BoundedCache<string, true> {
  return new BoundedCache(TOP_FILES_REMEMBERED);
}

/** Tells a master's operator, once for each version of the top file, that pillar is handed out by grain. */
export function warnOfGrainTargets(entries: readonly TopEntry[], ctx: Context): void {
  if (ctx.opts.role !== 'master') return;
  const risky = entries.filter((entry) => selectsByGrain(entry, ctx));
  const [seen, key] = [ctx.caches.of(topFilesSeen), risky.map(({ target }) => `'${target}'`).join(', ')];
  if (!risky[0] || seen.get(key)) return;
  seen.set(key, true);
  const danger = 'A minion reports its own grains, so any minion can obtain that pillar. Assign secrets by minion ID.';
  ctx.log.warn(risky[0].origin.explain(`The pillar top file selects by grain: ${key}. ${danger}`));
}

/** A minion's addresses are grains too. */
function selectsByGrain(entry: TopEntry, { opts }: Context): boolean {
  const matcher = matcherOf(entry);
  if (matcher !== 'compound' && matcher !== 'nodegroup') return ['grain', 'grain_pcre', 'ipcidr'].includes(matcher);
  const words = matcher === 'compound' ? wordsOf(entry.target) : [`N@${entry.target}`];
  try {
    return expandNodegroups(words, opts.get('nodegroups')).some((word) => /^([GP].?|S)@/.test(word));
  } catch (error) {
    if (error instanceof TargetError) return false;
    throw error;
  }
}
