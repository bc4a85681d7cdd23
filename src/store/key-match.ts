import { compareText } from '../value/compare.js';
import { compileGlob } from '../value/glob.js';
import type { KeyState, KeyStore } from './key-store.js';

export const ALL_STATES: readonly KeyState[] = ['accepted', 'pending', 'rejected', 'denied'];

/** Returns the names that match any of the comma-separated globs, in Salt's order. Without a glob, all match. */
export function matching(names: readonly string[], globs = '*'): string[] {
  const tests = globs.split(',').map(compileGlob);
  return names
    .filter((name) => name === globs || tests.some((test) => test(name)))
    .sort((a, b) => compareText(a.toLowerCase(), b.toLowerCase()) || compareText(a, b));
}

/** Returns the matching IDs in each of the states that has any. */
export async function matchKeys(
  store: KeyStore,
  states: readonly KeyState[],
  globs: string | undefined,
): Promise<Map<KeyState, string[]>> {
  const found = new Map<KeyState, string[]>();
  for (const state of states) {
    const ids = matching(await store.ids(state), globs);
    if (ids.length > 0) found.set(state, ids);
  }
  return found;
}
