import { CommandError } from '../../core/errors.js';
import type { Context } from '../../plugin/context.js';
import { type Args, p } from '../../plugin/params.js';
import { SYNCED_KINDS } from '../../tree/extensions/contract/files.js';
import { type Synced, type SyncRequest, syncModules } from '../../tree/extensions/sync.js';
import { Dict } from '../../value/value.js';

/** Salt's `saltutil.sync_all` reports these kinds on a minion. Only those in `SYNCED_KINDS` can run here. */
const MINION_KINDS: readonly string[] = (
  'clouds beacons modules states sdb grains renderers returners output utils log_handlers executors proxymodules ' +
  'engines thorium serializers matchers resources'
).split(' ');

export const MASTERLESS_KINDS: readonly string[] = ['tops', ...MINION_KINDS, 'pillar', 'wrapper'];

export const MASTER_KINDS: readonly string[] = (
  'clouds modules states grains renderers returners output proxymodules runners wheel engines thorium queues pillar ' +
  'utils sdb cache fileserver tops tokens serializers executors wrapper roster'
).split(' ');

export function minionKinds({ opts }: Context): readonly string[] {
  return opts.get('file_client') === 'local' ? MASTERLESS_KINDS : MINION_KINDS;
}

export const syncFilters = {
  extmod_whitelist: p.any('Sync only these modules, with commas').default(null),
  extmod_blacklist: p.any('Sync all but these modules, with commas').default(null),
} as const;

export function filtersOf(a: Args<typeof syncFilters>): Pick<SyncRequest, 'whitelist' | 'blacklist'> {
  return { whitelist: a.extmod_whitelist, blacklist: a.extmod_blacklist };
}

/** Syncs, and lets the rest of the job use the result. Asking for just one kind that cannot run is an error. */
export async function sync(ctx: Context, request: SyncRequest): Promise<Synced> {
  const synced = await syncModules(ctx, request);
  if (synced.touched.size > 0) ctx.reloadModules?.(ctx);
  if (synced.unusable.length > 0) {
    const message = `Saltpan cannot run modules of this kind, so these were not synced: ${synced.unusable.join(', ')}`;
    if (request.kinds.length === 1) throw new CommandError(message);
    ctx.log.warn(message);
  }
  return synced;
}

/** Returns one kind's list, or each kind's under its name. */
export function shownResult({ copied }: Synced): Dict | string[] {
  return copied.size === 1 ? [...copied.values()].flat() : new Dict(copied);
}

export function syncSummary(kind: string): string {
  if (SYNCED_KINDS.includes(kind)) return `Bring over the tree's \`_${kind}\`, and list those that changed.`;
  return `Give an empty list, or fail if the tree has custom ${kind}, which Saltpan cannot run.`;
}
