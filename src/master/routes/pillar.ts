import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import { p } from '../../plugin/params.js';
import { pack, unpack } from '../../protocol/codec.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { MinionStore } from '../../store/tables/minions.js';
import { Dict, dict, truthy } from '../../value/value.js';
import type { AcceptedMinions } from '../auth/keys/accepted-keys.js';
import { type MinionRoutes, minionRoute, SignedReply } from '../auth/route.js';
import type { PillarRenderer } from '../pillar/renderer.js';
import { standalone } from '../pools/threads.js';

interface PillarParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly accepted: AcceptedMinions;
  readonly renderer: Pick<PillarRenderer, 'render' | 'tops'>;
  readonly minions: MinionStore;
}

/** A minion's pillar and `master_tops`, always those of the verified sender. This is also how the master learns its grains. */
export function pillarRoutes({ opts, log, bus, accepted, renderer, minions }: PillarParts): MinionRoutes {
  const fields = {
    grains: p.dict("The minion's grains"),
    saltenv: p.str('The state environment').optional(),
    pillarenv: p.str('The pillar environment').optional(),
    pillar_override: p.dict('Merged over the result').optional(),
    extra_minion_data: p.dict('Options for the external pillars').optional(),
    ext: p.any('An external pillar to run on demand').optional(),
  };

  async function remember(id: string, grains: Uint8Array, pillar: Uint8Array | undefined): Promise<void> {
    if (!opts.get('minion_data_cache') || !accepted.has(id)) return;
    try {
      await minions.saveData(id, { grains, pillar });
    } catch (error) {
      // A full disk must not also keep minions from starting.
      return log.child({ minion: id }).error(`The grains and pillar of ${id} could not be stored.`, error);
    }
    if (opts.get('minion_data_cache_events'))
      bus.fire(`minion/refresh/${id}`, dict({ 'Minion data cache refresh': id }));
  }

  return {
    _pillar: minionRoute(fields, async ({ id }, body) => {
      if (truthy(body.ext))
        return new SignedReply(pack(dict({ _errors: ['This master runs no external pillar on demand.'] })));
      const grains = standalone(pack(body.grains.set('id', id)));
      const override = body.pillar_override?.size ? standalone(pack(body.pillar_override)) : undefined;
      const extra = body.extra_minion_data?.size ? standalone(pack(body.extra_minion_data)) : undefined;
      const pillarenv = body.pillarenv ?? opts.get('pillarenv') ?? null;
      const pillar = await renderer.render({ id, grains, override, extra, saltenv: body.saltenv, pillarenv });
      // Targets and ACLs trust the stored pillar, so it never holds what the minion itself supplied.
      await remember(id, grains, override ? undefined : pillar);
      return new SignedReply(pillar);
    }),
    _master_tops: minionRoute(
      { opts: p.dict("The minion's options, with its grains").optional() },
      async ({ id }, body) => {
        if (opts.get('master_tops').size === 0) return new Dict();
        return unpack(await renderer.tops({ id, minionOpts: standalone(pack(body.opts ?? new Dict())) }));
      },
    ),
  };
}
