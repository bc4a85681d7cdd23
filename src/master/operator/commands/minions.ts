import type { AuditLog } from '../../../client/audit.js';
import type { EventBus } from '../../../protocol/events/bus.js';
import * as commands from '../../../protocol/operator/commands.js';
import type { KeyStore } from '../../../store/key-store.js';
import type { MineStore } from '../../../store/tables/mine.js';
import type { MinionStore } from '../../../store/tables/minions.js';
import { Dict, dict, type Value } from '../../../value/value.js';
import type { AcceptedMinions } from '../../auth/keys/accepted-keys.js';
import type { Targets } from '../../jobs/targets.js';
import type { Presence } from '../../presence/presence.js';
import { sharedWithAll } from '../../routes/mine.js';
import { forAdministrator, type Handler, replyTo, streamTo } from './handler.js';

export function minionHandlers(
  accepted: AcceptedMinions,
  keyStore: KeyStore,
  presence: Presence,
  targets: Targets,
  bus: EventBus,
  audit: AuditLog,
): Handler[] {
  return forAdministrator(
    'list or remove minions',
    replyTo(commands.MATCH_MINIONS, async (target) => (await targets.resolve(target)).minions),
    replyTo(
      commands.LIST_PRESENCE,
      () => new Map(accepted.ids().map((id) => [id, { status: presence.status(id), lastSeen: presence.lastSeen(id) }])),
    ),
    replyTo(commands.REMOVE_KEYS, async ({ ids }, caller) => {
      for (const id of ids) {
        const pem = accepted.has(id) ? await keyStore.read('accepted', id) : undefined;
        if (pem === undefined || !(await keyStore.remove('accepted', id))) continue;
        audit.key(caller, 'delete', id, pem, dict({ was: 'accepted' }));
        bus.fire('salt/key', dict({ result: true, act: 'delete', id }));
      }
    }),
  );
}

/** The commands for the grains, pillar and mine that the master stores for each minion. */
export function minionDataHandlers(minions: MinionStore, mine: MineStore, targets: Targets): Handler[] {
  const read = streamTo(commands.READ_MINION_DATA, async function* ({ target, kind }): AsyncGenerator<[string, Value]> {
    for (const id of await targets.proven(target)) {
      yield [id, kind === 'mine' ? await mine.byMinion(id) : ((await minions.data(id))[kind] ?? null)];
    }
  });
  const clear = replyTo(commands.CLEAR_MINION_DATA, async ({ target, kind, fun }) => {
    const ids = await targets.proven(target);
    await Promise.all(ids.map((id) => (kind === 'mine' ? mine.remove(id, fun) : minions.clearData(id, kind))));
    return ids;
  });
  const readMine = replyTo(commands.READ_MINE, async ({ target, fun }) => {
    const owners = new Set(await targets.proven(target));
    const found = new Dict();
    for (const [id, entry] of await mine.byFunction(fun)) {
      // Pillar templates call this, so an entry with an `allow_tgt` stays hidden.
      const data = owners.has(id) ? sharedWithAll(entry) : undefined;
      if (data !== undefined) found.set(id, data);
    }
    return found;
  });
  return [
    ...forAdministrator("read minions' data", read),
    ...forAdministrator("clear minions' data", clear),
    ...forAdministrator('read the mine', readMine),
  ];
}
