import { AuditLog } from '../../client/audit.js';
import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import { dict } from '../../value/value.js';
import type { MinionRoutes } from '../auth/route.js';

/** The commands by which a minion checks its link or gives up its key. */
export function nodeRoutes(opts: Opts, log: Logger, bus: EventBus, keyStore: KeyStore): MinionRoutes {
  const audit = new AuditLog(opts, log);
  return {
    ping: () => true,
    // Every Salt 3008 minion sends this as it starts. Resources cannot be targeted here, so there is nothing to keep.
    _register_resources: () => true,
    revoke_auth: async ({ id }) => {
      if (!opts.get('allow_minion_key_revoke')) {
        const reason = `${id} asked to have its key deleted, which 'allow_minion_key_revoke' does not allow.`;
        log.child({ minion: id }).warn(reason);
        audit.refusal({}, 'bad-request', reason, id);
        return false;
      }
      const pem = await keyStore.read('accepted', id);
      if (!(await keyStore.remove('accepted', id))) return true;
      audit.key({ via: 'allow_minion_key_revoke' }, 'delete', id, pem);
      bus.fire('salt/key', dict({ result: true, act: 'delete', id }));
      return true;
    },
  };
}
