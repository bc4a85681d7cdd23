import type { Target } from '../../plugin/fleet.js';

const EXACT_TYPES: ReadonlyMap<string, string> = new Map([
  ['pillar', 'pillar_exact'],
  ['pillar_pcre', 'pillar_exact'],
  ['compound', 'compound_pillar_exact'],
]);

/**
 * Returns the form in which a minion may use a target that can read pillar, or undefined for any other target. With
 * patterns, a minion could spell out a secret in another's pillar one character at a time.
 */
export function withExactPillar(target: Target): Target | undefined {
  const type = EXACT_TYPES.get(target.type);
  return type === undefined ? undefined : { ...target, type };
}
