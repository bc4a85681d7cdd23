import type { Awaitable } from '../../core/awaitable.js';
import type { Context } from '../../plugin/context.js';
import { isSdbReference } from '../../value/sdb-reference.js';
import type { Value } from '../../value/value.js';

/** What `config.get` gives for a setting that it found, or did not find. */
export function settingOr(ctx: Context, found: Value | undefined, fallback: Value): Awaitable<Value> {
  if (found === undefined) return fallback;
  return isSdbReference(found) ? import('../../tree/sdb/reference.js').then(({ lookUp }) => lookUp(ctx, found)) : found;
}
