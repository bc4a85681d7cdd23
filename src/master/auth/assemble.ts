import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import { dict } from '../../value/value.js';
import type { Pools } from '../pools/pools.js';
import { Admission } from './admission.js';
import { Identities } from './identity.js';
import type { AcceptedKeys } from './keys/accepted-keys.js';
import type { BroadcastKey } from './keys/broadcast.js';
import type { LazyMasterKeys } from './keys/master-keys.js';
import type { Refusals } from './refusals.js';
import { RequestRouter } from './request-router.js';
import type { MinionRoutes } from './route.js';
import { MinionSessions } from './sessions.js';
import { SignInHandler } from './sign-in.js';

interface AuthParts {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly keys: LazyMasterKeys;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedKeys;
  readonly broadcast: BroadcastKey;
  readonly pools: Pools;
  readonly refusals: Refusals;
  readonly routes: MinionRoutes;
  readonly presence: {
    /** The minions that count against `max_minions`. */
    connected(): readonly string[];
    signedIn(id: string): void;
    seen(id: string, extended: boolean): void;
  };
  /** Returns true for only one of the masters of a cluster that see this minion's key go. */
  readonly claimRevocation: (id: string) => Promise<boolean>;
}

/** Builds a router with its sessions and sign-in. It cuts a minion off as soon as its key goes. */
export function assembleRouter(parts: AuthParts): { router: RequestRouter; identities: Identities } {
  const { opts, log, bus, keys, keyStore, accepted, broadcast, pools, refusals, presence, claimRevocation } = parts;
  const sessions = new MinionSessions(opts.get('publish_session') * 1000 || Number.POSITIVE_INFINITY);
  const identities = new Identities(opts, sessions, broadcast);
  const announceRotation = async (id: string): Promise<void> => {
    if (await claimRevocation(id)) bus.fire('key', dict({ rotate_aes_key: true }));
  };
  accepted.onRevoked((id) => {
    sessions.revoke(id);
    if (!opts.get('rotate_aes_key')) return;
    broadcast.rotate();
    announceRotation(id).catch((error) => log.error('The rotation of the broadcast key was not announced.', error));
  });
  const admission = new Admission({ opts, log, keyStore, accepted, refusals, connected: () => presence.connected() });
  const [pool, onAccepted] = [pools.for('_auth'), (id: string): void => presence.signedIn(id)];
  const router = new RequestRouter({
    keys,
    pools,
    refusals,
    onSeen: ({ id, extended }) => presence.seen(id, extended),
    sessions,
    identities,
    signIn: new SignInHandler({
      opts,
      bus,
      keys,
      accepted,
      broadcast,
      refusals,
      sessions,
      admission,
      pool,
      onAccepted,
    }),
    routes: new Map(Object.entries(parts.routes)),
    minimumVersion: opts.get('minimum_auth_version'),
  });
  return { router, identities };
}
