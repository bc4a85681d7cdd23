// `mod_watch` written as a state's own function, which makes another state's reaction to a change happen at once.
import { p } from '../../plugin/params.js';
import type { StateSpec } from '../../plugin/state.js';
import { Dict } from '../../value/value.js';

/** These modules have one reaction, so Salt needs no `sfun` for them. */
const ONLY_REACTION: ReadonlyMap<string, string> = new Map([
  ['event', 'send'],
  ['module', 'run'],
  ['supervisord', 'running'],
  ['test', 'nop'],
]);

/** The full name of the state whose reaction is meant. Salt words a missing `sfun` as None. */
export function reactingState(module: string, sfun: string | undefined): string {
  return `${module}.${sfun ?? ONLY_REACTION.get(module) ?? 'None'}`;
}

/** The state whose plan is this one's reaction, or undefined if it has none. */
export function reactionOf(spec: StateSpec | undefined): StateSpec | undefined {
  const planWatch = spec?.planWatch;
  if (!planWatch) return undefined;
  return {
    ...spec,
    params: { ...spec.params, sfun: p.str('The function whose reaction is meant').optional() },
    plan: (kwargs, ctx, site) => planWatch(withoutSfun(kwargs), ctx, site, []),
    planWatch: (kwargs, ...rest) => planWatch(withoutSfun(kwargs), ...rest),
  };
}

function withoutSfun(kwargs: Dict): Dict {
  return new Dict([...kwargs].filter(([name]) => name !== 'sfun'));
}
