import { newJoinToken } from '../../../protocol/crypto/join-token.js';
import * as commands from '../../../protocol/operator/commands.js';
import type { Store } from '../../../store/tables/store.js';
import type { Denials } from '../../auth/denials.js';
import type { LazyMasterKeys } from '../../auth/keys/master-keys.js';
import type { MasterRotation } from '../../auth/keys/master-rotation.js';
import { forAdministrator, type Handler, replyTo } from './handler.js';

interface KeyParts {
  readonly store: Pick<Store, 'joinTokens'>;
  readonly keys: LazyMasterKeys;
  readonly rotation: MasterRotation;
}

/** The commands for join tokens and the master's own keys. */
export function keyHandlers({ store: { joinTokens }, keys, rotation }: KeyParts): Handler[] {
  return forAdministrator(
    'manage keys and join tokens',
    replyTo(commands.CREATE_JOIN_TOKEN, async ({ match, uses, seconds }, { user }) => {
      const { token, id, publicKey } = newJoinToken(keys().newest.pair.publicPem);
      const created = Date.now();
      const expires = Math.round(created + seconds * 1000);
      await joinTokens.add({ id, publicKey, match, uses, created, expires, user });
      return { token, id, expires };
    }),
    replyTo(commands.LIST_JOIN_TOKENS, () => joinTokens.list()),
    replyTo(commands.REVOKE_JOIN_TOKEN, ({ id }) => joinTokens.revoke(id)),
    replyTo(commands.GET_MASTER_KEYS, () => rotation.status()),
    replyTo(commands.ROTATE_MASTER_KEY, ({ signingKey }, caller) => rotation.rotate(caller, signingKey)),
    replyTo(commands.RETIRE_MASTER_KEYS, ({ force }, caller) => rotation.retire(caller, force)),
  );
}

export function denialHandlers(denials: Denials): Handler[] {
  return forAdministrator(
    'list denied minions',
    replyTo(commands.LIST_DENIED, () => denials.confirmed()),
  );
}
