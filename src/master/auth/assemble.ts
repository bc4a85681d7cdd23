import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import type { Store } from '../../store/tables/store.js';
import { dict } from '../../value/value.js';
import type { Pools } from '../pools/pools.js';
import { Admission } from './admission.js';
import type { Denials } from './denials.js';
import { Identities, type Verified } from './identity.js';
import { JoinTokens } from './join-tokens.js';
import type { AcceptedKeys } from './keys/accepted-keys.js';
import type { BroadcastKey } from './keys/broadcast.js';
import type { LazyMasterKeys } from './keys/master-keys.js';
import type { MasterRotation } from './keys/master-rotation.js';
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
  readonly store: Pick<Store, 'joinTokens'>;
  readonly rotation: Pick<MasterRotation, 'onChange' | 'noteUse'>;
  readonly denials: Denials;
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
  accepted.onKeyGone((id) => {
    sessions.revoke(id);
    if (!opts.get('rotate_aes_key')) return;
    broadcast.rotate();
    announceRotation(id).catch((error) => log.error('The rotation of the broadcast key was not announced.', error));
  });
  const { store, rotation, denials } = parts;
  rotation.onChange(() => sessions.clear());
  const joinTokens = new JoinTokens(store.joinTokens, refusals);
  const connected = (): readonly string[] => presence.connected();
  const admission = new Admission({ opts, log, bus, keyStore, accepted, refusals, joinTokens, denials, connected });
  const onSeen = ({ who: { id, extended }, session, masterKey }: Verified): void => {
    presence.seen(id, extended);
    // Anyone who has a minion's public key can sign in as it, so only the request that follows is believed.
    const first = session !== undefined && session.confirmed !== masterKey;
    denials.heardFrom(id, first);
    if (!first) return;
    session.confirmed = masterKey;
    rotation
      .noteUse(id, masterKey, extended)
      .catch((error) => log.child({ minion: id }).error(`Cannot record which of the master's keys ${id} uses.`, error));
  };
  const [pool, onAccepted] = [pools.for('_auth'), (id: string): void => presence.signedIn(id)];
  const router = new RequestRouter({
    keys,
    pools,
    refusals,
    onSeen,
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
