import { compileTarget } from '../languages/target/match.js';
import type { Value } from '../value/value.js';
import type { Context } from './context.js';

export interface SelfMatchOptions {
  readonly delimiter?: string;
  /** Another ID to match with this minion's grains and pillar. */
  readonly minion_id?: string | null;
}

/** Whether a target selects this minion. */
export function matchesSelf(ctx: Context, target: Value, type: string, options: SelfMatchOptions = {}): boolean {
  const matcher = compileTarget(target, type, {
    delimiter: options.delimiter,
    nodegroups: ctx.opts.get('nodegroups'),
  });
  return matcher({ id: options.minion_id ?? ctx.opts.get('id'), grains: ctx.grains, pillar: ctx.pillar }) === true;
}
