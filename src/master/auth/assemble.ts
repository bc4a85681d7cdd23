import { dict } from '../../value/value.js';
import type { Pools } from '../pools/pools.js';
import { Identities } from './identity.js';
import { RequestRouter } from './request-router.js';
import type { MinionPrincipal, MinionRoutes } from './route.js';
import { Sessions } from './sessions.js';
import { SignIn, type SignInParts } from './sign-in.js';

export interface RouterNeeds extends Omit<SignInParts, 'sessions' | 'pool'> {
  readonly pools: Pools;
  readonly routes: MinionRoutes;
  /** In a cluster. */
  readonly once?: { claimRevocation(id: string): Promise<boolean> } | undefined;
  readonly onSeen: (who: MinionPrincipal) => void;
}

/** A router with its sessions and sign-in, which cuts a minion off as soon as its key goes. */
export function assembleRouter(needs: RouterNeeds): { router: RequestRouter; identities: Identities } {
  const { opts, log, bus, accepted, broadcast, pools, once } = needs;
  const sessions = new Sessions(opts.get('publish_session') * 1000 || Number.POSITIVE_INFINITY);
  const identities = new Identities(opts, sessions, broadcast);
  const announceRotation = async (id: string): Promise<void> => {
    if (!once || (await once.claimRevocation(id))) bus.fire('key', dict({ rotate_aes_key: true }));
  };
  accepted.onRevoked((id) => {
    sessions.revoke(id);
    if (!opts.get('rotate_aes_key')) return;
    broadcast.rotate();
    announceRotation(id).catch((error) => log.error('The rotation of the broadcast key was not announced.', error));
  });
  const router = new RequestRouter({
    ...needs,
    sessions,
    identities,
    signIn: new SignIn({ ...needs, sessions, pool: pools.for('_auth') }),
    routes: new Map(Object.entries(needs.routes)),
    minimumVersion: opts.get('minimum_auth_version'),
  });
  return { router, identities };
}
