import type { Context } from '../../plugin/context.js';
import { fnmatch } from '../../value/glob.js';
import { str } from '../../value/repr.js';
import { sequenceOf } from '../../value/value.js';

export const DISABLED_GRAIN = 'state_runs_disabled';

/** The patterns that `state.disable` has stored in a grain. */
export function disabledPatterns({ grains }: Context): string[] {
  return (sequenceOf(grains.get(DISABLED_GRAIN)) ?? []).map(str);
}

/** Why `state.disable` forbids a state function, if it does. */
export function whyFunctionDisabled(name: string, ctx: Context): string | undefined {
  const pattern = disabledPatterns(ctx).find((candidate) => fnmatch(name, candidate));
  if (pattern === undefined) return undefined;
  return `The state function "${name}" is currently disabled by "${pattern}", to re-enable, run state.enable ${pattern}.`;
}

/** Why `state.disable` forbids running an SLS file, once for each pattern that does. */
export function whyFileDisabled(sls: string, ctx: Context): string[] {
  return disabledPatterns(ctx)
    .filter((pattern) => (pattern.includes('.*') ? sls.startsWith(`${pattern.split('.')[0]}.`) : pattern === sls))
    .map((pattern) => {
      const cause = pattern.includes('.*') ? ` by "${pattern}"` : '';
      return `The state file "${sls}" is currently disabled${cause}, to re-enable, run state.enable ${pattern}.`;
    });
}
