import type { Context } from '../../plugin/context.js';
import { p } from '../../plugin/params.js';
import { matchesSelf } from '../../plugin/self-match.js';
import { str } from '../../value/repr.js';
import { Dict, type Value } from '../../value/value.js';
import { bindSettings } from './settings.js';

const PARAMS = { pillar_name: p.str('The key for the list').optional() };

/** The names of the node groups that the minion is in. */
export function nodegroupsPillar(ctx: Context, settings: Value): Dict {
  const { pillar_name } = bindSettings(PARAMS, settings, ctx);
  const names = [...ctx.opts.get('nodegroups').keys()].filter((name) => matchesSelf(ctx, str(name), 'nodegroup'));
  return new Dict([[pillar_name || 'nodegroups', names]]);
}
