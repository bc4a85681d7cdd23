import type { Opts } from '../../config/opts.js';
import type { Logger } from '../../core/logger.js';
import type { EventBus } from '../../protocol/events/bus.js';
import type { KeyStore } from '../../store/key-store.js';
import type { AcceptedMinions } from './keys/accepted-keys.js';
import type { PublishSealer } from './keys/broadcast.js';

/** What the parts of a running master share. */
export interface MasterCore {
  readonly opts: Opts;
  readonly log: Logger;
  readonly bus: EventBus;
  readonly keyStore: KeyStore;
  readonly accepted: AcceptedMinions;
  readonly broadcast: PublishSealer;
}
